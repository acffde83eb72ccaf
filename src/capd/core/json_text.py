"""JSON as it travels in the wire's `_json` fields, and as people write it."""

import json
from typing import Any

from capd.core.errors import InvalidArgument


def dumps(value: object, what: str, *, allow_nan: bool = False) -> str:
    try:
        return json.dumps(value, allow_nan=allow_nan)
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidArgument(f"{what} cannot be written as JSON: {error}.") from None


def loads(text: str, what: str) -> Any:
    try:
        return json.loads(text, parse_constant=_refuse)
    except (ValueError, RecursionError) as error:
        raise InvalidArgument(f"{what} must be valid JSON: {error}.") from None


def loads_object(text: str, what: str) -> dict[str, Any]:
    """Blank text is the empty object."""
    value = loads(text, what) if text.strip() else {}
    if not isinstance(value, dict):
        raise InvalidArgument(f"{what} must be a JSON object, not {text:.80}.")
    return value


def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """An `object_pairs_hook` for files that people write, where the last key must not just win."""
    found = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"the key {key!r:.80} is given twice")
        found[key] = value
    return found


def encodable(text: str) -> str:
    """Text that a proto string can hold: lone surrogates become question marks."""
    return text.encode(errors="replace").decode()


def _refuse(constant: str) -> None:
    raise ValueError(f"{constant} is not a JSON number")
