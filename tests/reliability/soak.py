"""Opens a crowd of sessions at once. Then plays many episodes, over which nothing may grow."""

import argparse
import asyncio
import contextlib
import os
import resource
import sys
import tempfile
import time
from pathlib import Path

import capd
from benchmarks import memory, processes
from tests.reliability import episodes, gauges, leftovers
from tests.reliability.leftovers import Miss, require, until_none
from tests.reliability.trial import WORLDS

_USUAL_DESCRIPTORS = 1024
_PARALLEL = 4
_READINGS = 40
_WARM_UP = 2000  # episodes, in which the daemon's bounded records fill. At most half of a soak


def main():
    parser = argparse.ArgumentParser(prog="make soak", description=__doc__)
    parser.add_argument("--sessions", type=int, default=300, help="open at once; 0 for none")
    parser.add_argument("--episodes", type=int, default=10_000, help="0 for none")
    args = parser.parse_args()
    if args.sessions < 0 or (args.episodes and args.episodes < _READINGS):
        parser.error(f"Give 0 or more sessions, and 0 or at least {_READINGS} episodes.")
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(_USUAL_DESCRIPTORS, hard), hard))
    processes.adopt_orphans()
    try:
        if args.sessions:
            asyncio.run(_crowd(args.sessions))
        if args.episodes:
            asyncio.run(_marathon(args.episodes))
    except (Miss, capd.Error) as error:
        print(f"MISS: {error}")
        return 1
    finally:
        processes.end_descendants()
    return 0


@contextlib.asynccontextmanager
async def _daemon(**options):
    async def alive():
        return leftovers.names(leftovers.family(os.getpid()))

    with tempfile.TemporaryDirectory(prefix="capd-soak-") as folder:
        (temporary := Path(folder, "tmp")).mkdir()
        os.environ.update(TMPDIR=str(temporary), CAPD_CACHE=f"{folder}/cache")
        async with capd.launch(WORLDS / "mixed.py", **options) as daemon:
            cgroups = leftovers.cgroup_folders(temporary)
            yield daemon, temporary
            require(not await daemon.sessions(), "sessions are left")
        await until_none(alive, 30, "processes are left")
        left = [*temporary.iterdir(), *filter(Path.exists, cgroups)]
        require(not left, f"left behind: {left}")


async def _crowd(size):
    async def write(s):
        await s.shell.run(f"echo {s.id} > mine")

    async def check(s):
        seen = (await s.shell.run("ls; cat mine")).stdout
        require(seen == f"mine\n{s.id}\n", f"session {s.id} sees {seen!r}")

    raised = {"max_sessions": size} if size > capd.Limits().sessions else {}
    async with _daemon(**raised) as (daemon, temporary):
        before, began = leftovers.holdings(daemon.pid, temporary), time.monotonic()
        sessions = await asyncio.gather(*(daemon.session(seed) for seed in range(size)))
        await asyncio.gather(*map(write, sessions))
        seconds = time.monotonic() - began
        await asyncio.gather(*map(check, sessions))
        require(len(await daemon.sessions()) == size, "some sessions have closed")
        print(
            f"{size} sessions are open, each with its own file, after {seconds:.1f} s. The daemon "
            f"has {gauges.memory(daemon.pid):.0f} MiB and "
            f"{leftovers.descriptors(daemon.pid).total()} descriptors."
        )
        if os.geteuid() == 0:  # nobody else may weigh a sandbox
            total = memory.proportional(with_this_process=False) >> 20
            print(f"With all its processes, it has {total} MiB of proportional set size.")
        await asyncio.gather(*(s.close() for s in sessions))

        async def gained():
            more = leftovers.holdings(daemon.pid, temporary) - before
            # The client keeps connections for its next calls.
            return {kind: n for kind, n in more.items() if n > (80 if "socket" in kind else 2)}

        await until_none(gained, 30, "the crowd has left")


async def _marathon(count):
    async def seat(numbers):
        for number in numbers:
            await episodes.play(routes[number % 2], number)

    samples, began = [], time.monotonic()
    async with (
        _daemon() as (daemon, temporary),
        capd.connect(daemon.url, token=daemon.token, patience=30) as remote,
    ):
        routes = daemon, remote
        for part in range(_READINGS):
            end = count * (part + 1) // _READINGS
            numbers = iter(range(count * part // _READINGS, end))
            await asyncio.gather(*(seat(numbers) for _ in range(_PARALLEL)))
            samples.append(sample := gauges.read(daemon.pid, temporary))
            size, descriptors = sample["daemon: MiB"], sample["daemon: descriptors"]
            print(f"{end:7} episodes: {size:.2f} MiB, {descriptors} descriptors", file=sys.stderr)
    print(f"{count} episodes scored 1 in {time.monotonic() - began:.0f} s.")
    print(f"{'GAUGE':36}{'EARLY':>8}{'LATE':>8}{'MAY GAIN':>10}  VERDICT")
    grown, warming = [], min(_READINGS * _WARM_UP // count, _READINGS // 2)
    for name, early, late, allowed in gauges.judge(samples[warming:]):
        flat = late - early <= allowed
        grown += [] if flat else [name]
        print(f"{name:36}{early:8.1f}{late:8.1f}{allowed:10g}  {'flat' if flat else 'GROWS'}")
    require(not grown, f"these grow: {'; '.join(grown)}")


if __name__ == "__main__":
    sys.exit(main())
