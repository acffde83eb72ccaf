"""The two agents that bracket every other: the task's own solution, and doing nothing."""

from capd.client.session import Session
from capd.core.answer import Prompt
from capd.harnesses.agents.base import Agent


def reference() -> Agent:
    return solve


def null() -> Agent:
    return _do_nothing


async def solve(session: Session, prompt: Prompt) -> str:
    """The one agent that is given the controller's session. The daemon lowers `solve`'s rights."""
    return await session.solve()


async def _do_nothing(session: Session, prompt: Prompt) -> str:
    return ""
