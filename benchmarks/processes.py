"""Starting and ending the processes that descend from this one."""

import asyncio
import contextlib
import ctypes
import os
import socket
import sys
from collections.abc import AsyncIterator

import psutil

from benchmarks.results import Failure, check

_PR_SET_CHILD_SUBREAPER = 36
_GRACE_SECONDS = 2
_POLL_SECONDS = 0.005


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
    """Runs a module whose last arguments are `--port N`, and gives N once it listens."""
    port = free_port()
    async with python("-m", module, *args, "--port", str(port)) as process:
        while not _listening(port):
            check(process.returncode is None, f"{module} ended before it listened.")
            await asyncio.sleep(_POLL_SECONDS)
        yield port


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def _listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
