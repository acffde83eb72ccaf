"""What a grader returns."""

import math
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

from capd.core.errors import FileError, InvalidArgument, PageError, Restarting, Wrecked

_AGENTS_DOING = (FileError, PageError, Restarting, Wrecked)


@dataclass(frozen=True)
class Part:
    """One named share of a grade."""

    name: str
    score: float
    _: KW_ONLY
    weight: float = 1.0
    reason: str = ""
    precondition: bool = False
    """If it scores 0 or less, the reward is 0."""

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name:
            raise InvalidArgument(f"A grade's part needs a name, not {self.name!r}.")
        object.__setattr__(self, "score", _finite(f"The score of {self.name!r}", self.score))
        object.__setattr__(self, "weight", _finite(f"The weight of {self.name!r}", self.weight))
        object.__setattr__(self, "reason", str(self.reason))
        object.__setattr__(self, "precondition", bool(self.precondition))
        if self.weight < 0:
            raise InvalidArgument(f"The weight of {self.name!r} must not be negative.")


@dataclass(frozen=True, init=False)
class Grade:
    """A reward and how it came about. With no `reward`, it is the parts' weighted mean."""

    reward: float
    parts: tuple[Part, ...]
    reason: str
    graded_by: Literal["task", "operator"]
    """The latter if a person's verdict went into it. The daemon sets it."""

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
        reward = _finite("A reward", reward)
        gated = any(part.precondition and part.score <= 0 for part in parts)
        object.__setattr__(self, "reward", 0.0 if gated else reward)
        object.__setattr__(self, "parts", parts)
        object.__setattr__(self, "reason", str(reason))
        object.__setattr__(self, "graded_by", "task")

    def _by_operator(self) -> "Grade":
        object.__setattr__(self, "graded_by", "operator")
        return self


def agents_doing(error: BaseException) -> BaseException | None:
    """The cause, if a grader failed only on what the agent controls, such as its files and screens.

    Their state must be no way to dodge a zero.
    """
    if isinstance(error, ExceptionGroup):
        causes = [agents_doing(inner) for inner in error.exceptions]
        return None if None in causes else causes[0]
    return error if isinstance(error, _AGENTS_DOING) else None


def _finite(what: str, value: Any) -> float:
    try:
        number = math.nan if isinstance(value, str | bytes) else float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not math.isfinite(number):
        raise InvalidArgument(f"{what} must be a finite number, not {value!r:.80}.")
    return number
