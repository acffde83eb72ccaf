"""Callers' values, checked just enough to fit the wire. The daemon judges what they mean."""

import numbers
from collections.abc import Sequence
from typing import Any

from capd.core.errors import InvalidArgument
from capd.protos import screen_pb2 as pb


def checked_number(what: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not _is_modest(value):
        raise InvalidArgument(f"{what} must be a finite number, not {value!r:.80}.")
    return float(value)


def _is_modest(number: Any) -> bool:
    return bool(abs(number) < 1e12)  # which NaN is not


def checked_whole(what: str, value: Any) -> int:
    if not isinstance(value, numbers.Integral) or not 0 < int(value) < 1 << 31:
        raise InvalidArgument(f"{what} must be a whole number above 0, not {value!r:.80}.")
    return int(value)


def checked_text(what: str, value: object) -> str:
    if not isinstance(value, str):
        raise InvalidArgument(f"{what} must be text, not {value!r:.80}.")
    try:
        value.encode()
    except UnicodeEncodeError:
        raise InvalidArgument(f"{what} holds half of a surrogate pair, which is no text.") from None
    return value


def checked_region(region: Sequence[float] | None) -> pb.ScreenRegion | None:
    if region is None:
        return None
    if not isinstance(region, Sequence) or len(region) != 4:
        raise InvalidArgument(f"A region is (x, y, width, height), not {region!r:.80}.")
    x, y, width, height = (checked_number("A region's side", value) for value in region)
    return pb.ScreenRegion(x=x, y=y, width=width, height=height)
