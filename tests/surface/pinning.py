"""The pins under pins/, and how today's surface differs from them."""

import ast
import re
from pathlib import Path

from tests.surface import command_line, python_names, registered, wire

SURFACES = {
    "python": python_names.lines,
    "command_line": command_line.lines,
    "registered": registered.lines,
    "wire": wire.lines,
}
_CALL = re.compile(r"([^(:]+)\((.*?)\)( -> .*)?")


def pin_of(surface):
    return Path(__file__).with_name("pins") / f"{surface}.txt"


def difference(pinned, found):
    """What was taken from `pinned` and what was added to it, in words. Empty if nothing was."""
    was, now = set(pinned), set(found)
    new = [line for line in found if line not in was]
    broken = [
        line
        for line in pinned
        if line not in now and not any(_extends(other, line) for other in new)
    ]
    sections = [
        ("BREAK. Removed or changed, though users rely on it. Put it back:", "-", broken),
        ("ADDED. Make it private, or promise it with `python -m tests.surface`:", "+", new),
    ]
    return "\n".join(
        "\n".join([title, *(f"  {mark} {line}" for line in lines)])
        for title, mark, lines in sections
        if lines
    )


def _extends(new, old):
    """Whether both are one function's signature, and `new` only has more optional parameters."""
    new, old = _CALL.fullmatch(new), _CALL.fullmatch(old)
    if not (new and old and (new[1], new[3]) == (old[1], old[3])):
        return False
    now, was = _parameters(new[2]), _parameters(old[2])
    return was <= now and all(default is not None for _, _, default in now - was)


def _parameters(text):
    """Each one's name, its position or kind, and its default."""
    given = ast.parse(f"lambda {text}: 0", mode="eval").body.args
    ordered = [*given.posonlyargs, *given.args]
    defaults = [None] * (len(ordered) - len(given.defaults)) + given.defaults + given.kw_defaults
    places = [(index, one in given.posonlyargs) for index, one in enumerate(ordered)]
    places += ["keyword"] * len(given.kwonlyargs)
    rows = zip([*ordered, *given.kwonlyargs], places, defaults, strict=True)
    starred = {"*": given.vararg, "**": given.kwarg}
    return {(one.arg, place, default and ast.unparse(default)) for one, place, default in rows} | {
        (one.arg, stars, "") for stars, one in starred.items() if one
    }
