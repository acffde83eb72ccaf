"""What capd must reach. A target is a ratio within one run, wherever a peer does the same work."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass

from benchmarks.results import AS_SHIPPED, Results, Series

BARE_PHYSICS = "bare physics"
SINGLE_STEPS = "single steps"
LOCAL = "local"
ONE_SESSION = "one session"
EMPTY = "an empty session"


@dataclass(frozen=True)
class Target:
    text: str
    met: Callable[[Results, str], bool]
    """Judges the row with that key. Raises `KeyError` if the run lacks a figure that it needs."""


def ours(results: Results, row: str) -> float:
    return statistics.median(results[row]["capd"][AS_SHIPPED])


def best(series: Series, *, higher_is_better: bool = False) -> float:
    """A peer's median at its best setting."""
    return (max if higher_is_better else min)(map(statistics.median, series.values()))


def at_most(share: float, peer: str) -> Target:
    return Target(
        f"at most {ratio_text(share)} {peer}",
        lambda results, row: ours(results, row) <= share * best(results[row][peer]),
    )


def at_least(times: float, peer: str) -> Target:
    return Target(
        f"at least {ratio_text(times)} {peer}",
        lambda results, row: (
            ours(results, row) >= times * best(results[row][peer], higher_is_better=True)
        ),
    )


def at_most_of_fastest(share: float) -> Target:
    def met(results: Results, row: str) -> bool:
        peers = [best(series) for name, series in results[row].items() if name != "capd"]
        if not peers:
            raise KeyError(row)
        return ours(results, row) <= share * min(peers)

    return Target(f"at most {ratio_text(share)} the fastest peer", met)


def at_least_own(times: float, setting: str) -> Target:
    return Target(
        f"at least {ratio_text(times)} {setting}",
        lambda results, row: (
            ours(results, row) >= times * statistics.median(results[row]["capd"][setting])
        ),
    )


def at_most_own(times: float, setting: str) -> Target:
    return Target(
        f"at most {ratio_text(times)} {setting}",
        lambda results, row: (
            ours(results, row) <= times * statistics.median(results[row]["capd"][setting])
        ),
    )


def at_most_mib(limit: float) -> Target:
    return Target(f"at most {limit} MiB", lambda results, row: ours(results, row) <= limit * 2**20)


def within_ms(limit: float, share: float = 1.0) -> Target:
    def met(results: Results, row: str) -> bool:
        samples = results[row]["capd"][AS_SHIPPED]
        return sum(sample <= limit / 1000 for sample in samples) >= share * len(samples)

    return Target(f"{'all' if share == 1 else format(share, '.0%')} within {limit} ms", met)


def at_most_plus_physics(share: float, peer: str, peer_row: str) -> Target:
    def met(results: Results, row: str) -> bool:
        physics = statistics.median(results[row]["capd"][BARE_PHYSICS])
        return ours(results, row) <= share * best(results[peer_row][peer]) + physics

    return Target(f"at most {ratio_text(share)} {peer}'s echo, plus the physics", met)


def ratio_text(ratio: float) -> str:
    if ratio < 0.5:
        return f"1/{round(1 / ratio, 1 if ratio > 0.1 else None):g} of"
    return f"{round(ratio, 2 if ratio < 10 else None):g} times"
