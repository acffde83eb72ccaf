"""Ready ways to score an answer, and to put scores together."""

from capd.graders.checks import Check, combine
from capd.graders.judging import judge
from capd.graders.matching import exact, numeric
from capd.graders.testing import run_tests

__all__ = ["Check", "combine", "exact", "judge", "numeric", "run_tests"]
