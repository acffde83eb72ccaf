"""The read tool."""

from typing import Annotated

from msgspec import Meta

from capd.capabilities.shell.client import ShellClient
from capd.capabilities.shell.wire import as_operand
from capd.core import errors
from capd.core.image import Image
from capd.core.limits import MIB
from capd.harnesses.base import ToolResult
from capd.harnesses.shell import text

_READ_WHOLE = MIB  # a larger file is sliced inside the session
_LARGEST_IMAGE = 3 * MIB  # providers take about 5 MB once it is in base64
_WIDEST_IMAGE = 8000
_SLICE = 'tail -n "+$2" <"$1" | head -n "$3" | cut -b "1-$4" | head -c "$5"'


class ReadTool:
    def __init__(self, shell: ShellClient) -> None:
        self._shell = shell

    async def read(
        self,
        path: text.FilePath,
        offset: Annotated[
            int, Meta(description="The first line to show, from 1.", ge=0, le=10**12)
        ] = 1,
        limit: Annotated[int, Meta(description="How many lines.", ge=1, le=10**12)] = 2000,
    ) -> ToolResult:
        """Shows a text file with line numbers, a PNG or JPEG image, or a folder's entries.

        The number and the tab before each line are not part of the file. A long file comes in
        parts, and the result says where to go on.
        """
        offset, limit = max(offset, 1), min(limit, text.MOST_CHARACTERS)
        files = self._shell.files
        entry = await files.stat(path)
        if entry.kind == "folder":
            entries = await files.list(path)
            window = entries[offset - 1 : offset + limit]
            names = (one.name + "/" * (one.kind == "folder") for one in window)
            lines = [name.encode(errors="surrogateescape") for name in names]
            return _page(path, lines, offset, limit, len(entries))
        pictured = path.lower().endswith((".png", ".jpg", ".jpeg"))
        if entry.size > (_LARGEST_IMAGE if pictured else _READ_WHOLE):
            if pictured:
                raise _too_large(path)
            data, total = await self._slice(path, offset, limit + 1), None
            lines = data.split(b"\n")[: text.count_lines(data)]
        else:
            data = await files.read(path)
            if image := Image.from_bytes(data):
                if max(image.width, image.height) > _WIDEST_IMAGE:
                    raise _too_large(path)
                return ToolResult(f"{path}: {image.width} x {image.height} pixels.", [image])
            total = text.count_lines(data)
            lines = data.split(b"\n", offset + limit)[offset - 1 : min(total, offset + limit)]
        if b"\0" in data[:8192]:
            raise errors.FileError(
                f"{path!r} is a binary file of {entry.size} bytes. Look at it with bash: od -c."
            )
        return _page(path, lines, offset, limit, total)

    async def _slice(self, path: str, first: int, count: int) -> bytes:
        bounds = (first, count, 4 * text.LONGEST_LINE + 4, 8 * text.MOST_CHARACTERS)
        argv = ["bash", "-c", _SLICE, "bash", as_operand(path), *map(str, bounds)]
        result = await self._shell.run(argv)
        if result.exit_code or (result.stderr and not result.stdout_bytes):
            problem = "it took too long" if result.timed_out else result.stderr[:500].strip()
            raise errors.FileError(f"Cannot read {path!r}: {problem}.")
        if result.truncated:
            raise errors.LimitExceeded(f"{count - 1} lines are too much. Give a smaller limit.")
        return result.stdout_bytes


def _page(path: str, lines: list[bytes], offset: int, limit: int, total: int | None) -> ToolResult:
    """`lines` start at `offset`, and hold one more than `limit` if there is more."""
    if total == 0:
        return ToolResult(f"[{path} is empty.]")
    if not lines:
        has = "fewer" if total is None else total
        raise errors.InvalidArgument(f"There is no line {offset}: {path!r} has {has}.")
    shown = text.numbered(lines[:limit], offset)
    if len(shown) < len(lines):
        following, of = offset + len(shown), f" of {total}" if total else ""
        shown.append(f"[Lines {offset} to {following - 1}{of}. Go on with offset={following}.]")
    return ToolResult("\n".join(shown))


def _too_large(path: str) -> errors.FileError:
    return errors.FileError(
        f"{path!r} is too large to show. Scale it down to {_LARGEST_IMAGE // MIB} MiB and "
        f"{_WIDEST_IMAGE} pixels a side."
    )
