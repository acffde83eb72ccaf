"""cua's commands and files, on a bare websocket without compression: its quickest way in."""

import contextlib
import json
import shlex
from collections.abc import AsyncIterator, Sequence
from pathlib import Path
from typing import Any

from websockets.asyncio.client import ClientConnection, connect

from benchmarks import processes
from benchmarks.bare_desktop import BareDesktop
from benchmarks.results import check


class CuaShell:
    def __init__(self, socket: ClientConnection) -> None:
        self._socket = socket

    async def call(self, name: str, **params: object) -> dict[str, Any]:
        await self._socket.send(json.dumps({"command": name, "params": params}))
        answer = json.loads(await self._socket.recv())
        check(answer["success"], f"{name} failed: {answer.get('error')}")
        return answer

    async def run(self, argv: Sequence[str]) -> tuple[int, str]:
        done = await self.call("run_command", command=shlex.join(argv))  # it has no argv
        return done["return_code"], done["stdout"]

    async def upload(self, local: Path, path: str) -> None:
        await self.call("write_text", path=path, content=local.read_text())

    async def download(self, path: str, local: Path) -> str:
        return (await self.call("read_text", path=path))["content"]


@contextlib.asynccontextmanager
async def on_this_display() -> AsyncIterator[CuaShell]:
    async with (
        processes.server(f"{__package__}.server") as port,
        connect(f"ws://127.0.0.1:{port}/ws", compression=None, max_size=None) as socket,
    ):
        yield CuaShell(socket)


@contextlib.asynccontextmanager
async def serve() -> AsyncIterator[CuaShell]:
    async with BareDesktop() as desktop:  # it does not start without one
        await desktop.start()
        async with on_this_display() as shell:
            yield shell
