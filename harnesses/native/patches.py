"""V4A diffs, which place a change by the lines around it. All that they do not name is kept."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from capd.core import errors

_END_OF_FILE = b"*** End of File"
_WRAPPERS = (b"*** Begin Patch", b"*** End Patch", b"\\ No newline")
# Models are careless with white space, so it counts only while a match can be had with it.
_COMPARISONS: tuple[Callable[[bytes], bytes], ...] = (
    lambda line: line.rstrip(b"\r\n"),
    bytes.rstrip,
    bytes.strip,
)


@dataclass
class _Hunk:
    anchors: list[bytes] = field(default_factory=list)
    """Lines, such as a function's first, that it comes after."""
    rows: list[tuple[bytes, bytes]] = field(default_factory=list)
    """Each line's mark, which is a space, "-" or "+", and its text."""
    at_end: bool = False

    @property
    def old(self) -> list[bytes]:
        return [text for mark, text in self.rows if mark != b"+"]


def created(diff: bytes) -> bytes:
    rows = [row for hunk in _hunks(diff) for row in hunk.rows]
    if any(mark != b"+" and text for mark, text in rows):
        raise errors.InvalidArgument('Every line of a new file begins with "+". Nothing changed.')
    return b"".join(text + b"\n" for _, text in rows)


def applied(data: bytes, diff: bytes) -> bytes:
    newline = b"\r\n" if 2 * data.count(b"\r\n") > data.count(b"\n") else b"\n"
    *whole, unended = data.split(b"\n")
    lines = [line + b"\n" for line in whole] + ([unended + newline] if unended else [])
    hunks = _hunks(diff)
    if not any(mark != b" " for hunk in hunks for mark, _ in hunk.rows):
        raise errors.InvalidArgument('The diff has no line with "+" or "-". Nothing changed.')
    forms = [[compare(line) for line in lines] for compare in _COMPARISONS]
    result: list[bytes] = []
    done = 0
    for number, hunk in enumerate(hunks):
        repeated = any(later.old == hunk.old for later in hunks[number + 1 :])
        at = _place(forms, hunk, done, repeated)
        result += lines[done:at]
        for mark, text in hunk.rows:
            if mark != b"-":
                result.append(text + newline if mark == b"+" else lines[at])
            at += mark != b"+"
        done = at
    edited = b"".join(result + lines[done:])
    return edited.removesuffix(newline) if unended else edited


def _hunks(diff: bytes) -> list[_Hunk]:
    hunks = [_Hunk()]
    for line in diff.replace(b"\r\n", b"\n").rstrip(b"\n").split(b"\n") if diff else ():
        if line.startswith(b"@@"):
            if hunks[-1].rows:
                hunks.append(_Hunk())
            hunks[-1].anchors += filter(None, [line[2:].strip()])
        elif line.startswith(_END_OF_FILE):
            hunks[-1].at_end = True
        elif line[:1] in (b"", b" ", b"-", b"+"):
            hunks[-1].rows.append((line[:1] or b" ", line[1:]))
        elif not line.startswith(_WRAPPERS):
            raise errors.InvalidArgument(
                f'A diff\'s lines begin with "@@", "+", "-" or a space, unlike {_shown(line)}.'
            )
    return [hunk for hunk in hunks if hunk.rows]


def _place(forms: list[list[bytes]], hunk: _Hunk, start: int, repeated: bool) -> int:
    """The line at which the hunk's old text begins."""
    anchored, size, old = False, len(forms[0]), hunk.old
    for anchor in hunk.anchors:
        found = next(_matches(forms[-1], [anchor], start), None)
        if found is not None:  # if not, it may be one that an earlier hunk has passed
            start, anchored = found + (not old or old[0].strip() != anchor), True
    if not old:
        return start if anchored else size
    for lines, compare in zip(forms, _COMPARISONS, strict=True):
        matches = _matches(lines, [compare(line) for line in old], start)
        if (first := next(matches, None)) is None:
            continue
        if hunk.at_end:
            return max(matches, default=first)
        if not (anchored or repeated) and (second := next(matches, None)) is not None:
            raise errors.InvalidArgument(
                f"The lines from {_shown(old[0])} occur at line {first + 1} and again at line "
                f"{second + 1}. Nothing changed. Add the lines around them, or an @@ line."
            )
        return first
    raise errors.InvalidArgument(
        f"The lines from {_shown(old[0])} were not found after line {start}. Nothing changed. "
        "Read the file again, and give the changes in its order."
    )


def _matches(lines: list[bytes], wanted: list[bytes], start: int) -> Iterator[int]:
    for at in range(start, len(lines) - len(wanted) + 1):
        if lines[at] == wanted[0] and lines[at : at + len(wanted)] == wanted:
            yield at


def _shown(line: bytes) -> str:
    return repr(line[:200].decode(errors="replace"))
