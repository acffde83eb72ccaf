"""Whether two things that were seen at different times are the same, but for the time."""

import math
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

_DAY = 86_400
_MONTH = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
_TIME = re.compile(
    r"(?<![\d.])(?:"
    r"(?P<clock>\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?)"
    r"|(?P<stamp>20\d\d-?\d\d-?\d\d[T_-]?\d\d-?\d\d-?\d\d(?:[._]?\d{3,6})?)"
    r"|(?P<epoch>[12]\d{9}(?:\d{3}){0,3}(?:\.\d+)?)"
    r"|(?P<lasted>(?:(?<=in )|(?<=took )|(?<=\dm))\d+\.\d+(?= ?(?:m?s|seconds)\b))"
    rf"|(?P<date>20\d\d-\d\d-\d\d|\d\d?[ /]{_MONTH}[ /]20\d\d|{_MONTH} +\d\d?"
    r"|\b(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)\b)"
    r")(?!\d)"
)
_ROUNDING = 1e-6  # another processor may round differently
_SHADES = 24
_CHANGED_SHARE = 0.005  # more than a caret or a clock
_SHOWN = 60


@dataclass(frozen=True)
class Likeness:
    """Times that two texts show may differ by as much as lay between their making."""

    first: float
    last: float
    """When the earlier began to be made and the later was finished, in seconds since 1970."""
    epochs: bool = True
    """Whether a bare number may be a time."""

    def texts(self, one: str, other: str) -> str | None:
        """How they differ, or None."""
        if one == other:
            return None
        ours, theirs = one.splitlines(keepends=True), other.splitlines(keepends=True)
        for number, (a, b) in enumerate(zip([*ours, ""], [*theirs, ""], strict=False), 1):
            if a != b and not self._same_line(a, b):
                where = f"line {number}: " if max(len(ours), len(theirs)) > 1 else ""
                return where + _contrast(a, b)
        return None

    def values(self, one: Any, other: Any, place: str = "") -> str | None:
        """Where and how two values differ: JSON values, bytes or arrays."""
        one, other = (v.tolist() if hasattr(v, "tolist") else v for v in (one, other))
        if isinstance(one, Mapping) and isinstance(other, Mapping):
            parts = [
                (f"{place}.{key}" if place else str(key), one.get(key), other.get(key))
                for key in {**one, **other}
            ]
        elif isinstance(one, list | tuple) and isinstance(other, list | tuple):
            if len(one) != len(other):
                return f"{place}: {len(one)} items, then {len(other)}".removeprefix(": ")
            parts = [
                (f"{place}[{i}]", *pair) for i, pair in enumerate(zip(one, other, strict=True))
            ]
        else:
            how = self._leaves(one, other)
            return how and f"{place}: {how}".removeprefix(": ")
        found = (self.values(a, b, where) for where, a, b in parts)
        return next(filter(None, found), None)

    def _leaves(self, one: Any, other: Any) -> str | None:
        if isinstance(one, float) and isinstance(other, float):
            close = abs(one - other) <= _ROUNDING * (1 + min(abs(one), 1000))
            if close or (math.isnan(one) and math.isnan(other)):
                return None
        if isinstance(one, bytes) or isinstance(other, bytes):
            one, other = (_as_text(value) for value in (one, other))
        if isinstance(one, str) and isinstance(other, str):
            return self.texts(one, other)
        if one == other or self._same_line(str(one), str(other)):
            return None
        return f"{one!r:.{_SHOWN}}, then {other!r:.{_SHOWN}}"

    def _same_line(self, one: str, other: str) -> bool:
        if _TIME.sub("\0", one) != _TIME.sub("\0", other):
            return False
        pairs = zip(_TIME.finditer(one), _TIME.finditer(other), strict=False)
        return all(a[0] == b[0] or self._same_time(a, b) for a, b in pairs)

    def _same_time(self, one: re.Match[str], other: re.Match[str]) -> bool:
        kind, gap = one.lastgroup, self.last - self.first + 2
        if kind != other.lastgroup:
            return False
        if kind == "date":
            zones = time.gmtime, time.localtime
            return any(zone(self.first)[:3] != zone(self.last)[:3] for zone in zones)
        if kind == "epoch":
            apart = abs(float(one[0]) - float(other[0])) / 10 ** (len(one[0].split(".")[0]) - 10)
            return self.epochs and apart <= gap
        if kind == "lasted":
            return True
        apart = abs(_of_day(one) - _of_day(other))
        return min(apart, _DAY - apart) <= gap + (60 if one[0].count(":") == 1 else 0)


def pixels(one: bytes, other: bytes) -> str | None:
    """How two pictures differ, as bytes of their colours, if by more than a detail."""
    if len(one) != len(other):
        return "its size differs"
    if one == other:
        return None
    stride = len(one) // 200_000 // 3 * 3 + 1  # a sample, which takes each colour in turn
    ours, theirs = one[::stride], other[::stride]
    share = sum(abs(a - b) > _SHADES for a, b in zip(ours, theirs, strict=True)) / len(ours)
    return f"{share:.1%} of it differs" if share > _CHANGED_SHARE else None


def _as_text(value: Any) -> Any:
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else value


def _of_day(found: re.Match[str]) -> float:
    fields = re.findall(r"\d\d", re.sub(r"\D", "", found[0])[8:14]) if found["stamp"] else None
    fields = fields or re.split("[:.,]", found[0])
    return float(sum(int(n) * unit for n, unit in zip(fields, (3600, 60, 1), strict=False)))


def _contrast(one: str, other: str) -> str:
    pairs = enumerate(zip(one, other, strict=False))
    parting = next((at for at, (a, b) in pairs if a != b), min(len(one), len(other)))
    start = max(parting - _SHOWN // 2, 0)

    def shown(line: str) -> str:
        part = line[start : start + _SHOWN]
        cut = "..." * (start > 0) + part + "..." * (len(line) > start + _SHOWN)
        return repr(cut.removesuffix("\n") if one.rstrip() != other.rstrip() else cut)

    return f"{shown(one) if one else 'nothing'}, then {shown(other) if other else 'nothing'}"
