"""Starting, weighing and ending the processes that descend from this one."""

import asyncio
import contextlib
import ctypes
import os
import sys
from collections.abc import AsyncIterator

import psutil

from benchmarks.results import Failure, check

_PR_SET_CHILD_SUBREAPER = 36
_GRACE_SECONDS = 2
_PORT_LINE = "listening on port "


def adopt_orphans() -> None:
    """Keeps every process that is started from here a descendant, even if it detaches."""
    if ctypes.CDLL(None, use_errno=True).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0):
        raise Failure(f"Cannot become a subreaper: {os.strerror(ctypes.get_errno())}.")


def end_descendants() -> list[str]:
    """Kills those that do not end by themselves, and gives their names."""
    killed = []
    while descendants := psutil.Process().children(recursive=True):
        for process in psutil.wait_procs(descendants, timeout=_GRACE_SECONDS)[1]:
            with contextlib.suppress(psutil.NoSuchProcess):
                killed.append(process.name())
                process.kill()
    return killed


def memory(*, with_this_process: bool) -> int:
    """The descendants' proportional set size in bytes, in which a shared page counts once."""
    this = psutil.Process()
    total = this.memory_full_info().pss if with_this_process else 0
    for process in this.children(recursive=True):
        try:
            total += process.memory_full_info().pss
        except psutil.NoSuchProcess:
            continue
        except psutil.AccessDenied:
            raise Failure(
                f"Only root may read the memory of {process.name()}. Run the benchmarks as root, "
                "or leave this row out with --only."
            ) from None
    return int(total)


@contextlib.asynccontextmanager
async def python(
    *args: str, stdout: int | None = None
) -> AsyncIterator[asyncio.subprocess.Process]:
    """This interpreter in a process of its own, for the length of the block."""
    process = await asyncio.create_subprocess_exec(sys.executable, *args, stdout=stdout)
    try:
        yield process
    finally:
        with contextlib.suppress(ProcessLookupError):
            process.terminate()
        await process.wait()


@contextlib.asynccontextmanager
async def server(module: str, *args: str) -> AsyncIterator[int]:
    """Runs a module that calls `announce`, and gives its port."""
    async with python("-m", module, *args, stdout=asyncio.subprocess.PIPE) as process:
        assert process.stdout
        while not (line := (await process.stdout.readline()).decode()).startswith(_PORT_LINE):
            check(line, f"{module} ended before it listened.")
        yield int(line.removeprefix(_PORT_LINE))


def announce(port: int) -> None:
    print(f"{_PORT_LINE}{port}", flush=True)
