"""`random`: the floor that an agent has to beat. It plays whatever has bounds to draw between."""

import contextlib
import functools
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from dataclasses import dataclass, field
from random import Random
from typing import TYPE_CHECKING, Any

from capd.client.records import CapabilityInfo, Manifest
from capd.client.session import Session
from capd.core import errors
from capd.core.answer import Answer, Prompt
from capd.core.limits import require_positive
from capd.harnesses.agents.base import AGENT_SEED, Agent
from capd.harnesses.agents.random_arguments import Draw, Unbounded, sampler
from capd.harnesses.agents.robots import ending, require_robots, robot_of, steps_left
from capd.harnesses.attaching import attach
from capd.harnesses.kit import Kit

if TYPE_CHECKING:
    from numpy.random import Generator

    from capd.capabilities.robot.spaces import Space

EVERY_ROBOT = "*"
_CHUNK = 100
_TOOL_CALLS = 20
_CLICKS = 10


def random(*, robot: str | None = None, steps: int | None = None, move_arm: bool = False) -> Agent:
    """`robot` is a name, or "*" for each in turn. `steps` caps those that the task allows."""
    if steps is not None:
        require_positive("steps", steps, whole=True)
    return RandomAgent(robot, steps, move_arm)


@dataclass
class Moves:
    """What random play can do in a session, and why it cannot do the rest."""

    robots: list[str] = field(default_factory=list)
    calls: list[Callable[[Random], Awaitable[object]]] = field(default_factory=list)
    screens: int = 0
    """How many of the calls are clicks."""
    left_out: list[str] = field(default_factory=list)

    @property
    def obstacle(self) -> str | None:
        """Why there is nothing to play."""
        if self.robots or self.calls:
            return None
        return "; ".join(self.left_out) or "the task grants nothing, and an answer is free text"


@dataclass(frozen=True)
class RandomAgent:
    robot: str | None = EVERY_ROBOT
    steps: int | None = None
    move_arm: bool = False

    def check_tasks(self, manifest: Manifest, tasks: Iterable[str]) -> None:
        granted = {
            task: [manifest.capabilities[name] for name in manifest.tasks[task].capabilities]
            for task in tasks
        }
        if not self.move_arm and (
            physical := [task for task, infos in granted.items() if any(i.physical for i in infos)]
        ):
            raise errors.InvalidArgument(
                f"Random actions would move a physical arm in: {', '.join(physical)}. Choose other "
                "tasks with --tasks or, with the arm's reach clear, add --agent-arg move_arm=true."
            )
        if lacking := [task for task, infos in granted.items() if all(map(_obstacle, infos))]:
            reasons = dict.fromkeys(f"{_obstacle(i)}" for task in lacking for i in granted[task])
            raise errors.InvalidArgument(
                "The random agent plays a robot, a screen or tools with bounded arguments, and "
                f"none is granted in: {', '.join(lacking)}. Nothing else can be drawn evenly "
                f"({'; '.join(reasons) or 'an answer is free text'}). Choose other tasks with "
                "--tasks."
            )
        driven = [task for task, infos in granted.items() if any(i.kind == "robot" for i in infos)]
        if self.robot != EVERY_ROBOT:
            require_robots(manifest, driven, self.robot, "random")

    @contextlib.asynccontextmanager
    async def moves(self, session: Session) -> AsyncIterator[Moves]:
        """Looks, and moves nothing. `session` has the agent's rights, and its task has started."""
        moves = Moves()
        async with contextlib.AsyncExitStack() as stack:
            for name, info in session.capabilities.items():
                if reason := _obstacle(info):
                    moves.left_out.append(reason)
                elif info.physical and not self.move_arm:
                    moves.left_out.append(f"{name} is physical")
                elif info.kind == "robot":
                    if self.robot in (None, EVERY_ROBOT, name):
                        await _add_robot(moves, session, name)
                elif info.kind in ("browser", "desktop"):
                    moves.calls.append(functools.partial(_click, session[name]))
                    moves.screens += 1
                else:
                    kit = attach(session, *(f"{harness}:{name}" for harness in info.harnesses))
                    _add_tools(moves, await stack.enter_async_context(kit))
            yield moves

    async def __call__(self, session: Session, prompt: Prompt) -> Answer:
        async with self.moves(session) as moves:
            if moves.obstacle:
                raise errors.InvalidArgument(
                    f"The random agent has nothing to draw from: {moves.obstacle}. Bound it, or "
                    "write an agent: FILE.py:FUNCTION."
                )
            answer = Answer()
            if moves.calls:
                await self._call_at_random(session, moves)
            for index, name in enumerate(moves.robots):
                left = await steps_left(session) // (len(moves.robots) - index)
                if left := min(left, self.steps or left):
                    answer = await _drive(session, name, left)
            return answer

    async def _call_at_random(self, session: Session, moves: Moves) -> None:
        """The episode's length is drawn too, since stopping is one of an agent's choices."""
        rng = Random(AGENT_SEED.get(None))
        most = self.steps or (_CLICKS if moves.screens else _TOOL_CALLS)
        most = min(most, await steps_left(session) // (1 + len(moves.robots)))
        for _ in range(rng.randint(1, max(most, 1))):
            await rng.choice(moves.calls)(rng)


def _obstacle(info: CapabilityInfo) -> str | None:
    """Why a capability is never played, whatever the task."""
    if info.kind == "shell":
        return f"{info.name} takes commands, which are free text"
    if info.kind == "desktop" and not info.endpoints:
        return f"{info.name} is a display outside the sandbox"
    return None if info.harnesses or info.kind == "robot" else f"{info.name} offers no tools"


def _add_tools(moves: Moves, kit: Kit) -> None:
    async def call(name: str, draw: Draw, rng: Random) -> None:
        await kit.call(name, draw(rng))

    for tool in kit.tools:
        try:
            moves.calls.append(functools.partial(call, tool.name, sampler(tool.schema)))
        except Unbounded as problem:
            moves.left_out.append(f"in the tool {tool.name}, {problem}")


async def _click(screen: Any, rng: Random) -> None:
    width, height = await screen.size()
    with contextlib.suppress(errors.PageError, errors.WrongState):  # a model would go on as well
        await screen.click(rng.randrange(width), rng.randrange(height))


async def _add_robot(moves: Moves, session: Session, name: str) -> None:
    errors.require_extra("robot", "The random agent", "numpy")
    from numpy.random import default_rng

    space = (await robot_of(session, name).spec()).action
    try:
        _sample(space, 1, default_rng(0))
        moves.robots.append(name)
    except Unbounded as problem:
        moves.left_out.append(f"the action of {name} has {problem}")


async def _drive(session: Session, name: str, left: int) -> Answer:
    from numpy.random import default_rng

    client = robot_of(session, name)
    space = (await client.spec()).action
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
    raise Unbounded(f"a {type(space).__name__} without finite bounds")
