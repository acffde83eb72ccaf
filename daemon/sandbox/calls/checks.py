"""Refuses what the kernel would not take, and explains what it refused."""

import errno
import os
from collections.abc import Mapping

from capd.core.errors import FileError, FileNotFound, InvalidArgument
from capd.daemon.sandbox.channel import Refused

_HINTS = {
    errno.ENOSPC: " The session has used up its disk, Limits(disk_bytes=).",
    errno.ELOOP: " Links must end at a file, and not pass through /proc.",
}


def checked_variables(env: Mapping[str, str]) -> dict[str, str]:
    for name in env:
        if not name or "=" in checked_text(name, "A variable's name"):
            raise InvalidArgument(f"{name!r} cannot be the name of an environment variable.")
    return {
        checked_text(name, "A name"): checked_text(value, f"${name}") for name, value in env.items()
    }


def checked_text(value: str, what: str) -> str:
    """`value` as a plain `str` that the kernel will take."""
    try:
        encoded = os.fsencode(value)
    except (UnicodeError, TypeError):
        raise InvalidArgument(f"{what} must be valid text, not {value!r:.80}.") from None
    if b"\0" in encoded:
        raise InvalidArgument(f"{what} cannot hold a NUL character: {value!r:.80}.")
    return encoded.decode(errors="surrogateescape")


def checked_mode(mode: int | None) -> int | None:
    if mode is not None and not 0 <= mode <= 0o7777:
        raise InvalidArgument(f"A mode is a number from 0 to 0o7777, not {mode:#o}.")
    return mode


def file_error(action: str, refusal: Refused) -> FileError:
    kind = FileNotFound if refusal.errno == errno.ENOENT else FileError
    return kind(f"Cannot {action}: {refusal}.{_HINTS.get(refusal.errno, '')}")
