"""What a measurement gives."""

from typing import TypeAlias

Series: TypeAlias = dict[str, list[float]]
"""One product's samples for one row, in seconds, bytes or events a second, by setting."""

AS_SHIPPED = ""
"""The setting that needs no label."""

Results: TypeAlias = dict[str, dict[str, Series]]
"""By row, then by product."""


class Failure(Exception):
    """The run cannot give a figure that can be trusted."""


def check(holds: object, otherwise: str) -> None:
    if not holds:
        raise Failure(otherwise)
