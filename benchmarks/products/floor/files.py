"""From file to file, through a gRPC stream or by a local copy."""

import contextlib
import functools
import itertools
import shutil
from collections.abc import AsyncIterator
from pathlib import Path

from benchmarks.products.floor import shell
from benchmarks.products.floor.server import chunks_of
from benchmarks.results import AS_SHIPPED


class _Streamed(shell.FloorShell):
    async def upload(self, local: Path, path: str) -> None:
        messages = itertools.chain([path.encode()], chunks_of(local))
        self.channel.stream_unary("/Floor/Upload")(messages)

    async def download(self, path: str, local: Path) -> None:
        with local.open("wb") as file:
            file.writelines(self.channel.unary_stream("/Floor/Download")(path.encode()))


class _Copied(shell.FloorShell):
    async def upload(self, local: Path, path: str) -> None:
        shutil.copyfile(local, path)

    async def download(self, path: str, local: Path) -> None:
        shutil.copyfile(path, local)


@contextlib.asynccontextmanager
async def _serve(kind: type[_Streamed | _Copied]) -> AsyncIterator[_Streamed | _Copied]:
    async with shell.serve() as connected:
        yield kind(connected.channel)


SETTINGS = {
    AS_SHIPPED: functools.partial(_serve, _Streamed),
    "local copy": functools.partial(_serve, _Copied),
}
