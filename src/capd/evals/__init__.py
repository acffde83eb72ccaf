"""Playing an agent on an environment's tasks, and reading the results."""

from capd.evals.folder import load
from capd.evals.results import Episode, Run
from capd.evals.runner import run
from capd.evals.scores import Score, advantages

__all__ = ["Episode", "Run", "Score", "advantages", "load", "run"]
