"""The real images, built and run by Podman."""

import asyncio
import contextlib
import json
import os
import re
import subprocess
import sys

import pytest

import capd
from capd.core.engine import Engine
from tests.packaging.podman import NETWORK, PODMAN, output_of, podman
from tests.support import ROOT, WORKBENCH, eventually
from tests.venvs import conda_program

pytestmark = [pytest.mark.full, pytest.mark.timeout(1800)]


@contextlib.asynccontextmanager
async def run_by_hand(image, *flags):
    """The container's name, its log once it serves, and its daemon, reached as that log says."""
    options = [NETWORK, "--publish=127.0.0.1::7433", *Engine.find().limit_flags(), *flags]
    name = podman("run", "--detach", *options, image).strip()
    try:

        def log_with_token():
            running = podman("inspect", "--format={{.State.Running}}", name).strip()
            log = subprocess.run([*PODMAN, "logs", name], capture_output=True, text=True)
            assert running == "true", log.stderr
            return "CAPD_TOKEN=" in log.stdout and log.stdout + log.stderr

        log = await eventually(log_with_token, timeout=180)
        token = re.search(r"CAPD_TOKEN=(\w+)", log)[1]
        async with capd.connect(podman("port", name, "7433").strip(), token=token) as daemon:
            yield name, log, daemon
    finally:
        podman("rm", "--force", "--time=0", name)


async def assert_scores(daemon, agent, reward, out):
    tasks = (await daemon.manifest()).tasks
    result = await capd.evals.run(daemon, agent, out=out / agent)
    rewards = {episode.task: episode.reward for episode in result.episodes}
    assert rewards == dict.fromkeys(tasks, reward), [
        e for e in result.episodes if e.reward != reward
    ]


@pytest.fixture(scope="module")
async def workbench():
    async with capd.launch(WORKBENCH) as daemon:
        return await daemon.manifest()


async def test_the_workbench_plays_in_namespaces(image, workbench, tmp_path):
    async with capd.launch(f"image:{image('full')}") as daemon:
        manifest = await daemon.manifest()
        assert manifest.isolation == "namespaces"
        assert list(manifest.tasks) == list(workbench.tasks)
        await assert_scores(daemon, "reference", 1.0, tmp_path)
        await assert_scores(daemon, "null", 0.0, tmp_path)
        async with daemon.session() as s:
            assert (await s.shell.run("ls -d /env /capd")).stdout == ""
            assert (await s.shell.run("touch /usr/bin/mine /etc/mine")).exit_code == 0
            async with s.fork() as child:
                assert (await child.shell.run("ls /usr/bin/mine")).exit_code == 0
            assert (await s.robot.reset())["image.front"].std() > 10


async def test_the_workbench_plays_under_a_plain_run(image, workbench, tmp_path):
    async with run_by_hand(image("full")) as (_, log, daemon):
        manifest = await daemon.manifest()
        assert manifest.isolation == "landlock"
        assert list(manifest.tasks) == list(workbench.tasks)
        assert "capd eval 127.0.0.1:7433" in log
        assert "--security-opt" in log
        await assert_scores(daemon, "reference", 1.0, tmp_path)
        async with daemon.session() as s:
            assert (await s.shell.run("cat /capd/workbench/env.py")).exit_code != 0


async def test_the_episode_with_grpcurl_plays_as_its_page_says(image, tmp_path):
    page = (ROOT / "docs/grpcurl.md").read_text()
    _, *blocks = re.findall(r"^```sh\n(.*?)^```$", page, re.MULTILINE | re.DOTALL)
    path = f"{conda_program('grpcurl', 'grpcurl', 'grpcurl').parent}:{os.environ['PATH']}"
    async with run_by_hand(image("desktop")) as (_, _, daemon):
        script = "".join(blocks).replace("127.0.0.1:7433", daemon.url.removeprefix("grpc://"))
        env = {**os.environ, "PATH": path, "CAPD_TOKEN": daemon.token}
        bash = "bash", "-euo", "pipefail", "-c", script
        said = await asyncio.to_thread(output_of, *bash, cwd=tmp_path, env=env)
        assert await daemon.sessions() == []
    assert re.search(r"^> (.*)", page, re.MULTILINE)[1] in said
    assert said.split()[-6:] == [*["false"] * 4, "1", "{}"]
    assert (tmp_path / "screen.png").read_bytes().startswith(b"\x89PNG")


async def test_a_profile_that_refuses_namespaces_as_dockers_does_still_serves(image, tmp_path):
    profile = json.loads((ROOT / "docker/seccomp.json").read_text())
    rules = [rule for rule in profile["syscalls"] if "unshare" not in rule["names"]]
    for rule in rules:
        rule["names"] = [name for name in rule["names"] if name != "clone"]
    no_namespace = {"index": 0, "op": "SCMP_CMP_MASKED_EQ", "value": 0x7E020000, "valueTwo": 0}
    rules.append({"names": ["clone"], "action": "SCMP_ACT_ALLOW", "args": [no_namespace]})
    rules.append({"names": ["clone3"], "action": "SCMP_ACT_ERRNO", "errnoRet": 38})
    file = tmp_path / "profile.json"
    file.write_text(json.dumps({**profile, "defaultErrnoRet": 1, "syscalls": rules}))
    async with run_by_hand(image("shell"), f"--security-opt=seccomp={file}") as (_, _, daemon):
        assert (await daemon.manifest()).isolation == "landlock"
        await assert_scores(daemon, "reference", 1.0, tmp_path)


@pytest.mark.parametrize("target", ["shell", "browser", "desktop", "robot"])
async def test_a_smaller_target_serves_its_part_of_the_workbench(
    target, image, workbench, tmp_path
):
    its_tasks = {
        name
        for name, task in workbench.tasks.items()
        if set(task.capabilities) <= {"shell", target}
    }
    async with capd.launch(f"image:{image(target)}") as daemon:
        assert set((await daemon.manifest()).tasks) == its_tasks
        await assert_scores(daemon, "reference", 1.0, tmp_path)
        if target == "robot":
            async with daemon.session() as s:
                assert (await s.robot.reset())["image.front"].std() > 10


async def test_it_is_healthy_only_while_it_answers_and_stops_cleanly(image):
    async with run_by_hand(image("shell")) as (name, _, _):
        podman("healthcheck", "run", name)
        podman("exec", name, "sh", "-c", "kill -STOP $(pgrep --oldest --parent 1)")
        check = subprocess.run([*PODMAN, "healthcheck", "run", name], capture_output=True)
        assert check.returncode == 1
        podman("exec", name, "sh", "-c", "kill -CONT $(pgrep --oldest --parent 1)")
        podman("stop", "--time=60", name)
        assert podman("inspect", "--format={{.State.ExitCode}}", name).strip() == "0"


def test_the_image_holds_nothing_of_the_tests_or_the_build(image):
    flags = ["--rm", "--network=none", *Engine.find().limit_flags(), "--entrypoint=sh"]
    listing = "dpkg-query -W -f '${Package}\\n'; pip list --format=freeze | cut -d= -f1"
    held = set(podman("run", *flags, image("full"), "-c", listing).split())
    assert {"chromium", "mujoco", "capd"} <= held
    for_tests = {"xdotool", "tigervnc-viewer", "python3-tk", "xclip", "pytest", "uv"}
    assert not held & {*for_tests, "gcc", "hatchling"}
    (config,) = json.loads(podman("image", "inspect", image("full")))
    assert list(config["Config"]["ExposedPorts"]) == ["7433/tcp"]


def test_a_change_to_the_source_makes_only_the_last_layer_again(image, checkout):
    def layers_of(name):
        return json.loads(podman("image", "inspect", name))[0]["RootFS"]["Layers"]

    before = layers_of(image("shell"))
    with (checkout / "daemon/serving.py").open("a") as source:
        source.write("# changed\n")
    build = ["-m", "capd", "build", "--base=shell", "--tag=changed"]
    output_of(sys.executable, *build, env={**os.environ, "PYTHONPATH": str(checkout / "src")})
    after = layers_of("changed")
    podman("rmi", "--no-prune", "changed")
    assert after[:-1] == before[:-1]
    assert after[-1] != before[-1]
