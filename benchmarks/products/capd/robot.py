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
from benchmarks.workloads.robot import Serve, Step


@contextlib.asynccontextmanager
async def stepping(name: str, launcher: bool = True, shared: bool = True) -> AsyncIterator[Step]:
    with mock.patch.dict(os.environ, CAPD_SHARED_FRAMES=str(int(shared))):
        async with agent_at("robots.py", "move", launcher=launcher) as s:
            robot = s[name]

            async def step(action: NDArray[np.float32]) -> dict[str, NDArray[Any]]:
                return (await robot.step(action)).observation

            yield step


def _echo(launcher: bool, shared: bool) -> Serve:
    return lambda frames: stepping("echo_with_frames" if frames else "echo", launcher, shared)


SETTINGS = {
    AS_SHIPPED: _echo(launcher=True, shared=True),
    "connected": _echo(launcher=False, shared=True),
    "TCP alone": _echo(launcher=False, shared=False),
}
