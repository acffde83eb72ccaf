"""Text for a terminal, a pipe or a log."""

import os
import sys
from collections.abc import Callable, Sequence
from typing import TextIO


def printable(text: str) -> str:
    """One line, with nothing of an agent's that a terminal would act on."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in " ".join(text.split()))


def number(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:.3f}" if value == 0 or 0.0005 <= abs(value) < 1e9 else f"{value:.2e}"


def interval(ends: Sequence[float] | None) -> str:
    return " to ".join(map(number, ends)) if ends else "-"


def columns(
    rows: Sequence[Sequence[str]], gap: str = "  ", align: Callable[[str, int], str] = str.rjust
) -> list[str]:
    """A line for each row. The first column is set to the left, and the others by `align`."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        gap.join([name.ljust(widths[0]), *map(align, cells, widths[1:])]).rstrip()
        for name, *cells in rows
    ]


def show(text: str, stdout: TextIO) -> None:
    """Prints a result, whatever the terminal's encoding lacks."""
    encoded = text.encode(stdout.encoding, "backslashreplace")
    print(encoded.decode(stdout.encoding), file=stdout, flush=True)


def reserve_stdout() -> TextIO:
    """From here on, what an agent or its children print goes to stderr, even at exit."""
    sys.stdout.flush()
    reserved = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    return reserved
