"""What capd must reach. A target is a ratio within one run, wherever there is a thing to match."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import median
from typing import NamedTuple

from benchmarks.results import BARE_PHYSICS, CAPD, FLOOR, Results
from benchmarks.units import MIB, MS, Unit, ratio_text


class Verdict(NamedTuple):
    reached: str
    met: bool


@dataclass(frozen=True)
class Target:
    text: str
    judge: Callable[[Sequence[float], Results, str], Verdict | None]
    """Judges capd's samples in the row with that key. None if the run lacks what they face."""


@dataclass(frozen=True)
class Reference:
    """What capd is compared with."""

    name: str
    medians: Callable[[Results, str], list[float]]
    """One for each of its settings in the row with that key. The best counts."""


def peer(product: str, name: str = "") -> Reference:
    return Reference(
        name or product,
        lambda results, row: [median(s) for s in results.get(row, {}).get(product, {}).values()],
    )


def own(setting: str, name: str = "") -> Reference:
    return Reference(name or setting, lambda results, row: [median(results[row][CAPD][setting])])


def _every_peer(results: Results, row: str) -> list[float]:
    """If one of them failed, the best is unknown."""
    peers = [series for name, series in results[row].items() if name not in (CAPD, FLOOR)]
    return [median(s) for series in peers for s in series.values()] if all(peers) else []


BEST_PEER = Reference("the best peer", _every_peer)


def at_most(share: float, reference: Reference) -> Target:
    bound = "no more than" if share == 1 else f"at most {ratio_text(share)}"
    return _by_ratio(bound, reference, min, lambda ratio: ratio <= share)


def at_least(times: float, reference: Reference) -> Target:
    return _by_ratio(f"at least {ratio_text(times)}", reference, max, lambda ratio: ratio >= times)


def _by_ratio(
    bound: str,
    reference: Reference,
    best: Callable[[list[float]], float],
    holds: Callable[[float], bool],
) -> Target:
    def judge(samples: Sequence[float], results: Results, row: str) -> Verdict | None:
        if not (theirs := reference.medians(results, row)):
            return None
        ratio = median(samples) / best(theirs)
        return Verdict(ratio_text(ratio).removesuffix(" of"), holds(ratio))

    return Target(f"{bound} {reference.name}", judge)


def at_most_above(mib: float, reference: Reference) -> Target:
    def judge(samples: Sequence[float], results: Results, row: str) -> Verdict:
        more = median(samples) - min(reference.medians(results, row))
        return Verdict(f"{MIB.text(more)} more", more <= mib * MIB.size)

    return Target(f"at most {mib} MiB more than {reference.name}", judge)


def within(limit: float, unit: Unit = MS, *, share: float = 1.0) -> Target:
    """That share of the samples is no larger."""

    def judge(samples: Sequence[float], results: Results, row: str) -> Verdict:
        largest = sorted(samples)[math.ceil(share * len(samples)) - 1]
        return Verdict(unit.text(largest), largest <= limit * unit.size)

    return Target(f"{'' if share == 1 else f'{share:.0%} '}within {limit:,} {unit.symbol}", judge)


def at_most_plus_physics(share: float, echo: Reference, echo_row: str) -> Target:
    def judge(samples: Sequence[float], results: Results, row: str) -> Verdict | None:
        physics = median(results[row][CAPD][BARE_PHYSICS])
        return alone.judge([sample - physics for sample in samples], results, echo_row)

    alone = at_most(share, echo)
    return Target(f"{alone.text}, plus the physics", judge)
