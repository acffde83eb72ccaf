"""Evals on real Ray clusters. test_ray.py runs this file, in a network of its own."""

import asyncio
import contextlib
import json
import os
import signal
import sys
import tempfile
from pathlib import Path

import psutil
import pytest
from ray.cluster_utils import Cluster

import capd
from benchmarks.loopback_only import NO_TPU, require_inside
from capd.core import errors
from capd.evals import run
from tests.evals.world import start_cli
from tests.runtimes.world import ENV, PREPARING, assert_whole, read, rewards, rolls
from tests.support import ROOT, eventually, living, run_cli, write_env

require_inside()
pytestmark = pytest.mark.timeout(600)

NODE = {"resources": NO_TPU, "object_store_memory": 100 << 20}
SECRET = "sk-0123456789abcdef"
AGENTS = """
import asyncio
import os
import pathlib

import capd
import helper


async def big(session, prompt, *, api_key: str, note: pathlib.Path):
    await session.shell.run(["echo", api_key])
    for number in range(3):
        await session.files.write("big", bytes([number, 0]) * (1 << 20))
    return f"{helper.WORD} {note.read_text()} {api_key} {__file__}"


async def wait(session, prompt, *, folder: pathlib.Path):
    (folder / f"{os.getpid()}.waiting").touch()
    while not (folder / "go").exists():
        await asyncio.sleep(0.05)
    return (await session.files.read("roll")).decode()
"""
ONE_FAILS_AS_ANOTHER_LOADS = """
import os
import time

try:
    os.mkdir({marker!r})
except FileExistsError:
    raise RuntimeError("the second") from None
time.sleep(600)
"""


@pytest.fixture(scope="module")
def cluster():
    """A head with no CPUs, and two nodes."""
    made = Cluster(
        initialize_head=True, head_node_args={"num_cpus": 0, "include_dashboard": False, **NODE}
    )
    try:
        for _ in range(2):
            made.add_node(num_cpus=2, **NODE)
        yield made
    finally:
        made.shutdown()


@pytest.fixture(autouse=True)
def files(elsewhere):
    for folder in ("env", "agent"):
        Path(folder).mkdir()
    write_env("env", ENV)
    Path("agent/agents.py").write_text(AGENTS)
    Path("agent/helper.py").write_text("WORD = 'sibling'")
    Path("agent/note.txt").write_text("note")


def on(cluster):
    return {"runtime": "ray", "ray_address": cluster.address}


def flags(cluster):
    return ["env/env.py", "--runtime=ray", f"--ray-address={cluster.address}", "--out=out"]


def daemons():
    found = psutil.process_iter(["cmdline"])
    return living([each for each in found if "capd.daemon" in (each.info["cmdline"] or ())])


def files_on_the_nodes():
    return list(Path(tempfile.gettempdir()).glob("capd-ray-*/*"))


def waiting_actors():
    return [int(path.stem) for path in Path().glob("*.waiting")]


@contextlib.asynccontextmanager
async def stuck_on_two_actors(cluster):
    agent = ["--agent=agent/agents.py:wait", f"--agent-arg=folder={Path.cwd()}"]
    with start_cli(*flags(cluster), *agent, "--group=8", "--parallel=2") as process:
        try:
            await eventually(lambda: len(waiting_actors()) == 2, timeout=240)
            yield process
        finally:
            process.kill()


def test_without_an_address_ray_is_started_and_stopped():
    before = set(psutil.pids())
    done = run_cli(
        "eval", "env/env.py", "--agent=reference", "--runtime=ray", "--json", timeout=300
    )
    assert done.returncode == 0, done.stderr
    assert "Ray node" in json.loads(done.stdout)["episodes"][0]["daemon"]
    assert not living(each for each in psutil.process_iter() if each.pid not in before)


@pytest.mark.parametrize(
    ("address", "words"),
    [
        ("127.0.0.1:9", "No Ray cluster can be reached at 127.0.0.1:9 (Connection refused)"),
        ("head", "is no Ray address"),
        ("ray://127.0.0.1:10001", "ray job submit"),
        ("auto", "cannot be joined"),
    ],
)
def test_a_cluster_that_is_not_there_fails_before_the_run(address, words):
    done = run_cli("eval", "env/env.py", "--agent=null", "--runtime=ray", "--ray-address", address)
    assert (done.returncode, words in done.stderr) == (2, True), done.stderr
    assert not Path("runs").exists()


async def test_files_go_out_and_large_traces_come_back_without_secrets(cluster):
    arguments = {"api_key": SECRET, "note": Path("agent/note.txt")}
    result = await run(
        "env/env.py", "agent/agents.py:big", agent_args=arguments, group=2, **on(cluster)
    )
    assert_whole(result)
    assert len({episode.daemon.split()[3] for episode in result.episodes}) == 2  # one on each node
    word, note, key, file = result.episodes[0].answer.split()
    assert (word, note, key) == ("sibling", "note", "<secret>")
    assert not Path(file).exists(), "the agent ran from a copy, which is gone"
    assert len(list((result.folder / "blobs").iterdir())) >= 3
    stored = [path.read_bytes() for path in result.folder.rglob("*") if path.is_file()]
    assert not any(SECRET.encode() in data for data in stored)
    source = json.loads((result.folder / "run.json").read_text())["environment"]["source"]
    assert source["path"] == str(Path("env/env.py").resolve())
    assert not daemons()


async def test_what_a_node_has_prepared_serves_the_next_run(cluster):
    write_env("env", PREPARING)
    first = await run("env/env.py", "reference", daemons=1, **on(cluster))
    Path("env/notes.txt").write_text("An edit that changes nothing for `prepare`.")
    second = await run("env/env.py", "reference", daemons=1, **on(cluster))
    assert first.episodes[0].answer == second.episodes[0].answer != ""


async def test_a_token_budget_holds_across_nodes(cluster):
    async def spender(session, prompt):
        return capd.Answer("", input_tokens=10)

    with pytest.raises(errors.LimitExceeded, match="budget is 100"):
        await run(
            "env/env.py", spender, group=99, parallel=2, token_budget=100, out="out", **on(cluster)
        )
    assert 10 <= len(capd.evals.load("out").episodes) <= 11


async def test_an_environment_that_cannot_load_is_reported_from_its_node(cluster):
    write_env("env", "import not_installed")
    with pytest.raises(errors.BadEnvironment, match=r"On a Ray node: .*not_installed"):
        await run("env/env.py", "null", **on(cluster))
    assert not Path("runs").exists()


async def test_a_failed_start_leaves_nothing_of_the_daemons_that_were_still_starting(cluster):
    write_env("env", ONE_FAILS_AS_ANOTHER_LOADS.format(marker=str(Path("loading").absolute())))
    with pytest.raises(errors.BadEnvironment, match="the second"):
        await run("env/env.py", "null", **on(cluster))
    assert not files_on_the_nodes()
    assert not daemons()


async def test_ray_restarts_a_killed_actor_and_the_actor_a_killed_daemon(cluster):
    async with stuck_on_two_actors(cluster) as process:
        first, second = waiting_actors()
        os.kill(first, signal.SIGKILL)
        (daemon,) = psutil.Process(second).children()
        daemon.kill()
        await eventually(lambda: len(waiting_actors()) == 3, timeout=240)
        Path("go").touch()
        stdout, stderr = await asyncio.to_thread(process.communicate, timeout=240)
    assert process.returncode == 0, stderr
    assert "Played again after losing a daemon" in stdout
    assert_whole(capd.evals.load("out"))


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
async def test_a_stopped_run_leaves_no_daemon_on_the_nodes(cluster, number):
    async with stuck_on_two_actors(cluster) as process:
        process.send_signal(number)
        _, stderr = await asyncio.to_thread(process.communicate, timeout=60)
    await eventually(lambda: not daemons(), timeout=120)
    if number == signal.SIGTERM:
        assert (process.returncode, "To resume" in stderr) == (143, True), stderr
        assert "Traceback" not in stderr
        assert not files_on_the_nodes()


async def test_a_thousand_episodes_survive_the_loss_of_a_node(cluster):
    options = {"tasks": rolls(*range(10, 110, 10)), "seeds": range(100), "parallel": 8}
    ended = []
    running = asyncio.create_task(
        run("env/env.py", read, on_episode=ended.append, **options, **on(cluster))
    )
    await eventually(lambda: len(ended) >= 400 or running.done(), timeout=400)
    doomed = next(iter(cluster.worker_nodes))
    raylet = psutil.Process(doomed.all_processes["raylet"][0].process.pid)
    for process in [raylet, *raylet.children(recursive=True)]:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
    try:
        result = await running
    finally:
        cluster.remove_node(doomed, allow_graceful=False)
    assert_whole(result)
    assert len(ended) == result.planned == 1000
    assert any(doomed.node_id[:8] in episode.daemon for episode in ended[:400])
    assert 1 <= sum(episode.replays for episode in ended) <= 4, "only what that node was playing"
    assert rewards(result) == rewards(await run("env/env.py", read, **options))


async def test_nodes_without_this_capd_are_named_before_the_run(cluster):
    Path("old/capd").mkdir(parents=True)
    Path("old/capd/__init__.py").write_text("__version__ = '0.0.1'")
    for path in ("", Path("old").absolute()):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(sys, "executable", str(ROOT / ".venv-ray-alone/bin/python"))
            patch.setenv("PYTHONPATH", str(path))
            cluster.add_node(num_cpus=1, **NODE)
    done = run_cli("eval", *flags(cluster), "--agent=null", timeout=300)
    assert done.returncode == 2
    for words in ("has no capd", "has capd 0.0.1", "pip install"):
        assert words in done.stderr
    assert not Path("out").exists()
