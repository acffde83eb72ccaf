"""One line that stands for a traceback through a user's code."""

import sysconfig
import traceback
from pathlib import Path


def describe(error: BaseException) -> str:
    """Such as "KeyError: 'n' (env.py, line 12)": the innermost place that the user wrote."""
    while isinstance(error, BaseExceptionGroup):  # its own text names no cause
        error = error.exceptions[0]
    if isinstance(error, SyntaxError) and error.filename:
        return f"{type(error).__name__}: {error.msg} ({error.filename}, line {error.lineno})"
    libraries = (
        "<",
        str(Path(__file__).parents[1]),
        *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")),
    )
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [frame for frame in frames if not frame.filename.startswith(libraries)]
    place = f" ({theirs[-1].filename}, line {theirs[-1].lineno})" if theirs else ""
    text = f"{type(error).__name__}: {error}" if str(error) else type(error).__name__
    return text[:4000] + place
