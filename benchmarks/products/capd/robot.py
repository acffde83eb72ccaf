"""An echo backend behind capd's robot capability."""

import contextlib
import os
from collections.abc import AsyncIterator
from typing import Any
from unittest import mock

import numpy as np
from numpy.typing import NDArray

from benchmarks.products.capd.launching import Reach, agent_at, as_launcher, over_tcp
from benchmarks.results import AS_SHIPPED, TCP_ALONE
from benchmarks.workloads.robot import Serve, Step


@contextlib.asynccontextmanager
async def stepping(name: str, reach: Reach = over_tcp, **variables: str) -> AsyncIterator[Step]:
    with mock.patch.dict(os.environ, variables):
        async with agent_at("robots.py", "move", reach) as s:
            robot = s[name]

            async def step(action: NDArray[np.float32]) -> dict[str, NDArray[Any]]:
                return (await robot.step(action)).observation

            yield step


def _echo(reach: Reach, **variables: str) -> Serve:
    return lambda frames: stepping("echo_with_frames" if frames else "echo", reach, **variables)


SETTINGS = {
    AS_SHIPPED: _echo(over_tcp),
    TCP_ALONE: _echo(over_tcp, CAPD_SHARED_FRAMES="0"),
    "from its launcher": _echo(as_launcher),
}
