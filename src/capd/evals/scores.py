"""What rewards add up to: advantages within a group, and a mean with its interval."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean

from capd.core.grade import Grade

Z_95 = 1.959964
ROUNDING = 1e-9  # two rewards this close are the same
# Student's t at 97.5%, by degrees of freedom. Between two entries, the wider one serves.
_T = {
    1: 12.707, 2: 4.303, 3: 3.183, 4: 2.777, 5: 2.571, 6: 2.447, 7: 2.365, 8: 2.307, 9: 2.263,
    10: 2.229, 12: 2.179, 15: 2.132, 20: 2.086, 30: 2.043, 60: 2.001, 120: 1.980, 1000: 1.963,
}  # fmt: skip


@dataclass(frozen=True)
class Score:
    """How a set of episodes went."""

    episodes: int
    """Graded or not."""
    errors: int
    mean: float | None
    """Of the graded episodes. None if there is none."""
    interval: tuple[float, float] | None
    """The mean's 95% confidence interval. None if the rewards give no ground for one."""
    mean_with_errors: float | None
    """The mean with each error as a zero. None if there is no error."""


def advantages(rewards: Iterable[float | None], scale: bool = True) -> list[float | None]:
    """Each reward less the group's mean and, with `scale`, over its standard deviation.

    A `None`, which stands for an error, takes no part and stays `None`. Rewards that differ
    only by rounding give zeros.
    """
    checked = [None if reward is None else Grade(reward).reward for reward in rewards]
    known = [reward for reward in checked if reward is not None]
    if not known or max(known) - min(known) <= ROUNDING * max(1, *map(abs, known)):
        return [None if reward is None else 0.0 for reward in checked]
    mean = mean_of(known)
    spread = spread_of(known, mean) if scale else 1
    return [None if reward is None else (reward - mean) / spread for reward in checked]


def score(groups: Iterable[Sequence[float | None]]) -> Score:
    """`groups` holds each group's rewards, with `None` for an error."""
    groups = list(groups)
    graded = [kept for group in groups if (kept := [r for r in group if r is not None])]
    rewards = [reward for group in graded for reward in group]
    episodes = sum(map(len, groups))
    errors = episodes - len(rewards)
    if not rewards:
        return Score(episodes, errors, None, None, 0.0 if errors else None)
    mean = mean_of(rewards)
    with_errors = mean * (len(rewards) / episodes) if errors else None
    return Score(episodes, errors, mean, _interval(graded, mean), with_errors)


def _interval(groups: list[list[float]], mean: float) -> tuple[float, float] | None:
    """A group's attempts share a scene, so the group's mean is one observation."""
    sizes = [len(group) for group in groups]
    count = sum(sizes) ** 2 / sum(size * size for size in sizes)  # fewer if errors leave it uneven
    spread = spread_of([value for group in groups for value in [mean_of(group)] * len(group)], mean)
    if all(0 <= reward <= 1 for group in groups for reward in group):
        # Agresti and Coull: add about two zeros and two ones, so that 3 of 3 is not certainty.
        total = count + Z_95**2
        centre = (count * mean + Z_95**2 / 2) / total
        squares = (count * (spread**2 + mean**2) + Z_95**2 / 2) / total
        half = Z_95 * math.sqrt((squares - centre**2) / total)
        return max(0.0, min(mean, centre - half)), min(1.0, max(mean, centre + half))
    if len(groups) < 2 or spread <= ROUNDING * abs(mean):
        return None
    half = _T[max(df for df in _T if df < len(groups))] * spread / math.sqrt(count - 1)
    return (mean - half, mean + half) if math.isfinite(abs(mean) + half) else None


def mean_of(values: Sequence[float]) -> float:
    try:
        return fmean(values)
    except OverflowError:
        return sum(value / len(values) for value in values)


def spread_of(values: Sequence[float], mean: float) -> float:
    """The population's standard deviation."""
    unit = max(abs(value - mean) for value in values) or 1  # so that no square overflows
    return unit * math.sqrt(fmean(((value - mean) / unit) ** 2 for value in values))
