"""A simulated arm, beside the physics that it cannot do without."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from benchmarks.results import AS_SHIPPED, Series, check
from benchmarks.targets import BARE_PHYSICS
from benchmarks.workloads.robot import Step
from benchmarks.workloads.sampling import Sampler

# Joint targets sway about a pose that keeps the gripper clear of the table.
_POSE = np.array([0.0, -0.9, 0.3, 1.2, -1.5, 0.5], np.float32)
_SWAY = 0.2


class Adapter(Protocol):
    def serve(self) -> AbstractAsyncContextManager[Step]:
        """Starts a server in a new process. It observes "joints"."""

    def physics(self) -> Callable[[NDArray[np.float32]], NDArray[Any]]:
        """The same scene in this process: from an action to the joints, with nothing else done."""


async def arm_step(adapter: Adapter) -> Series:
    served, bare = Sampler(), Sampler()
    actions = []
    async with adapter.serve() as step:
        for number in served:
            actions.append(_POSE + _SWAY * np.sin(number / 25 + np.arange(6), dtype=np.float32))
            with served.timed():
                observation = await step(actions[-1])
    simulate = adapter.physics()
    for action in actions:
        with bare.timed():
            joints = simulate(action)
    check(np.array_equal(joints, observation["joints"]), "The two arms did not move alike.")
    return {AS_SHIPPED: served.samples, BARE_PHYSICS: bare.samples}
