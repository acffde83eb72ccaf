"""The actions that a policy has planned, by the step at which each is due."""

from collections import deque
from typing import Any

import numpy as np
from numpy.typing import NDArray


class Timeline:
    """The newest chunk decides a step, unless `ensemble` is set.

    Then a step's action is the mean of every chunk that covers it, and the i-th oldest of them
    weighs exp(-ensemble * i), as in ACT.
    """

    def __init__(self, ensemble: float | None) -> None:
        self._ensemble = ensemble
        self._chunks: deque[tuple[int, NDArray[Any]]] = deque()

    def add(self, first_step: int, chunk: NDArray[Any]) -> None:
        kept = () if self._ensemble is None else self._chunks
        self._chunks = deque(each for each in kept if each[0] + len(each[1]) > first_step)
        self._chunks.append((first_step, chunk))

    def actions(self, start: int, stop: int) -> NDArray[Any]:
        """For steps that the newest chunk covers."""
        if self._ensemble is None:
            first, chunk = self._chunks[-1]
            return chunk[start - first : stop - first]
        return np.array([self._mean(step, self._ensemble) for step in range(start, stop)])

    def _mean(self, step: int, decay: float) -> NDArray[Any]:
        votes = [chunk[step - first] for first, chunk in self._chunks if step - first < len(chunk)]
        exponents = -decay * np.arange(len(votes))
        mean: NDArray[Any] = np.average(votes, axis=0, weights=np.exp(exponents - exponents.max()))
        return mean
