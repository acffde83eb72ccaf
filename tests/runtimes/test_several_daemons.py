"""A run on several daemons of this machine, whether it starts them or is given them."""

import asyncio
import contextlib
import json
import os
import signal
import sys
from pathlib import Path

import psutil
import pytest

import capd
from capd.core import errors, plugins
from capd.evals import run
from tests.daemon.serving import served
from tests.runtimes.world import ENV, PREPARING, Gate, assert_whole, read, rewards, rolls
from tests.support import eventually, run_cli, write_env


@pytest.fixture(scope="module")
async def pair(serve):
    return [await serve(ENV), await serve(ENV, max_sessions=2)]


@contextlib.asynccontextmanager
async def stuck(count, target, **options):
    """A run whose first `count` episodes wait at the gate."""
    gate = Gate()
    running = asyncio.create_task(run(target, gate, **options))
    try:
        await eventually(lambda: gate.entered == count or running.done(), timeout=60)
        yield gate, running
    finally:
        running.cancel()
        await asyncio.gather(running, return_exceptions=True)


def launched_here():
    children = psutil.Process().children()
    return {c.pid for c in children if c.status() != "zombie" and "capd.daemon" in c.cmdline()}


async def test_rows_stay_together_and_rewards_are_those_of_one_daemon(pair):
    options = {"tasks": rolls(10, 20), "seeds": range(2)}
    async with stuck(4, pair, parallel=4, **options) as (gate, running):
        gate.opened.set()
        result = await running
    assert_whole(result)
    assert [e.daemon for e in result.episodes] == [pair[0].url] * 2 + [pair[1].url] * 2
    assert rewards(result) == rewards(await run(pair[0], read, **options))
    stored, manifest = (
        json.loads((result.folder / "run.json").read_text()),
        await pair[0].manifest(),
    )
    for name in ("isolation", "network", "memory_cap"):
        assert stored[name] == getattr(manifest, name)


async def test_one_row_is_spread_and_parallel_bounds_the_whole_run(pair):
    async with stuck(3, pair, group=9, parallel=3) as (gate, running):
        assert [len(await daemon.sessions()) for daemon in pair] == [2, 1]
        gate.opened.set()
        assert_whole(await running)


async def test_a_daemon_that_others_have_filled_is_passed_over(pair):
    async with pair[1].session(), pair[1].session():
        result = await run(pair, read, tasks=rolls(2, 3, 4), group=2)
    assert_whole(result)
    assert {(e.daemon, e.replays) for e in result.episodes} == {(pair[0].url, 0)}


async def test_a_killed_daemon_costs_its_running_episodes_and_is_started_again(caplog):
    before = launched_here()
    async with stuck(4, write_env(".", ENV), daemons=2, group=8, parallel=4) as (gate, running):
        os.kill(min(launched_here() - before), signal.SIGKILL)
        await eventually(lambda: gate.entered == 6, timeout=60)
        gate.opened.set()
        result = await running
    assert_whole(result)
    assert sorted(e.replays for e in result.episodes) == [0] * 6 + [1] * 2
    assert gate.entered == 10
    assert "takes no more episodes" in caplog.text
    assert launched_here() == before


async def test_an_episode_that_kills_every_daemon_becomes_an_error(monkeypatch):
    monkeypatch.setattr("capd.evals.sitting._REPLAYS", 1)
    before = launched_here()

    async def killer(session, prompt):
        if prompt == "13":
            for pid in launched_here() - before:
                os.kill(pid, signal.SIGKILL)
        return await read(session, prompt)

    result = await run(write_env(".", ENV), killer, daemons=2, tasks=rolls(13, 2), parallel=1)
    assert [(e.status, e.replays) for e in result.episodes] == [("error", 1), ("graded", 0)]


@pytest.mark.parametrize(("seconds", "replays"), [(600, 0), (0, 1)])
async def test_the_others_take_over_from_a_draining_daemon(pair, seconds, replays):
    with served(write_env(".", ENV), "--drain", str(seconds), CAPD_TOKEN=pair[0].token) as leaving:
        options = {"token": pair[0].token, "group": 8, "parallel": 2}
        async with stuck(2, [leaving.url, pair[0]], **options) as (gate, running):
            leaving.process.terminate()
            await eventually(lambda: "Draining" in leaving.log_file.read_text() or replays)
            await eventually(lambda: not replays or leaving.process.poll() is not None)
            gate.opened.set()
            result = await running
    assert_whole(result)
    assert [e.daemon for e in result.episodes].count(leaving.url) == 1 - replays
    assert sum(e.replays for e in result.episodes) == replays == gate.entered - 8


async def test_a_row_goes_to_the_daemon_that_has_prepared_it(monkeypatch, tmp_path):
    async with contextlib.AsyncExitStack() as stack:
        daemons, built = [], {}
        for sides in (3, 2):
            monkeypatch.setenv("CAPD_CACHE", str(tmp_path / f"cache-{sides}"))
            daemons.append(await stack.enter_async_context(capd.launch(write_env(".", PREPARING))))
            built[sides] = (await run(daemons[-1], "reference", tasks=rolls(sides))).episodes[0]
        result = await run(daemons, "reference", tasks=rolls(2, 3), group=3)
    assert [e.answer for e in result.episodes] == [built[2].answer] * 3 + [built[3].answer] * 3


async def test_a_run_with_no_daemon_left_stops_and_resumes(pair, serve, monkeypatch):
    monkeypatch.setattr("capd.evals.runtimes.choosing._PATIENCE_SECONDS", 0)
    doomed = [await serve(ENV), await serve(ENV)]
    async with stuck(2, doomed, group=4, parallel=2, out="out") as (gate, running):
        for daemon in doomed:
            os.kill(daemon.pid, signal.SIGKILL)
        with pytest.raises(errors.Unavailable, match=r"No daemon is left.*To resume"):
            await running
    gate.opened.set()
    assert_whole(await run(pair, gate, group=4, out="out"))


async def test_a_token_budget_is_the_whole_runs(pair):
    async def spender(session, prompt):
        return capd.Answer("", input_tokens=10)

    with pytest.raises(errors.LimitExceeded, match="budget is 30"):
        await run(pair, spender, group=50, parallel=2, token_budget=30, out="out")
    assert 3 <= len(capd.evals.load("out").episodes) <= 4


async def test_daemons_that_differ_are_refused_before_the_run(pair, serve):
    other = await serve(ENV.replace("sides: int = 6", "sides: int = 8"))
    with pytest.raises(errors.BadEnvironment, match=f"{other.url} differ in its task roll"):
        await run([pair[0], other], "null")
    assert not Path("runs").exists()


async def test_the_command_takes_a_list_of_urls(pair, monkeypatch):
    monkeypatch.setenv("CAPD_TOKEN", pair[0].token)
    urls = [pair[0].url, pair[0].url.removeprefix("grpc://").replace("127.0.0.1", "localhost")]
    done = run_cli("eval", *urls, "--agent", "reference", "--group", 8, "--json")
    assert done.returncode == 0
    assert len({episode["daemon"] for episode in json.loads(done.stdout)["episodes"]}) == 2


async def test_an_unreachable_url_is_named_before_the_run(pair, tmp_path):
    gone = f"unix:{tmp_path}/nothing"
    with pytest.raises(errors.Unavailable, match=r"nothing cannot be reached"):
        await run([pair[0].url, gone], "null", token=pair[0].token)
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("target", "options", "words"),
    [
        ([], {}, "from 1 to 1024 daemons"),
        ("env.py", {"daemons": 0}, "daemons must be"),
        ("env.py", {"daemons": 5000}, "from 1 to 1024 daemons"),
        ("env.py", {"runtime": "rey"}, "Did you mean 'ray'"),
        ("env.py", {"ray_address": "auto"}, "is for --runtime ray"),
        ("env.py", {"runtime": "ray"}, r"capd\[ray\]"),
        (["env.py", "127.0.0.1:1"], {}, "env.py is none"),
        (["127.0.0.1:1", "127.0.0.1:1"], {}, "listed twice"),
        ("127.0.0.1:1", {"daemons": 2}, "--daemons starts daemons"),
        ("127.0.0.1:1", {"runtime": "ray"}, "--runtime ray starts daemons"),
    ],
)
async def test_a_wrong_call_says_why(target, options, words, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(capd.Error, match=words):
        await run(target, "null", **options)


async def test_a_package_adds_a_scheme(pair, monkeypatch, tmp_path):
    Path("scheme.py").write_text(
        "import capd\ndef open(value, *, token): return capd.connect(value[::-1], token=token)"
    )
    Path("mine-1.dist-info").mkdir()
    Path("mine-1.dist-info/METADATA").write_text("Name: mine\nVersion: 1\n")
    Path("mine-1.dist-info/entry_points.txt").write_text("[capd.targets]\nbackwards = scheme:open")
    monkeypatch.syspath_prepend(tmp_path)
    plugins.installed.cache_clear()
    try:
        assert_whole(await run(f"backwards:{pair[0].url[::-1]}", read, token=pair[0].token))
    finally:
        plugins.installed.cache_clear()
