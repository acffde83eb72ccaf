"""What each thing costs at one size, and at a tenth of it."""

import contextlib
import filecmp
import shutil
import time
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Protocol

from benchmarks import memory
from benchmarks.results import AS_SHIPPED, TENTH, Series, check
from benchmarks.workloads import episodes, sessions
from benchmarks.workloads.files import PAYLOAD_MIB, Files, checksum, payload
from benchmarks.workloads.sampling import amount
from benchmarks.workloads.shell import output_of, to_first_result

# Each is the smaller size.
_SESSIONS, _EPISODES, _OUTPUT_MIB, _FILES = 30, 60, 20, 300
_TO_FILL_BUFFERS = 3  # transfers: one is often over before every bounded queue has been full


class Adapter(sessions.Adapter, episodes.Adapter, Protocol):
    def serve(self) -> AbstractAsyncContextManager[Files]:
        """Its downloads go to the disk, and it copies folders too."""


async def upload_memory(adapter: Adapter) -> Series:
    async with adapter.serve() as files:

        async def move(local: Path) -> None:
            await files.upload(local, local.name)
            arrived = await output_of(files, "cksum", local.name)
            check(arrived.startswith(checksum(local)), "The file changed on its way up.")

        return await _peaks(move, payload(), payload(10))


async def download_memory(adapter: Adapter) -> Series:
    """The files are made in the session, so that no upload has grown a buffer beforehand."""
    async with adapter.serve() as files:
        mib = amount(PAYLOAD_MIB)

        async def move(local: Path) -> None:
            await files.download(local.name, local)
            sent = await output_of(files, "cksum", local.name)
            check(sent.startswith(checksum(local)), "The file changed on its way down.")

        make = f"seq inf | head -c {mib}M > small; for n in $(seq 10); do cat small; done > large"
        await output_of(files, "sh", "-c", make)
        return await _peaks(move, Path("small").absolute(), Path("large").absolute())


async def many_sessions(adapter: Adapter) -> Series:
    count = amount(_SESSIONS)
    async with adapter.sessions() as opener, contextlib.AsyncExitStack() as stack:
        await sessions.add_sessions(stack, opener, count)
        few = await to_first_result(opener, seconds=2)
        await sessions.add_sessions(stack, opener, 9 * count)
        return {AS_SHIPPED: await to_first_result(opener, seconds=2), TENTH: few}


async def many_idle_sessions(adapter: Adapter) -> Series:
    count = amount(_SESSIONS)
    async with adapter.sessions() as opener, contextlib.AsyncExitStack() as stack:
        await sessions.add_sessions(stack, opener, 1)
        before = await sessions.settled_memory()
        await sessions.add_sessions(stack, opener, count)
        few = await sessions.settled_memory() - before
        await sessions.add_sessions(stack, opener, 9 * count)
        many = await sessions.settled_memory() - before
    return {AS_SHIPPED: [many / (10 * count)], TENTH: [few / count]}


async def many_episodes(adapter: Adapter) -> Series:
    async with adapter.evaluator() as evaluate:
        return await _in_turns(lambda n: episodes.seconds_for(evaluate, n, 4), _EPISODES, turns=1)


async def much_output(adapter: Adapter) -> Series:
    async with adapter.serve() as shell:

        async def seconds(mib: int) -> float:
            started = time.perf_counter()
            said = await output_of(shell, "sh", "-c", f"yes | head -c {mib}M; echo the end")
            check(said.endswith("y\nthe end\n"), "The output's end is missing.")
            return time.perf_counter() - started

        return await _in_turns(seconds, _OUTPUT_MIB, turns=5)


async def many_files(adapter: Adapter) -> Series:
    async with adapter.serve() as files:

        async def seconds(count: int) -> float:
            sent, back = Path("sent").absolute(), Path("back").absolute()
            names = [f"{number}.txt" for number in range(count)]
            sent.mkdir()
            for name in names:
                (sent / name).write_text(name.ljust(1000))
            started = time.perf_counter()
            await files.upload(sent, "tree")
            await files.download("tree", back)
            took = time.perf_counter() - started
            same, _, _ = filecmp.cmpfiles(sent, back, names, shallow=False)
            check(same == names, "The folder changed on its way.")
            await output_of(files, "rm", "-r", "tree")
            shutil.rmtree(sent)
            shutil.rmtree(back)
            return took

        return await _in_turns(seconds, _FILES, turns=3)


async def _peaks(move: Callable[[Path], Awaitable[None]], small: Path, large: Path) -> Series:
    """Both rises are from one start, since a process keeps much of what it has once used."""
    peaks = memory.Peaks()
    for _ in range(_TO_FILL_BUFFERS):
        await move(small)
    tenth = sum(peaks.rises())
    await move(large)
    client, server = peaks.rises()
    return {AS_SHIPPED: [client + server], "client": [client], "daemon": [server], TENTH: [tenth]}


async def _in_turns(seconds: Callable[[int], Awaitable[float]], tenth: int, turns: int) -> Series:
    """Seconds for each unit. The small size comes before and after, to share any drift."""
    small = amount(tenth)
    await seconds(small)
    series: Series = {AS_SHIPPED: [], TENTH: [await seconds(small) / small]}
    for _ in range(amount(turns)):
        series[AS_SHIPPED].append(await seconds(10 * small) / (10 * small))
        series[TENTH].append(await seconds(small) / small)
    return series
