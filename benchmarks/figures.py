"""One row's samples, reduced to what the tables and the chart show."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from benchmarks.results import AS_SHIPPED, CAPD, FLOOR, Results
from benchmarks.rows import Row

SAMPLES_FOR_P99 = 100


@dataclass(frozen=True)
class Figure:
    row: Row
    product: str
    setting: str
    samples: Sequence[float]

    @property
    def label(self) -> str:
        setting = self.setting or (self.row.floor if self.product == FLOOR else "")
        return f"{self.product}, {setting}" if setting else self.product

    @property
    def median(self) -> float:
        return statistics.median(self.samples)

    @property
    def text(self) -> str:
        return self.row.unit.text(self.median)

    @property
    def tail(self) -> float:
        """The 99th percentile at the bad end or, of too few samples for that, the worst."""
        worst_last = sorted(self.samples, reverse=self.row.unit.higher_is_better)
        return worst_last[-1 - len(worst_last) // SAMPLES_FOR_P99]


def figures(row: Row, results: Results) -> list[Figure]:
    return [
        Figure(row, product, setting, samples)
        for product, series in results.get(row.key, {}).items()
        for setting, samples in series.items()
    ]


def ours(row: Row, results: Results) -> list[Figure]:
    """The one that is judged, then the one that stands beside it."""
    shown = (AS_SHIPPED, row.also)
    return [f for f in figures(row, results) if f.product == CAPD and f.setting in shown]


def peers(row: Row, results: Results) -> list[Figure]:
    """Each at its best setting, and the best first."""
    best: dict[str, Figure] = {}
    for figure in sorted(
        figures(row, results), key=lambda f: f.median, reverse=row.unit.higher_is_better
    ):
        if figure.product not in (CAPD, FLOOR):
            best.setdefault(figure.product, figure)
    return list(best.values())


def floor(row: Row, results: Results) -> list[Figure]:
    """One, or none."""
    return [f for f in figures(row, results) if (f.product, f.setting) == (FLOOR, AS_SHIPPED)]
