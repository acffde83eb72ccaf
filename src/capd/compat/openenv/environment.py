"""The environment that stands for an OpenEnv server: one capability and one task."""

import json
from dataclasses import field
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from capd.client.session import Session
from capd.compat.openenv.capability import FINISH, RESET, OpenEnv
from capd.compat.openenv.protocol import TOKEN_VARIABLE, openenv_token
from capd.core.answer import Answer
from capd.core.grade import Grade
from capd.environment.environment import Environment
from capd.environment.task import Task

_LONGEST_CALL = 3600.0
_SHORTEST_SECRET = 8  # a shorter one cannot be masked
_ADVICE = "Act with your tools. Stop when you have finished, or are told that the episode is done."


def environment_of(file: Path) -> Environment:
    """`file` holds what the server said of itself."""
    server = json.loads(file.read_bytes())
    env = Environment(
        server["name"],
        [OpenEnv(server["url"], server["action"])],
        secrets=[TOKEN_VARIABLE] if len(openenv_token() or "") >= _SHORTEST_SECRET else [],
    )
    Episode._about = server["description"]
    # Each call has its own deadline, and a grade may wait for a step and then make one.
    env.task(Episode, setup_timeout=2 * _LONGEST_CALL, grade_timeout=3 * _LONGEST_CALL)
    return env


class Episode(Task):
    """One episode on the OpenEnv server, from its reset."""

    reset: dict[str, Any] = field(default_factory=dict)
    reward: Literal["sum", "last", "max"] = "sum"
    exceptions_refuse: bool = False
    call_timeout: Annotated[float, msgspec.Meta(gt=0, le=_LONGEST_CALL)] = 120.0
    queue_timeout: Annotated[float, msgspec.Meta(gt=0)] = 1800.0
    _about = ""

    async def setup(self, s: Session) -> str:
        names = ("reset", "exceptions_refuse", "call_timeout", "queue_timeout")
        first = await s[OpenEnv.kind].call(RESET, {name: getattr(self, name) for name in names})
        return f"{self._about}\n\n{_ADVICE}\n\nThe first observation:\n{first.text}".lstrip()

    async def grade(self, s: Session, answer: Answer) -> Grade:
        figures = json.loads((await s[OpenEnv.kind].call(FINISH, {"answer": answer.text})).text)
        ending = "The server ended the episode" if figures["done"] else "The agent stopped first"
        reason = f"The {self.reward} of the steps' rewards ({figures['count']} given). {ending}."
        return Grade(figures[self.reward], reason=reason)
