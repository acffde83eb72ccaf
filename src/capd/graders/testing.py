"""A test command as a grader."""

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from capd.core.grade import Grade

if TYPE_CHECKING:
    from capd.client.session import Session

_REASON_CHARACTERS = 2000


async def run_tests(
    s: "Session",
    command: str | Sequence[str],
    *,
    files: Mapping[str, str | bytes | os.PathLike[str]] | None = None,
    expect: str = "",
    timeout: float = 60.0,
) -> Grade:
    """1 if the command exits with 0 in a clean room, in time, and prints `expect`.

    `files` are put in the room first: content, or a `Path` to copy. Code under test can exit early
    with 0, so name in `expect` what only a full run prints.
    """
    async with s.clean_room() as room:
        for path, source in (files or {}).items():
            if isinstance(source, os.PathLike):
                await room.files.upload(source, path)
            else:
                await room.files.write(path, source)
        result = await room.shell.run(command, timeout=timeout)
    if result.timed_out:
        problem = f"The tests timed out after {timeout:g} s."
    elif result.exit_code:
        problem = f"The tests exited with {result.exit_code}."
    elif expect not in result.stdout and expect not in result.stderr:
        problem = f"The tests did not print {expect!r}."
    else:
        return Grade(1.0)
    output = (result.stdout + result.stderr).strip()[-_REASON_CHARACTERS:]
    return Grade(0.0, reason=f"{problem}\n{output}".strip())
