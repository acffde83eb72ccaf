"""What the agents that drive a robot share."""

from typing import TYPE_CHECKING, cast

from capd.client.session import Session
from capd.core import errors
from capd.core.answer import Answer, Prompt

if TYPE_CHECKING:
    from capd.capabilities.robot.client import RobotClient, Step

_STEPS_WITHOUT_A_LIMIT = 2000


def robot_of(session: Session, name: str | None, agent: str) -> "RobotClient":
    """Raises its own errors: one from the session would be graded as the agent's mistake."""
    granted = session.capabilities
    robots = [each for each, info in granted.items() if info.kind == "robot"]
    if not robots:
        raise errors.InvalidArgument(
            f"The {agent} agent drives a robot, and this task grants none, only: "
            f"{', '.join(granted) or 'nothing'}. Choose other tasks with --tasks."
        )
    if name not in robots and (name or len(robots) > 1):
        raise errors.InvalidArgument(
            f"Say which robot the {agent} agent drives, with --agent-arg robot=NAME: "
            f"{' or '.join(robots)}."
        )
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


def ending(last: "Step", late: int) -> Answer:
    ended = last.terminated or last.truncated
    how = "terminated" if last.terminated else "truncated" if ended else "out of steps"
    text = f"Ended at step {last.first_step + last.steps}: {last.info.get('reason', how)}."
    lateness = f" Late steps: {late}." if late else ""
    return Answer(text + lateness, stop_reason="done" if ended else "max_steps")
