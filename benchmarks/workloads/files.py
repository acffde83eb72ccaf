"""A large file, each way."""

import base64
import random
import subprocess
from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Protocol

from benchmarks.results import Series, check
from benchmarks.workloads.sampling import Sampler, amount
from benchmarks.workloads.shell import Shell, output_of

PAYLOAD_MIB = 100
_REMOTE = "remote.txt"


class Files(Shell, Protocol):
    """Paths are relative to the folder in which commands start."""

    async def upload(self, local: Path, path: str) -> None: ...

    async def download(self, path: str, local: Path) -> bytes | str | None:
        """A product that reads only into memory gives the content, and is spared writing it."""


class Adapter(Protocol):
    SETTINGS: Mapping[str, Callable[[], AbstractAsyncContextManager[Files]]]
    """Each starts a server in a new process, and connects to it."""


async def upload(adapter: Adapter) -> Series:
    local, series = payload(), {}
    sent = checksum(local)
    for setting, serve in adapter.SETTINGS.items():
        sampler = Sampler()
        async with serve() as files:
            for _ in sampler:
                with sampler.timed():
                    await files.upload(local, _REMOTE)
                arrived = await output_of(files, "cksum", _REMOTE)
                check(arrived.startswith(sent), "The file changed on its way up.")
                await output_of(files, "rm", _REMOTE)
        series[setting] = sampler.samples
    return series


async def download(adapter: Adapter) -> Series:
    local, copy, series = payload(), Path("copy.txt").absolute(), {}
    sent = local.read_bytes()
    for setting, serve in adapter.SETTINGS.items():
        sampler = Sampler()
        async with serve() as files:
            await files.upload(local, _REMOTE)
            for _ in sampler:
                with sampler.timed():
                    arrived = await files.download(_REMOTE, copy)
                arrived = arrived.encode() if isinstance(arrived, str) else arrived
                check((arrived or copy.read_bytes()) == sent, "The file changed on its way down.")
                copy.unlink(missing_ok=True)
                del arrived  # or freeing it would fall in the next timed block
        series[setting] = sampler.samples
    return series


def payload(times: int = 1) -> Path:
    """Random base64, since some products' file calls take only text."""
    path, rng = Path(f"payload-{times}.txt").absolute(), random.Random(0)
    with path.open("wb") as file:
        for _ in range(amount(PAYLOAD_MIB)):
            file.write(base64.b64encode(rng.randbytes(3 << 18)) * times)
    return path


def checksum(local: Path) -> str:
    """How `cksum` begins its line for a file with the same content."""
    return subprocess.check_output(["cksum", local], text=True).removesuffix(f"{local}\n")
