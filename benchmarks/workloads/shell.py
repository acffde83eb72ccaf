"""Commands and files."""

import asyncio
import base64
import contextlib
import hashlib
import random
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Protocol

from benchmarks import processes
from benchmarks.results import AS_SHIPPED, Series, check
from benchmarks.workloads.sampling import Sampler

_PAYLOAD_BYTES = 100 * 2**20
_REMOTE = "remote.txt"


class Shell(Protocol):
    """Paths are relative to the folder in which commands start."""

    async def run(self, argv: Sequence[str]) -> tuple[int | None, str]:
        """The exit code and stdout."""

    async def upload(self, local: Path, path: str) -> None: ...

    async def read(self, path: str) -> bytes | str: ...


class Adapter(Protocol):
    def serve(self) -> AbstractAsyncContextManager[Shell]:
        """Starts a server in a new process, and connects to it."""


async def output_of(shell: Shell, *argv: str) -> str:
    code, stdout = await shell.run(argv)
    check(code == 0, f"{argv} exited with {code}.")
    return stdout


async def echo(shell: Shell, number: int) -> None:
    said = await output_of(shell, "echo", str(number))
    check(said == f"{number}\n", f"`echo {number}` printed {said!r}.")


async def cold_start(adapter: Adapter) -> Series:
    sampler = Sampler()
    for number in sampler:
        async with contextlib.AsyncExitStack() as stack:
            with sampler.timed():
                await echo(await stack.enter_async_context(adapter.serve()), number)
    return {AS_SHIPPED: sampler.samples}


async def true(adapter: Adapter) -> Series:
    sampler = Sampler(seconds=5)
    async with adapter.serve() as shell:
        check((await shell.run(["false"]))[0] == 1, "`false` did not exit with 1.")
        for _ in sampler:
            with sampler.timed():
                result = await shell.run(["true"])
            check(result == (0, ""), f"`true` gave {result}.")
    return {AS_SHIPPED: sampler.samples}


async def upload(adapter: Adapter) -> Series:
    local = _payload()
    digest = hashlib.sha256(local.read_bytes()).hexdigest()
    sampler = Sampler(seconds=2)
    async with adapter.serve() as shell:
        for _ in sampler:
            with sampler.timed():
                await shell.upload(local, _REMOTE)
            arrived = await output_of(shell, "sha256sum", _REMOTE)
            check(arrived.startswith(digest), "The file changed on its way up.")
            await output_of(shell, "rm", _REMOTE)
    return {AS_SHIPPED: sampler.samples}


async def download(adapter: Adapter) -> Series:
    local = _payload()
    sent = local.read_bytes()
    sampler = Sampler(seconds=2)
    async with adapter.serve() as shell:
        await shell.upload(local, _REMOTE)
        for _ in sampler:
            with sampler.timed():
                arrived = await shell.read(_REMOTE)
            arrived = arrived.encode() if isinstance(arrived, str) else arrived
            check(arrived == sent, "The file changed on its way down.")
            del arrived  # or freeing it would fall in the next timed block
    return {AS_SHIPPED: sampler.samples}


async def idle_server(adapter: Adapter) -> Series:
    async with adapter.serve():
        await asyncio.sleep(1)
        return {AS_SHIPPED: [processes.memory(with_this_process=False)]}


def _payload() -> Path:
    """Random base64, since some products' file calls take only text."""
    path = Path("payload.txt").absolute()
    path.write_bytes(base64.b64encode(random.Random(0).randbytes(_PAYLOAD_BYTES * 3 // 4)))
    return path
