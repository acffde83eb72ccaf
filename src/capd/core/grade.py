"""What a grader returns."""

import math
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from typing import Any

from capd.core.errors import InvalidArgument


@dataclass(frozen=True)
class Part:
    """One named share of a grade."""

    name: str
    score: float
    _: KW_ONLY
    weight: float = 1.0
    reason: str = ""

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name:
            raise InvalidArgument(f"A grade's part needs a name, not {self.name!r}.")
        object.__setattr__(self, "score", _finite(f"The score of {self.name!r}", self.score))
        object.__setattr__(self, "weight", _finite(f"The weight of {self.name!r}", self.weight))
        object.__setattr__(self, "reason", str(self.reason))
        if self.weight < 0:
            raise InvalidArgument(f"The weight of {self.name!r} must not be negative.")


@dataclass(frozen=True, init=False)
class Grade:
    """A reward and how it came about. With no `reward`, it is the parts' weighted mean."""

    reward: float
    parts: tuple[Part, ...]
    reason: str

    def __init__(
        self, reward: float | None = None, *, parts: Iterable[Part] = (), reason: str = ""
    ) -> None:
        parts = tuple(parts)
        if not all(isinstance(part, Part) for part in parts):
            raise InvalidArgument("A grade's parts are a list of capd.Part(name, score, weight=).")
        if len({part.name for part in parts}) < len(parts):
            raise InvalidArgument("Two parts of a grade have the same name.")
        if reward is None:
            total = math.fsum(part.weight for part in parts)
            if not total:
                raise InvalidArgument("A grade needs a reward, or a part with a weight above 0.")
            reward = math.fsum(part.score * part.weight for part in parts) / total
        object.__setattr__(self, "reward", _finite("A reward", reward))
        object.__setattr__(self, "parts", parts)
        object.__setattr__(self, "reason", str(reason))


def _finite(what: str, value: Any) -> float:
    try:
        number = math.nan if isinstance(value, str | bytes) else float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not math.isfinite(number):
        raise InvalidArgument(f"{what} must be a finite number, not {value!r:.80}.")
    return number
