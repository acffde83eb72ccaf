"""The real image, built and run by Podman on a Debian tree made here, so with no registry."""

import contextlib
import os
import secrets
import socket
import ssl
import subprocess

import pytest

import capd
from tests.support import ROOT, eventually

pytestmark = [pytest.mark.full, pytest.mark.timeout(1800)]

AS_ROOT = [] if os.geteuid() == 0 else ["sudo"]
PODMAN = [
    *AS_ROOT,
    "podman",
    "--runtime=runc",
    "--cgroup-manager=cgroupfs",
    "--events-backend=file",
]
BASE = "localhost/capd-test-base:bookworm"
LIMITS = ["--ulimit=nofile=8192:8192", "--ulimit=nproc=4096:4096"]
ALLOW_NAMESPACES = [
    f"--security-opt=seccomp={ROOT}/docker/seccomp.json",
    "--security-opt=apparmor=unconfined",
    "--security-opt=unmask=ALL",
]


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout[-4000:] + result.stderr[-4000:]
    return result.stdout


@pytest.fixture(scope="module")
def image(checkout, tmp_path_factory):
    if subprocess.run([*PODMAN, "image", "exists", BASE]).returncode:
        work = tmp_path_factory.mktemp("base")
        run(*AS_ROOT, "debootstrap", "--variant=minbase", "bookworm", work / "tree")
        run(*AS_ROOT, "tar", "-C", work / "tree", "-cf", work / "tree.tar", ".")
        run(*PODMAN, "import", work / "tree.tar", BASE)
        run(*AS_ROOT, "rm", "-rf", work)
    name = f"localhost/capd-test:{secrets.token_hex(4)}"
    bundle = ssl.get_default_verify_paths().cafile or "/etc/ssl/certs/ca-certificates.crt"
    options = ["--format=docker", "--network=host", f"--secret=id=ca,src={bundle}", *LIMITS]
    build = ["build", *options, f"--build-arg=BASE={BASE}", "-f", "docker/Dockerfile", "-t", name]
    run(*PODMAN, *build, ".", cwd=checkout)
    yield name
    run(*PODMAN, "rmi", "--force", "--no-prune", name)


@contextlib.asynccontextmanager
async def container(image):
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    token = secrets.token_hex(8)
    options = ["--network=slirp4netns", f"-p=127.0.0.1:{port}:7433", f"-e=CAPD_TOKEN={token}"]
    name = run(*PODMAN, "run", "-d", *options, *LIMITS, *ALLOW_NAMESPACES, image).strip()
    try:

        def is_serving():
            logs = subprocess.run([*PODMAN, "logs", name], capture_output=True, text=True)
            assert "capd:" not in logs.stderr, logs.stderr
            return "Serving" in logs.stdout

        await eventually(is_serving, timeout=120)
        async with capd.connect(f"127.0.0.1:{port}", token=token) as daemon:
            yield daemon
    finally:
        run(*PODMAN, "rm", "--force", name)


async def test_the_workbench_plays_from_outside_the_container(image, tmp_path):
    async with container(image) as daemon:
        manifest = await daemon.manifest()
        assert manifest.isolation == "namespaces"
        for agent, reward in (("reference", 1.0), ("null", 0.0)):
            result = await capd.evals.run(daemon, agent, out=tmp_path / agent)
            rewards = {episode.task: episode.reward for episode in result.episodes}
            assert rewards == dict.fromkeys(manifest.tasks, reward)
        async with daemon.session() as s:
            assert (await s.shell.run("ls -d /env /capd")).stdout == ""
            assert (await s.shell.run("touch /usr/bin/mine /etc/mine")).exit_code == 0
            assert (await s.robot.reset())["image.front"].std() > 10
