"""`capd replay`: a trace's actions in a fresh session, graded again."""

from capd.evals.replaying.replayer import Replayed, replay

__all__ = ["Replayed", "replay"]
