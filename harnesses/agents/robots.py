"""What the agents that drive a robot share."""

from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING, cast

from capd.client.records import Manifest
from capd.client.session import Session
from capd.core import errors
from capd.core.answer import Answer, Prompt

if TYPE_CHECKING:
    from capd.capabilities.robot.client import RobotClient, Step

_STEPS_WITHOUT_A_LIMIT = 2000


def require_robots(manifest: Manifest, tasks: Iterable[str], name: str | None, agent: str) -> None:
    """Refuses the tasks that leave the agent with no robot, or with a choice."""
    kinds = {each: info.kind for each, info in manifest.capabilities.items()}
    granted = {
        task: [each for each in manifest.tasks[task].capabilities if kinds[each] == "robot"]
        for task in tasks
    }
    if lacking := [task for task, robots in granted.items() if not robots]:
        raise errors.InvalidArgument(
            f"The {agent} agent drives a robot, and none is granted in: {', '.join(lacking)}. "
            "Grant one, or choose other tasks with --tasks."
        )
    if unclear := [
        f"{task} grants {' and '.join(robots)}"
        for task, robots in granted.items()
        if name not in robots and (name or len(robots) > 1)
    ]:
        raise errors.InvalidArgument(
            f"Say which robot the {agent} agent drives, with --agent-arg robot=NAME, and choose "
            f"tasks that grant it with --tasks: {'; '.join(unclear)}."
        )


def robot_of(session: Session, name: str | None) -> "RobotClient":
    """For a task that `require_robots` has let through."""
    robots = [each for each, info in session.capabilities.items() if info.kind == "robot"]
    return cast("RobotClient", session[name or robots[0]])


async def steps_left(session: Session) -> int:
    """A scene may never end by itself, and these agents never stop by themselves."""
    info = await session.info()
    return info.max_steps - info.steps if info.max_steps else _STEPS_WITHOUT_A_LIMIT


def instruction(prompt: Prompt) -> str:
    """A policy takes one instruction: of a conversation, the user's last words."""
    if isinstance(prompt, str):
        return prompt
    content = next((m.get("content") for m in reversed(prompt) if m.get("role") == "user"), None)
    if isinstance(content, list):
        return "\n".join(part["text"] for part in content if part.get("type") == "text")
    return str(content or "")


def ending(last: "Step", late: int, clamped: Collection[str] = ()) -> Answer:
    ended = last.terminated or last.truncated
    how = "terminated" if last.terminated else "truncated" if ended else "out of steps"
    text = f"Ended at step {last.first_step + last.steps}: {last.info.get('reason', how)}."
    if late:
        text += f" Late steps: {late}."
    if clamped:
        text += f" Clamped: {', '.join(clamped):.200}."
    return Answer(text, stop_reason="done" if ended else "max_steps")
