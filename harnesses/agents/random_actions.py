"""`random`: the floor that a robot policy has to beat."""

import importlib.util
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from capd.client.records import Manifest
from capd.client.session import Session
from capd.core import errors
from capd.core.answer import Answer, Prompt
from capd.harnesses.agents.base import AGENT_SEED, Agent
from capd.harnesses.agents.robots import ending, require_robots, robot_of, steps_left

if TYPE_CHECKING:
    from numpy.random import Generator

    from capd.capabilities.robot.spaces import Space

_CHUNK = 100


def random(*, robot: str | None = None) -> Agent:
    if not importlib.util.find_spec("numpy"):
        raise errors.missing_extra("robot", "The random agent")
    return _Random(robot)


@dataclass(frozen=True)
class _Random:
    robot: str | None

    def check_tasks(self, manifest: Manifest, tasks: Iterable[str]) -> None:
        require_robots(manifest, tasks, self.robot, "random")

    async def __call__(self, session: Session, prompt: Prompt) -> Answer:
        from numpy.random import default_rng

        client = robot_of(session, self.robot)
        space, left = (await client.spec()).action, await steps_left(session)
        rng, late = default_rng(AGENT_SEED.get(None)), 0
        while True:
            step = await client.play(_sample(space, min(left, _CHUNK), rng), cameras=[])
            left, late = left - step.steps, late + step.late
            if step.terminated or step.truncated or not left:
                return ending(step, late)


def _sample(space: "Space", count: int, rng: "Generator") -> Any:
    """A chunk of that many actions."""
    import numpy as np

    from capd.capabilities.robot import spaces

    match space:
        case spaces.Box(dtype=dtype, low=low, high=high) if dtype.kind != "f":
            return rng.integers(low, high, (count, *space.shape), dtype, endpoint=True)
        case spaces.Box(dtype=dtype, low=low, high=high) if np.isfinite([low, high]).all():
            share = rng.random((count, *space.shape))  # `uniform` overflows on the widest bounds
            return (low * (1 - share) + high * share).clip(low, high).astype(dtype)
        case spaces.Tuple(members):
            return list(zip(*(_sample(member, count, rng) for member in members), strict=True))
        case spaces.Dict(named):
            rows = _sample(spaces.Tuple(tuple(named.values())), count, rng)
            return [dict(zip(named, row, strict=True)) for row in rows]
    raise errors.InvalidArgument(
        "The random agent draws numbers evenly between finite bounds, and this robot's action has "
        f"a {type(space).__name__} without them. Bound it, or write an agent: FILE.py:FUNCTION."
    )
