"""An echo backend behind capd's robot capability."""

import contextlib
import os
from collections.abc import AsyncIterator
from typing import Any
from unittest import mock

import numpy as np
from numpy.typing import NDArray

from benchmarks.products.capd.launching import agent_at
from benchmarks.results import AS_SHIPPED
from benchmarks.workloads.robot import Step


@contextlib.asynccontextmanager
async def stepping(name: str) -> AsyncIterator[Step]:
    async with agent_at("robots.py", "move") as s:
        robot = s[name]

        async def step(action: NDArray[np.float32]) -> dict[str, NDArray[Any]]:
            return (await robot.step(action)).observation

        yield step


@contextlib.asynccontextmanager
async def _echo(with_frames: bool, shared: str = "1") -> AsyncIterator[Step]:
    with mock.patch.dict(os.environ, CAPD_SHARED_FRAMES=shared):
        async with stepping("echo_with_frames" if with_frames else "echo") as step:
            yield step


SETTINGS = {AS_SHIPPED: _echo, "no shared memory": lambda with_frames: _echo(with_frames, "0")}
