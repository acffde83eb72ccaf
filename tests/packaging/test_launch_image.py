"""An environment's own image: written by `capd init`, built by `capd build`, and launched."""

import json
import os
import shlex
import signal
import subprocess
import tarfile

import pytest

import capd
from capd.core.engine import Engine
from tests.packaging.podman import BASE, NETWORK, PODMAN, containers, podman
from tests.support import CAPD, descendants, eventually, living, run_cli

pytestmark = [pytest.mark.full, pytest.mark.timeout(1800)]

WAITING_AGENT = """
import asyncio, pathlib

async def agent(session, prompt):
    pathlib.Path("playing").touch()
    await asyncio.sleep(600)
"""


@pytest.fixture(scope="module")
def mine(engine, tmp_path_factory):
    """Its base is missing, as on a new machine."""
    folder = tmp_path_factory.mktemp("images") / "My Sums"
    subprocess.run([*PODMAN, "untag", "capd:shell"], capture_output=True)
    assert run_cli("init", folder).returncode == 0
    result = run_cli("build", folder, timeout=1500)
    assert result.returncode == 0, result.stderr[-4000:]
    assert "Building capd:shell" in result.stderr
    assert "capd eval image:my-sums" in result.stdout
    return "image:my-sums"


@pytest.fixture(autouse=True)
def _no_container_is_left(engine):
    yield
    assert containers() == []


def test_eval_plays_a_new_environments_image(mine, tmp_path):
    result = run_cli("eval", mine, "--agent", "reference", "--out", tmp_path / "run")
    assert result.returncode == 0, result.stderr
    lines = (tmp_path / "run/episodes.jsonl").read_text().splitlines()
    assert [json.loads(line)["reward"] for line in lines] == [1.0] * 3


async def test_only_the_caller_can_reach_the_daemon(mine):
    async with capd.launch(mine, max_sessions=3) as daemon:
        assert (await daemon.manifest()).limits.sessions == 3
        (name,) = containers()
        assert podman("port", name).split() == ["7433/tcp", "->", daemon.url.split("//")[1]]
        assert daemon.url.startswith("grpc://127.0.0.1:")
        assert daemon.token not in podman("inspect", "--format={{.Config.CreateCommand}}", name)
        assert daemon.token not in podman("logs", name)
        for process in descendants(os.getpid()):
            assert not living([process]) or daemon.token not in " ".join(process.cmdline())


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
@pytest.mark.parametrize("moment", ["starting", "playing"])
async def test_the_container_goes_however_the_caller_does(mine, ending, moment, tmp_path):
    (tmp_path / "waiting.py").write_text(WAITING_AGENT)
    command = [*CAPD, "eval", mine, "--agent", "waiting.py:agent"]
    with (tmp_path / "log").open("w+") as log:
        caller = subprocess.Popen(command, cwd=tmp_path, process_group=0, stderr=log)
        try:
            has_begun = containers if moment == "starting" else (tmp_path / "playing").exists
            await eventually(has_begun, timeout=120)
            helpers = descendants(caller.pid)
            os.killpg(caller.pid, ending)  # the whole group, as a terminal does
            assert caller.wait(120) != 0
        finally:
            caller.kill()
        if ending == signal.SIGINT:
            assert containers() == []
        await eventually(lambda: not containers() and not living(helpers), timeout=60)
    assert "Traceback" not in (tmp_path / "log").read_text()


async def test_a_container_that_cannot_start_shows_its_log(mine, tmp_path, monkeypatch):
    (tmp_path / "env.py").write_text("import a_missing_library\n")
    flags = [NETWORK, f"--volume={tmp_path}:/env:ro"]
    monkeypatch.setenv("CAPD_CONTAINER_FLAGS", shlex.join(flags))
    with pytest.raises(capd.Crashed, match=r"(?s)status 2.*a_missing_library"):
        await capd.launch(mine)


async def test_a_container_that_dies_shows_its_log(mine):
    async with capd.launch(mine) as daemon:
        await daemon.manifest()
        podman("kill", *containers())

        async def complaint():
            with pytest.raises(capd.Unavailable) as caught:
                await daemon.manifest()
            return "status 137" in str(caught.value) and str(caught.value)

        assert "Serving /env/env.py" in await eventually(complaint)


async def test_an_image_without_capd_is_refused():
    with pytest.raises(capd.InvalidArgument, match="does not start capd"):
        await capd.launch(f"image:{BASE}")


async def test_a_working_podman_is_chosen_over_a_stopped_docker(docker, tmp_path, monkeypatch):
    (tmp_path / "docker").symlink_to(docker)
    script = f'#!/bin/sh\nPATH={shlex.quote(os.environ["PATH"])} exec {shlex.join(PODMAN)} "$@"\n'
    (tmp_path / "podman").write_text(script)
    (tmp_path / "podman").chmod(0o755)
    with monkeypatch.context() as patch:
        patch.delenv("CAPD_ENGINE")
        patch.setenv("DOCKER_HOST", f"unix://{tmp_path}/stopped.sock")
        patch.setenv("PATH", str(tmp_path))
        with pytest.raises(capd.NotFound, match="Podman has no image 'absent'"):
            await capd.launch("image:absent")


async def test_an_image_is_exported_flat(mine, tmp_path):
    found = Engine.find()
    assert (await found.inspect("my-sums")).env["PATH"].startswith("/capd/bin:")
    await found.export("my-sums", tmp_path / "root.tar")
    with tarfile.open(tmp_path / "root.tar") as tar:
        assert {"env/env.py", "usr/bin/tini", "capd/bin/capd"} <= set(tar.getnames())
