"""How many samples are taken, and what is timed."""

import contextlib
import os
import time
from collections.abc import Iterator

QUICK_VARIABLE = "BENCH_QUICK"

_SECONDS = 2.0
_AT_LEAST = 3


def amount(whole: int) -> int:
    """Of work or of samples: a tenth, in a run that only shows that the row works."""
    return max(1, whole // 10) if QUICK_VARIABLE in os.environ else whole


class Sampler:
    """Yields rounds until it has sampled for long enough. Each round has one `timed` block.

    The first tenth of the time, and at least one round, warms up and is left out.
    """

    def __init__(self, seconds: float = _SECONDS) -> None:
        self._seconds = amount(round(1000 * seconds)) / 1000
        self.samples: list[float] = []

    def __iter__(self) -> Iterator[int]:
        number = 0
        for seconds, at_least in ((self._seconds / 10, 1), (self._seconds, amount(_AT_LEAST))):
            self.samples.clear()
            deadline = time.perf_counter() + seconds
            while len(self.samples) < at_least or time.perf_counter() < deadline:
                yield number
                number += 1

    @contextlib.contextmanager
    def timed(self) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.samples.append(time.perf_counter() - started)
