"""The way back to a state of a backend that cannot save one: the same resets and actions again."""

import copy
import hashlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from capd.capabilities.robot.backend import Backend
from capd.core import errors

_MOST_EVENTS = 100_000


class History:
    """From the last reset that had a seed."""

    def __init__(self) -> None:
        self._events: list[tuple[Any, ...]] | None = []

    def note_reset(self, seed: int | None, options: Mapping[str, Any]) -> None:
        if seed is not None:
            self._events = []
        self._note(seed, options)

    def note_step(self, action: Any) -> None:
        self._note(action)

    def require_whole(self) -> None:
        if self._events is None:
            raise errors.LimitExceeded(
                f"This robot is saved as its actions, and has taken over {_MOST_EVENTS:,} since a "
                "reset with a seed. Give its backend save() and load()."
            )

    def replay(self, backend: Backend, expected: str) -> None:
        for event in self._events or ():
            if len(event) == 1:
                backend.step(copy.deepcopy(event[0]))
            else:
                backend.reset(event[0], copy.deepcopy(event[1]))
        if fingerprint(backend) != expected:
            raise errors.Unsupported(
                "The robot cannot be restored: the same seed and actions led it to another state. "
                "Make it deterministic, or give its backend save() and load()."
            )

    def _note(self, *event: Any) -> None:
        if self._events is not None and len(self._events) < _MOST_EVENTS:
            self._events.append(event)
        else:
            self._events = None


def fingerprint(backend: Backend) -> str:
    def flat(value: Any) -> Any:
        if isinstance(value, Mapping):
            return [(key, flat(member)) for key, member in value.items()]
        if isinstance(value, list | tuple):
            return [flat(member) for member in value]
        return hashlib.sha256(value.tobytes()).digest() if isinstance(value, np.ndarray) else value

    return hashlib.sha256(repr(flat(backend.observe())).encode()).hexdigest()
