"""A robot without physics, which echoes each action, so that only the product's cost is left."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from benchmarks.results import Series, check
from benchmarks.workloads.sampling import Sampler

ACTION_SIZE = 7
FRAME_SHAPE = (480, 640, 3)
STATE = "state"

Step: TypeAlias = Callable[[NDArray[np.float32]], Awaitable[Mapping[str, NDArray[Any]]]]
Serve: TypeAlias = Callable[[bool], AbstractAsyncContextManager[Step]]
"""Starts a server in a new process. It observes `STATE` and, if given True, `frames()`."""


class Adapter(Protocol):
    SETTINGS: Mapping[str, Serve]


def frames() -> dict[str, NDArray[np.uint8]]:
    """Two 640 x 480 RGB frames: a disc on a gradient."""
    y, x = np.indices(FRAME_SHAPE[:2])
    pictures = {}
    for name, centre in (("image.front", 240), ("image.wrist", 400)):
        picture = np.stack([x * 255 // 639, y * 255 // 479, (x + y) * 255 // 1118], axis=-1)
        picture[np.hypot(x - centre, y - 240) < 80] = (220, 40, 40)
        pictures[name] = picture.astype(np.uint8)
    return pictures


async def step(adapter: Adapter, with_frames: bool = False) -> Series:
    pictures = frames() if with_frames else {}
    random = np.random.default_rng(0)
    series = {}
    for setting, serve in adapter.SETTINGS.items():
        sampler = Sampler()
        async with serve(with_frames) as take_step:
            for _ in sampler:
                action = random.random(ACTION_SIZE, dtype=np.float32)
                with sampler.timed():
                    observation = await take_step(action)
                _check_observation(observation, {STATE: action, **pictures})
        series[setting] = sampler.samples
    return series


async def step_with_frames(adapter: Adapter) -> Series:
    return await step(adapter, with_frames=True)


def _check_observation(got: Mapping[str, NDArray[Any]], sent: Mapping[str, NDArray[Any]]) -> None:
    check(got.keys() == sent.keys(), f"The observation has {list(got)}, not {list(sent)}.")
    for name, array in sent.items():
        same = got[name].dtype == array.dtype and np.array_equal(got[name], array)
        check(same, f"{name} did not arrive bit for bit.")
