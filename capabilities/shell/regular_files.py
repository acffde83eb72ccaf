"""Reading and writing regular files without holding up the loop."""

import os
from collections.abc import AsyncIterator

from capd.capabilities.shell.finishing import off_loop
from capd.core.limits import CHUNK_BYTES

_INLINE_BYTES = 64 << 10  # copying this much costs less than calling a thread


async def read_parts(fd: int, size: int) -> AsyncIterator[bytes]:
    """A file's content as far as `size`, so that one that keeps growing still ends."""
    left = size
    while left:
        wanted = min(left, CHUNK_BYTES)
        inline = wanted <= _INLINE_BYTES
        data = os.read(fd, wanted) if inline else await off_loop(os.read, fd, wanted)
        if not data:
            return
        left -= len(data)
        yield data


async def write_all(fd: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        inline = len(rest) <= _INLINE_BYTES
        rest = rest[os.write(fd, rest) if inline else await off_loop(os.write, fd, rest) :]
