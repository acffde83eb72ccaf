"""What a batch of groups says about a run."""

import logging
from collections import Counter
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from capd.core import errors
from capd.rollouts import Group

_LITTLE_SPREAD = 0.25  # of the groups

log = logging.getLogger("capd.training")


def summarise(groups: Sequence[Group]) -> dict[str, Any]:
    """Raises if nothing was graded, since no later step would fare better."""
    played = [rollout for group in groups for rollout in group.rollouts]
    graded = [rollout for rollout in played if rollout.reward is not None]
    if not graded:
        raise errors.Unavailable(f"All {len(played)} episodes failed. The first: {played[0].error}")
    if failed := [rollout.error for rollout in played if rollout.reward is None]:
        log.warning("%d episodes failed, and are left out. The first: %s", len(failed), failed[0])
    return {
        "reward": fmean(rollout.reward or 0.0 for rollout in graded),
        "episodes": len(played),
        "errors": len(failed),
        "groups": len(groups),
        "groups_with_spread": sum(group.has_spread for group in groups),
        "tool_calls": fmean(rollout.steps for rollout in graded),
        "output_tokens": fmean(rollout.output_tokens for rollout in graded),
        "stop_reasons": dict(Counter(rollout.stop_reason for rollout in graded)),
    }


def warn_of(calibration: dict[str, Any]) -> None:
    spread, groups = calibration["groups_with_spread"], calibration["groups"]
    if spread < groups * _LITTLE_SPREAD:
        log.warning(
            "%d of %d groups have no spread: all their attempts got one reward, so GRPO learns "
            "nothing from them. The mean reward is %.2f. If that is low, choose easier tasks, give "
            "partial credit or show an example; if it is high, choose harder ones. A larger "
            "--group helps with both.",
            groups - spread,
            groups,
            calibration["reward"],
        )
    for reason, flag in (
        ("max_tokens", "--max-tokens"),
        ("context_full", "--context-tokens"),
        ("timeout", "--timeout"),
    ):
        if (count := calibration["stop_reasons"].get(reason, 0)) > calibration["episodes"] / 2:
            log.warning(
                "%d of %d episodes were cut short. Raise %s.", count, calibration["episodes"], flag
            )
