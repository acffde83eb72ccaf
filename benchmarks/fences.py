"""What limits and a network cost: `python -m benchmarks.fences`. It connects to no host."""

import asyncio
import contextlib
import os
import statistics
import tempfile
import time
from pathlib import Path

import psutil

import capd

_SESSIONS = 200
_IDLE_SESSIONS = 300
_IDLE_SECONDS = 10
_ENV = """import capd
from capd.capabilities import Shell
limits = capd.Limits(sessions=400, memory_bytes={memory})
env = capd.Environment("fences", [Shell()], network={network!r}, limits=limits)
"""
_CASES = (
    ("", "closed", 8 << 30),
    ("off", "closed", 8 << 30),
    ("off", "closed", 256 << 20),
    ("", "open", 8 << 30),
)


async def first_result_ms(daemon: capd.Daemon, pause: float) -> float:
    """With a pause, the next sandbox is ready. Without, it is still being made."""
    times = []
    for _ in range(_SESSIONS):
        await asyncio.sleep(pause)
        began = time.perf_counter()
        async with daemon.session() as s:
            await s.shell.run("true")
            times.append(time.perf_counter() - began)
    return 1000 * statistics.median(times)


async def idle_percent(daemon: capd.Daemon) -> float:
    """Of one core, for the daemon and all below it, while each session has a sleeping process."""

    def seconds() -> float:
        family = [root := psutil.Process(daemon.pid), *root.children(recursive=True)]
        counters = (Path(f"/proc/{one.pid}/schedstat").read_text() for one in family)
        return sum(int(counter.split()[0]) for counter in counters) / 1e9

    async with contextlib.AsyncExitStack() as sessions:
        for _ in range(_IDLE_SESSIONS):
            s = await sessions.enter_async_context(daemon.session())
            await s.shell.spawn(["sleep", "3600"])
        await asyncio.sleep(_IDLE_SECONDS)
        before = seconds()
        await asyncio.sleep(_IDLE_SECONDS)
        return 100 * (seconds() - before) / _IDLE_SECONDS


async def main() -> None:
    print("| Memory cap | Network | First result | Back to back | 300 idle sessions |")
    print("| --- | --- | --- | --- | --- |")
    for cgroup, network, memory in _CASES:
        os.environ["CAPD_CGROUP"] = cgroup
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "env.py")
            path.write_text(_ENV.format(memory=memory, network=network))
            async with capd.launch(path) as daemon:
                cap = (await daemon.manifest()).memory_cap
                print(
                    f"| {cap}, {memory >> 20} MiB | {network} "
                    f"| {await first_result_ms(daemon, 0.05):.1f} ms "
                    f"| {await first_result_ms(daemon, 0):.1f} ms "
                    f"| {await idle_percent(daemon):.1f}% of a core |",
                    flush=True,
                )


if __name__ == "__main__":
    asyncio.run(main())
