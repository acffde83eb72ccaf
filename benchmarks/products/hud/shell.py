"""hud's workspace, over SSH through its tunnel."""

import contextlib
import shlex
from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager
from pathlib import Path

import hud
from hud.capabilities.ssh import SSHClient

from benchmarks.products.hud import environment
from benchmarks.workloads.shell import Opener

TASK = hud.Task(env=environment.NAME, id=environment.TASK)


class HudShell:
    def __init__(self, ssh: SSHClient) -> None:
        self._ssh = ssh

    async def run(self, argv: Sequence[str]) -> tuple[int | None, str]:
        done = await self._ssh.run(shlex.join(argv))  # SSH has no argv
        return done.returncode, done.stdout

    async def upload(self, local: Path, path: str) -> None:
        # As bytes, which spares it the decoding and encoding that `write_text` would need.
        command = f"cat > {shlex.quote(path)}"
        await self._ssh.run(command, input=local.read_bytes(), encoding=None, check=True)

    async def download(self, path: str, local: Path) -> bytes:
        return await self._ssh.read_bytes(path)


@contextlib.asynccontextmanager
async def connected(runtime: hud.LocalRuntime | hud.SubprocessRuntime) -> AsyncIterator[Opener]:
    async with runtime(TASK) as address, hud.connect(address) as client:

        @contextlib.asynccontextmanager
        async def shell() -> AsyncIterator[HudShell]:
            yield HudShell(await client.open("shell"))

        yield shell


@contextlib.asynccontextmanager
async def shell_on(runtime: hud.LocalRuntime | hud.SubprocessRuntime) -> AsyncIterator[HudShell]:
    async with connected(runtime) as opener, opener() as shell:
        yield shell


def serve() -> AbstractAsyncContextManager[HudShell]:
    return shell_on(hud.SubprocessRuntime(environment.__file__))
