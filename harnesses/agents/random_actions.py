"""`random`: the floor that a robot policy has to beat."""

from typing import TYPE_CHECKING, Any

from capd.client.session import Session
from capd.core import errors
from capd.core.answer import Answer, Prompt
from capd.harnesses.agents.base import AGENT_SEED, Agent
from capd.harnesses.agents.robots import ending, robot_of, steps_left

if TYPE_CHECKING:
    from numpy.random import Generator
    from numpy.typing import NDArray

    from capd.capabilities.robot.spaces import Box

_CHUNK = 100


def random(*, robot: str | None = None) -> Agent:
    try:
        from numpy.random import default_rng
    except ImportError:
        raise errors.missing_extra("robot", "The random agent") from None

    async def act(session: Session, prompt: Prompt) -> Answer:
        client = robot_of(session, robot, "random")
        space, left = (await client.spec()).action, await steps_left(session)
        rng, late = default_rng(AGENT_SEED.get(None)), 0
        while True:
            step = await client.play(_sample(space, min(left, _CHUNK), rng), cameras=[])
            left, late = left - step.steps, late + step.late
            if step.terminated or step.truncated or not left:
                return ending(step, late)

    return act


def _sample(space: "Box", count: int, rng: "Generator") -> "NDArray[Any]":
    import numpy as np

    shape = (count, *space.shape)
    if space.dtype.kind != "f":
        return np.asarray(rng.integers(space.low, space.high, shape, space.dtype, endpoint=True))
    if not (np.isfinite(space.low).all() and np.isfinite(space.high).all()):
        raise errors.InvalidArgument(
            "The random agent draws actions evenly between their bounds, and this robot's are "
            f"{space.low!s:.80} and {space.high!s:.80}. Give its action finite bounds."
        )
    share = rng.random(shape)  # `uniform` overflows on the widest bounds
    drawn = space.low * (1 - share) + space.high * share
    return np.asarray(drawn.clip(space.low, space.high), space.dtype)
