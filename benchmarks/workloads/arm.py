"""A simulated arm, beside the physics that it cannot do without."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from benchmarks.results import AS_SHIPPED, BARE_PHYSICS, ONE_SESSION, SINGLE_STEPS, Series, check
from benchmarks.workloads.robot import Step
from benchmarks.workloads.sampling import Sampler

# Joint targets sway about a pose that keeps the gripper clear of the table.
_POSE = np.array([0.0, -0.9, 0.3, 1.2, -1.5, 0.5], np.float32)
_SWAY = 0.2
_CHUNK = 16
_CALLS_A_SAMPLE = 10

Play: TypeAlias = Callable[[NDArray[np.float32]], Awaitable[Mapping[str, NDArray[Any]]]]
"""Applies one action or a chunk of them, and gives the last observation."""


class Adapter(Protocol):
    def serve(self) -> AbstractAsyncContextManager[Step]:
        """Starts a server in a new process. It observes "joints"."""

    def with_cameras(self, sessions: int) -> AbstractAsyncContextManager[Sequence[Play]]:
        """Starts one server, with that many arms. Each observes "image.front" and "image.wrist"."""

    def physics(self) -> Callable[[NDArray[np.float32]], NDArray[Any]]:
        """The same scene in this process: from an action to the joints, with nothing else done."""


async def arm_step(adapter: Adapter) -> Series:
    served, bare = Sampler(), Sampler()
    actions = []
    async with adapter.serve() as step:
        for number in served:
            actions.append(_action(number))
            with served.timed():
                observation = await step(actions[-1])
    simulate = adapter.physics()
    for action in actions:
        with bare.timed():
            joints = simulate(action)
    check(np.array_equal(joints, observation["joints"]), "The two arms did not move alike.")
    return {AS_SHIPPED: served.samples, BARE_PHYSICS: bare.samples}


async def chunked_steps(adapter: Adapter) -> Series:
    async with adapter.with_cameras(1) as arms:
        return {AS_SHIPPED: await _rates(arms, _CHUNK), SINGLE_STEPS: await _rates(arms, 1)}


async def parallel_steps(adapter: Adapter) -> Series:
    async with adapter.with_cameras(2) as arms:
        return {AS_SHIPPED: await _rates(arms, 1), ONE_SESSION: await _rates(arms[:1], 1)}


async def _rates(arms: Sequence[Play], chunk: int) -> list[float]:
    """Steps a second, of all the arms together."""
    steps = chunk * _CALLS_A_SAMPLE

    async def move(play: Play, actions: NDArray[np.float32]) -> list[Mapping[str, NDArray[Any]]]:
        return [await play(call if chunk > 1 else call[0]) for call in actions]

    sampler = Sampler()
    for number in sampler:
        actions = np.array([_action(number * steps + at) for at in range(steps)])
        calls = actions.reshape(_CALLS_A_SAMPLE, chunk, -1)
        with sampler.timed():
            seen = await asyncio.gather(*(move(play, calls) for play in arms))
        for first, *_, last in seen:
            for name in ("image.front", "image.wrist"):
                check((first[name] != last[name]).any(), f"{name} did not show the arm moving.")
    return [len(arms) * steps / seconds for seconds in sampler.samples]


def _action(number: int) -> NDArray[np.float32]:
    return _POSE + _SWAY * np.sin(number / 25 + np.arange(6), dtype=np.float32)
