"""A task being played in a session: how far it has come, and what the agent has left."""

from dataclasses import dataclass
from typing import Any

from capd.core import errors, json_text
from capd.core.arguments import as_json
from capd.environment.definition import TaskDefinition
from capd.environment.environment import ROW_TASK
from capd.environment.loading import LoadedEnvironment
from capd.environment.task import arguments_of
from capd.protos.daemon_pb2 import SessionInfo


@dataclass
class Play:
    definition: TaskDefinition
    args: dict[str, Any]
    timeout: float
    max_steps: int | None
    state: SessionInfo.State = SessionInfo.STATE_STARTING
    prompt_json: str = ""
    stored: bytes = b""
    """What setup stored on the task. The daemon never opens it."""
    steps: int = 0
    limit_reached: str = ""
    time_left: float | None = None
    """In a checkpoint, if the agent's clock was running."""
    refusal: errors.PermissionDenied | None = None
    """Why the agent may not act at present."""

    def require_agent_rights(self) -> None:
        if self.refusal:
            raise type(self.refusal)(str(self.refusal))

    def take_steps(self, wanted: int) -> int:
        granted = wanted if self.max_steps is None else min(wanted, self.max_steps - self.steps)
        self.steps += granted
        if granted < wanted:
            self.limit_reached = "max_steps"
            if not granted:
                raise errors.OutOfSteps(
                    f"The agent has used all {self.max_steps} of this task's steps (max_steps)."
                )
        return granted

    def return_steps(self, unused: int) -> None:
        self.steps -= unused
        if unused and self.limit_reached == "max_steps":
            self.limit_reached = ""


def checked_task(
    loaded: LoadedEnvironment, name: str, args_json: str
) -> tuple[TaskDefinition, dict[str, Any]]:
    """A task, and its arguments as JSON values with their defaults filled in."""
    if name == ROW_TASK and name not in loaded.tasks:
        raise errors.NotFound("A row of messages needs an environment with @env.reward functions.")
    if name not in loaded.tasks:
        raise errors.unknown("task", name[:80], loaded.tasks)
    definition = loaded.tasks[name]
    args = json_text.loads_object(args_json, f"The arguments of {name}")
    args = as_json(arguments_of(definition.cls).check(args))
    return definition.for_args(args, loaded.capabilities), args
