"""Playing an agent on an environment's tasks, and reading the results."""

from typing import TYPE_CHECKING

from capd.core.lazy import lazy_names
from capd.evals.folder import load
from capd.evals.results import Episode, Run
from capd.evals.scores import Score, advantages

if TYPE_CHECKING:
    from capd.evals.checking import check
    from capd.evals.replaying import replay
    from capd.evals.runner import run
    from capd.evals.tiers import ladder, pass_at_k
else:
    __getattr__, __dir__ = lazy_names(
        __name__,
        {
            "check": "capd.evals.checking",
            "ladder": "capd.evals.tiers",
            "pass_at_k": "capd.evals.tiers",
            "replay": "capd.evals.replaying",
            "run": "capd.evals.runner",
        },
    )

__all__ = [
    "Episode",
    "Run",
    "Score",
    "advantages",
    "check",
    "ladder",
    "load",
    "pass_at_k",
    "replay",
    "run",
]
