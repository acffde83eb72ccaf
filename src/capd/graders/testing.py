"""A test command as a grader."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from capd.core.grade import Grade

if TYPE_CHECKING:
    from capd.client.session import Session

_REASON_CHARACTERS = 2000
_SAME_PLACES = "xargs -0r realpath -mz -- | LC_ALL=C sort -z | uniq -dz"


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
        # Through a link that the agent left, an easy test would be written over a hard one.
        if len(places := set(_places(files or {}))) > 1:
            same = await room.shell.run(_SAME_PLACES, stdin=b"\0".join(map(os.fsencode, places)))
            if place := same.stdout.partition("\0")[0]:
                return Grade(0.0, reason=f"A link leads two of the tests' files to {place!r}.")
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


def _places(files: Mapping[str, object]) -> Iterator[str]:
    for path, source in files.items():
        inner = ["."]
        if isinstance(source, os.PathLike) and (folder := Path(source)).is_dir():
            found = (one for one in folder.rglob("*") if one.is_file() and not one.is_symlink())
            inner = [str(one.relative_to(folder)) for one in found]
        for name in inner:
            yield os.path.normpath(os.path.join(path, name)).removeprefix("/workspace/")
