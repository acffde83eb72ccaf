"""Text for a model: bounded, and saying where it was cut."""

from collections.abc import Iterable
from typing import Annotated

from msgspec import Meta

MOST_CHARACTERS = 30_000
LONGEST_LINE = 2_000

FilePath = Annotated[str, Meta(description="Absolute, or relative to /workspace.")]


def numbered(lines: Iterable[bytes], first: int) -> list[str]:
    """Lines as `cat -n` shows them, for as many as fit."""
    shown, room = [], MOST_CHARACTERS
    for number, line in enumerate(lines, first):
        text = line[: 4 * LONGEST_LINE + 4].removesuffix(b"\r").decode(errors="replace")
        row = f"{number:6}\t{shortened(text, LONGEST_LINE)}"
        room -= len(row) + 1
        if room < 0:
            break
        shown.append(row)
    return shown


def shortened(line: str, most: int) -> str:
    return line if len(line) <= most else f"{line[:most]}[... line cut]"


def count_lines(data: bytes) -> int:
    return data.count(b"\n") + (data[-1:] not in (b"", b"\n"))


def clipped(text: str, most: int) -> str:
    if len(text) <= most:
        return text
    return f"{text[: most // 2]}\n[... cut ...]\n{text[-(most // 2) :]}"
