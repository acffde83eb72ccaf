"""Which tasks and seeds are trained on, and which are held out."""

import json
import logging
import math
import random
from dataclasses import dataclass, field
from typing import Self

from capd.client.records import TaskRow

_HELD_OUT_SHARE = 5  # one row in this many
# Training's seeds lie from here to twice this. Many libraries take no more than 31 or 32 bits.
_SEEDS = 1 << 30
_CALIBRATION = _SEEDS // 2

log = logging.getLogger("capd.training")


@dataclass
class Schedule:
    rows: list[TaskRow]
    held_out: list[TaskRow]
    seed: int
    _order: tuple[int, list[int]] = field(default=(-1, []), init=False, repr=False)

    @classmethod
    def of(cls, rows: list[TaskRow], held_out: list[TaskRow] | None, seed: int) -> Self:
        """The split does not depend on `seed`, so that runs can be compared."""
        distinct = {_key(row): row for row in rows}
        if held_out is None and len(distinct) >= _HELD_OUT_SHARE:
            count = len(distinct) // _HELD_OUT_SHARE
            chosen = set(random.Random(0).sample(sorted(distinct), count))
            held_out = [row for key, row in distinct.items() if key in chosen]
        held_out = held_out or list(distinct.values())
        kept = set(map(_key, held_out))
        rows = [row for row in rows if _key(row) not in kept] or rows
        if shared := set(map(_key, rows)) & kept:
            log.warning(
                "%d of the %d held-out rows are trained on too, with other seeds. That holds "
                "nothing out unless their scenes depend on the seed. Name others with --held-out.",
                len(shared),
                len(held_out),
            )
        return cls(rows, held_out, seed)

    def job(self, number: int) -> tuple[TaskRow, int, int]:
        """The row, its index and the seed of a run's nth group. Each pass is shuffled anew."""
        turn, at = divmod(number, len(self.rows))
        if self._order[0] != turn:
            indices = range(len(self.rows))
            self._order = turn, random.Random(f"{self.seed}/{turn}").sample(indices, len(indices))
        index = self._order[1][at]
        first = random.Random(self.seed).randrange(_SEEDS)
        return self.rows[index], index, _SEEDS + (first + number) % _SEEDS

    def calibration(self, count: int) -> range:
        """Numbers of jobs that training never reaches."""
        first = _CALIBRATION - _CALIBRATION % len(self.rows)
        return range(first, first + count)

    def eval_seeds(self, episodes: int) -> range:
        """All of them lie below training's."""
        return range(math.ceil(episodes / len(self.held_out)))


def _key(row: TaskRow) -> str:
    return json.dumps(vars(row), sort_keys=True)
