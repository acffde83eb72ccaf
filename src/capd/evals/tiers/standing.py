"""What a ladder's runs say of each task."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

import msgspec

from capd.core import errors
from capd.evals.results import Run
from capd.evals.scores import ROUNDING, Z_95, Score, advantages, mean_of, spread_of

FORMAT = 1
FLOORS = ("null", "random")
BASELINES = (*FLOORS, "reference")


def pass_at_k(attempts: int, passes: int, k: int) -> float:
    """The chance that some of `k` attempts passes, estimated without bias from `attempts`."""
    if not (0 <= passes <= attempts and 1 <= k <= attempts):
        raise errors.InvalidArgument(
            f"pass@{k} cannot be estimated from {passes} passes in {attempts} attempts."
        )
    return 1 - math.comb(attempts - passes, k) / math.comb(attempts, k)


@dataclass(frozen=True)
class Tier:
    """One agent on one task."""

    score: Score
    pass_at: dict[int, float]
    """By k, as a mean over the groups that have k graded attempts or more."""
    spread: float | None
    """The standard deviation of a group's rewards, as a mean over the groups."""
    groups: int
    """Those with two graded attempts or more."""
    varied: int
    """Those whose rewards differ, and so give advantages."""
    above_floor: bool | None
    """Whether it beats null and random by more than chance. None for those two."""


@dataclass(frozen=True)
class Standing:
    """One task."""

    tiers: dict[str, Tier]
    skipped: dict[str, str]
    """Why a tier did not play it."""
    separates: bool | None
    """Whether the reference or, with none, some model is above the floor. None with neither."""
    signal: bool | None
    """Whether training on it would have anything to go by. None if these runs cannot say."""
    verdict: str


@dataclass(frozen=True)
class Ladder:
    folder: Path
    environment: str
    runs: dict[str, Run]
    """An ordinary run for each tier that played."""
    tasks: dict[str, Standing]

    @property
    def complete(self) -> bool:
        """Whether every episode has been played and graded."""
        return all(run.complete for run in self.runs.values())

    @property
    def without_signal(self) -> list[str]:
        return [name for name, standing in self.tasks.items() if standing.signal is False]

    def _report(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "folder": str(self.folder),
            "environment": self.environment,
            "complete": self.complete,
            "runs": {tier: run.folder.name for tier, run in self.runs.items()},
            "tasks": msgspec.to_builtins(self.tasks, str_keys=True),
            "without_signal": self.without_signal,
        }


def standings(
    tasks: Sequence[str],
    runs: Mapping[str, Run],
    skipped: Mapping[str, Mapping[str, str]],
    full_marks: float,
) -> dict[str, Standing]:
    """`skipped` holds reasons by tier and then by task."""
    groups: dict[str, dict[str, list[list[float]]]] = {task: defaultdict(list) for task in tasks}
    for tier, run in runs.items():
        for group in run.groups.values():
            rewards = [episode.reward for episode in group if episode.reward is not None]
            groups[group[0].task][tier] += [rewards] if rewards else []
    found = {}
    for task, played in groups.items():
        rewards_of = {tier: [r for one in its for r in one] for tier, its in played.items()}
        floors = [rewards_of[tier] for tier in FLOORS if rewards_of.get(tier)]
        tiers = {}
        for tier, its in played.items():
            compared = bool(tier not in FLOORS and floors and its)
            above = all(_beats(rewards_of[tier], one) for one in floors) if compared else None
            tiers[tier] = _tier(runs[tier].summary[task], its, full_marks, above)
        left_out = {tier: why[task] for tier, why in skipped.items() if task in why}
        separates, on_tiers = _separation(tiers)
        signal, on_signal = _signal(tiers, rewards_of, full_marks)
        found[task] = Standing(tiers, left_out, separates, signal, f"{on_tiers} {on_signal}")
    return found


def _tier(score: Score, groups: list[list[float]], full: float, above: bool | None) -> Tier:
    counts = [(len(group), sum(r >= full - ROUNDING for r in group)) for group in groups]
    most = max((attempts for attempts, _ in counts), default=0)
    ks = sorted({*(2**power for power in range(most.bit_length())), most} - {0})
    pass_at = {k: fmean(pass_at_k(n, c, k) for n, c in counts if n >= k) for k in ks}
    plural = [group for group in groups if len(group) > 1]
    spread = fmean(spread_of(group, mean_of(group)) for group in plural) if plural else None
    varied = sum(any(advantages(group)) for group in plural)
    return Tier(score, pass_at, spread, len(plural), varied, above)


def _beats(ours: list[float], theirs: list[float]) -> bool:
    """Whether the means lie more than 1.96 standard errors apart."""
    noise = math.hypot(
        *(spread_of(one, mean_of(one)) / math.sqrt(max(len(one) - 1, 1)) for one in (ours, theirs))
    )
    return mean_of(ours) - mean_of(theirs) > Z_95 * noise + ROUNDING


def _separation(tiers: Mapping[str, Tier]) -> tuple[bool | None, str]:
    judged = {name: t.above_floor for name, t in tiers.items() if t.above_floor is not None}
    if not judged:
        return None, "No reference or model was graded, so nothing stands above the floor."
    if judged.get("reference", any(judged.values())):
        level = [name for name, above in judged.items() if not above]
        return True, "The tiers separate" + f", but for {', '.join(level)}" * bool(level) + "."
    who = "the reference does not beat" if "reference" in judged else "no model beats"
    floor = " and ".join(name for name in FLOORS if name in tiers)
    return False, f"The tiers do not separate: {who} {floor}."


def _signal(
    tiers: Mapping[str, Tier], rewards: Mapping[str, list[float]], full: float
) -> tuple[bool | None, str]:
    """A group whose rewards are all the same has no advantages, and teaches nothing."""
    models = [name for name in tiers if name not in BASELINES and tiers[name].groups]
    learners = models or [name for name in tiers if name == "random"]
    if varied := [name for name in learners if tiers[name].varied]:
        counts = (f"{tiers[n].varied} of {tiers[n].groups} groups of {n}" for n in varied)
        return True, f"Rewards vary in {', '.join(counts)}."
    if models:
        seen = [reward for name in models for reward in rewards[name]]
        why = "each group's attempts score the same"
        if min(seen) >= full - ROUNDING:
            why = "every model's attempt passes"
        elif not any(advantages(seen)):
            why = f"every model's attempt scores {seen[0]:g}"
        return False, f"No training signal: {why}."
    seen = [reward for its in rewards.values() for reward in its]
    if rewards.get("reference") and len(rewards) > 1 and not any(advantages(seen)):
        return False, f"No training signal: every tier scores {seen[0]:g}."
    return None, "The training signal takes a model with two attempts or more to tell."
