"""`capd ladder`: null, random, reference and models on the same tasks, side by side."""

from capd.evals.tiers.climbing import ladder
from capd.evals.tiers.standing import pass_at_k

__all__ = ["ladder", "pass_at_k"]
