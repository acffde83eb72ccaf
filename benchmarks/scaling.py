"""The costs that docs/scaling.md works from: `python -m benchmarks.scaling local|ray|held`.

Run it through loopback_only.py, where every process that it can see is its own.
"""

import asyncio
import contextlib
import itertools
import json
import os
import sys
import tempfile
import time
from collections import Counter

import psutil

import capd
from benchmarks import loopback_only, memory
from benchmarks.products.capd.launching import ENVIRONMENTS
from benchmarks.results import check

ENV = ENVIRONMENTS / "shell.py"
STRETCH = 200  # episodes; the first stretch warms up
_STRETCHES = 3
_PARALLEL = 4
_HELD = 200
_CALLS = 10

_counting: list[float] = []  # what each count of CPU time has itself cost


async def touch(s: capd.Session, prompt: str) -> str:
    return (await s.shell.run("touch done")).stdout


async def episodes(runtime: str, stretch: int = STRETCH) -> dict[str, object]:
    marks: list[tuple[float, Counter[str], float]] = []
    ended = itertools.count(1)
    began = time.perf_counter()

    def mark(episode: capd.evals.Episode) -> None:
        if next(ended) % stretch == 0:
            marks.append((time.perf_counter(), _cpu_seconds(), time.perf_counter()))

    count = stretch * (_STRETCHES + 1) + _PARALLEL  # so that the last stretch has every seat taken
    out = tempfile.mkdtemp()
    run = await capd.evals.run(
        ENV, touch, group=count, parallel=_PARALLEL, runtime=runtime, out=out, on_episode=mark
    )
    check([e.reward for e in run.episodes] == [1] * count, "A solved episode did not score 1.")
    took = [later[0] - earlier[2] for earlier, later in itertools.pairwise(marks)]
    return {
        "episodes a second": [round(stretch / seconds, 1) for seconds in took],
        "CPU ms an episode": _ms(marks[-1][1] - marks[0][1], stretch * _STRETCHES),
        "seconds in all": round(time.perf_counter() - began, 1),
    }


async def held() -> dict[str, object]:
    """What an episode holds while its agent waits for a model, and what one command costs."""
    everyone = asyncio.Barrier(_HELD + 1)
    one_at_a_time = asyncio.Semaphore(_PARALLEL)

    async def agent(s: capd.Session, prompt: str) -> str:
        await touch(s, prompt)
        await everyone.wait()
        await everyone.wait()
        for _ in range(_CALLS):
            async with one_at_a_time:
                await touch(s, prompt)
        await everyone.wait()
        await everyone.wait()
        return ""

    async with capd.launch(ENV) as daemon:
        await capd.evals.run(daemon, touch, group=20, out=tempfile.mkdtemp())
        before = _holdings(daemon)
        running = asyncio.create_task(
            capd.evals.run(
                daemon, agent, group=_HELD, parallel=_HELD, timeout=3600, out=tempfile.mkdtemp()
            )
        )
        await everyone.wait()
        await asyncio.sleep(2)
        holdings, idle = _holdings(daemon), _cpu_seconds()
        await asyncio.sleep(5)
        busy = _cpu_seconds()
        await everyone.wait()
        await everyone.wait()
        done = _cpu_seconds()
        await everyone.wait()
        check((await running).overall.mean == 1, "A solved episode did not score 1.")
    return {
        "a waiting episode": {k: round((v - before[k]) / _HELD, 2) for k, v in holdings.items()},
        "CPU ms a second of waiting": _ms(busy - idle, 5 * _HELD),
        "CPU ms a command": _ms(done - busy, _CALLS * _HELD),
    }


def _cpu_seconds() -> Counter[str]:
    """A process that ends with nobody waiting for it takes its time along, so "sessions" is low."""
    began, spent = time.thread_time(), Counter[str]()
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            times, name = process.cpu_times(), _part_of(process)
            spent[name] += times.user + times.system
            spent["sessions"] += times.children_user + times.children_system
    _counting.append(time.thread_time() - began)
    spent["caller"] = time.process_time() - sum(_counting)
    return spent


def _part_of(process: psutil.Process) -> str:
    def is_daemon(each: psutil.Process) -> bool:
        return "capd.daemon" in each.cmdline()

    if process.pid == os.getpid():
        return "caller"
    if any(map(is_daemon, process.parents())):
        return "sessions"
    if is_daemon(process):
        return "daemon"
    return "actor" if "CapdDaemon" in process.cmdline()[0] else "Ray"


def _holdings(daemon: capd.Daemon) -> dict[str, float]:
    everything = list(psutil.process_iter())
    return {
        "MiB": memory.proportional(with_this_process=True) / 2**20,
        "processes": len(everything),
        "descriptors in the daemon": psutil.Process(daemon.pid).num_fds(),
        "descriptors in the caller": psutil.Process().num_fds(),
    }


def _ms(seconds: Counter[str], count: int) -> dict[str, float]:
    parts = {**seconds, "all": seconds.total()}
    return {name: round(1000 * value / count, 2) for name, value in parts.items()}


if __name__ == "__main__":
    loopback_only.require_inside()
    what, *stretch = sys.argv[1:]
    work = held() if what == "held" else episodes(what, *map(int, stretch))
    print(json.dumps(asyncio.run(work)))
