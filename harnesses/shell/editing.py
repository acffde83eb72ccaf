"""The write and edit tools. An edit works on bytes, so all that it does not name is untouched."""

import asyncio
from typing import Annotated

from msgspec import Meta

from capd.capabilities.shell.files_client import Files
from capd.capabilities.shell.wire import to_bytes
from capd.core import errors
from capd.core.limits import MIB
from capd.core.wording import counted
from capd.harnesses.shell import text

_LARGEST_FILE = 8 * MIB
_CONTEXT_LINES = 3


class EditTools:
    def __init__(self, files: Files) -> None:
        self._files = files
        self._turn = asyncio.Lock()  # so that edits made in parallel do not undo each other

    async def write(
        self, path: text.FilePath, content: Annotated[str, Meta(description="The whole file.")]
    ) -> str:
        """Creates a file, or replaces it whole, and makes its folders. To change part, use edit."""
        data = to_bytes("content", content)
        async with self._turn:
            await self._files.write(path, data)
        return f"Wrote {counted(text.count_lines(data), 'line')} to {path}."

    async def edit(
        self,
        path: text.FilePath,
        new_string: Annotated[str, Meta(description="The text to put in. Empty deletes.")],
        old_string: Annotated[
            str, Meta(description="The text to replace, exactly, with its indentation.")
        ] = "",
        replace_all: Annotated[bool, Meta(description="Replace every occurrence.")] = False,
        insert_line: Annotated[
            Annotated[int, Meta(ge=0)] | None,
            Meta(description="Instead of old_string: insert after this line. 0 is the top."),
        ] = None,
    ) -> str:
        """Replaces old_string in a file with new_string, or inserts new_string after a line.

        old_string must occur exactly once, unless replace_all is set. Leave out the line numbers
        that read shows. The file's line endings are kept.
        """
        if bool(old_string) == (insert_line is not None):
            raise errors.InvalidArgument(
                "Give either old_string, to replace it, or insert_line, to insert after that line. "
                "To create a file, use write."
            )
        old, new = to_bytes("old_string", old_string), to_bytes("new_string", new_string)
        async with self._turn:
            check_size((await self._files.stat(path)).size)
            data = await self._files.read(path)
            if insert_line is None:
                edited, at, count = _replace(data, old, new, replace_all)
                done = f"Replaced {counted(count, 'occurrence')} in {path}"
            else:
                edited, at = _insert(data, insert_line, new)
                done = f"Inserted after line {insert_line} of {path}"
            await self._files.write(path, edited)
        return f"{done}:\n{_excerpt(edited, at, text.count_lines(new))}"


def _replace(data: bytes, old: bytes, new: bytes, everywhere: bool) -> tuple[bytes, int, int]:
    """The new content, where its first change is, and how many there are."""
    if old == new:
        raise errors.InvalidArgument("old_string and new_string are the same. Nothing changed.")
    # A model never sees carriage returns, so its newlines stand for the file's own.
    if b"\r" not in old and (_is_crlf(data) or old not in data):
        old, new = _to_crlf(old), _to_crlf(new)
    first = data.find(old)
    if first < 0:
        raise errors.InvalidArgument(f"old_string was not found. {_hint(data, old)}")
    count = data.count(old)
    if not everywhere and data.find(old, first + 1) >= 0:
        lines: list[str] = []
        at = first
        while at >= 0 and len(lines) < 10:
            lines.append(str(data.count(b"\n", 0, at) + 1))
            at = data.find(old, at + 1)
        raise errors.InvalidArgument(
            f"old_string occurs {max(count, len(lines))} times, at lines {', '.join(lines)}"
            f"{', ...' if at >= 0 else ''}. Nothing changed. Add the lines around it to make it "
            "unique, or set replace_all."
        )
    check_size(len(data) + count * (len(new) - len(old)))
    return data.replace(old, new), first, count


def _insert(data: bytes, after: int, new: bytes) -> tuple[bytes, int]:
    total = text.count_lines(data)
    if after > total:
        raise errors.InvalidArgument(
            f"The file has {counted(total, 'line')}, so insert_line is from 0 to {total}."
        )
    newline, new = (b"\r\n", _to_crlf(new)) if _is_crlf(data) else (b"\n", new)
    if data and after == total and not data.endswith(b"\n"):
        return data + newline + new, len(data) + len(newline)
    at = _start_of_line(data, after)
    return data[:at] + new + (b"" if new.endswith(b"\n") else newline) + data[at:], at


def _start_of_line(data: bytes, skipped: int) -> int:
    at, block = 0, 4096
    while (inside := data.count(b"\n", at, at + block)) < skipped:
        at, skipped = at + block, skipped - inside
    for _ in range(skipped):
        at = data.index(b"\n", at) + 1
    return at


def _hint(data: bytes, old: bytes) -> str:
    """Shows where the model probably meant, since the difference is most often in white space."""
    lines = [line.strip() for line in old.split(b"\n", 10)[:10]]
    for line in sorted(filter(None, lines), key=len, reverse=True):
        if (at := data.find(line)) >= 0:
            nearest = _excerpt(data, at, len(lines))
            return f"It must match exactly, white space included. The nearest text is:\n{nearest}"
    return "Read the file again, and copy the text exactly."


def _excerpt(data: bytes, at: int, length: int) -> str:
    line = data.count(b"\n", 0, at)
    skipped = max(0, line - _CONTEXT_LINES)
    count = min(line + min(length, 20) + _CONTEXT_LINES, text.count_lines(data)) - skipped
    lines = data[_start_of_line(data, skipped) :].split(b"\n", count)[:count]
    return "\n".join(text.numbered(lines, skipped + 1))


def _is_crlf(data: bytes) -> bool:
    return b"\r" in data and data.count(b"\r\n") == data.count(b"\n") > 0


def _to_crlf(data: bytes) -> bytes:
    return data.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")


def check_size(size: int) -> None:
    if size > _LARGEST_FILE:
        raise errors.FileError(
            f"edit works on files of up to {_LARGEST_FILE // MIB} MiB, and this takes {size} "
            "bytes. Use bash."
        )
