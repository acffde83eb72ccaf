"""What a measurement gives."""

from typing import TypeAlias

Series: TypeAlias = dict[str, list[float]]
"""One product's samples for one row, in seconds, bytes or events a second, by setting."""

Results: TypeAlias = dict[str, dict[str, Series]]
"""By row, then by product. An empty series is a measurement that failed."""

AS_SHIPPED = ""
"""The setting that needs no label. It is the one on which capd is judged."""

# The settings that a target or the summary names.
AFTER_USE = "after one command"
BARE_PHYSICS = "bare physics"
EMPTY = "an empty session"
LOCAL = "a local daemon"
ONE_SESSION = "one session"
SINGLE_STEPS = "single steps"
TCP_ALONE = "TCP alone"
TENTH = "at a tenth"
WHOLE_CLIENT = "with its client"

CAPD, FLOOR = "capd", "floor"
"""The two products that are not peers."""


class Failure(Exception):
    """The run cannot give a figure that can be trusted."""


def check(holds: object, otherwise: str) -> None:
    if not holds:
        raise Failure(otherwise)
