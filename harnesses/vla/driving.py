"""One episode: asks for chunks and plays them."""

import asyncio
import math
import time
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any

from numpy.typing import NDArray

from capd.capabilities.robot.client import Observation, RobotClient, Step
from capd.capabilities.robot.spaces import DEPTH_PREFIX, FRAME_PREFIX
from capd.core.answer import Answer
from capd.harnesses.agents.robots import ending
from capd.harnesses.vla.timeline import Timeline

_DRAWN = (FRAME_PREFIX, DEPTH_PREFIX)
_LONGEST_CHUNK = 2000  # or its states would not fit in the trace
_TRACED_STATE_BYTES = 1024
_LATENCY_MARGIN = 1.5
_TRANSIT_SECONDS = 0.06  # for a frame to be drawn and come here, and for a chunk to go back


async def drive(
    robot: RobotClient,
    plan: Callable[[Observation], Awaitable[NDArray[Any]]],
    timeline: Timeline,
    *,
    cameras: list[str],
    replan: int | None,
    max_steps: int,
    live_hz: float | None,
) -> Answer:
    """On the live clock each chunk is played in two parts, and the policy is asked between them.

    The second lasts as long as the policy takes, so the robot never waits. The next chunk then
    starts that many actions in.
    """
    playing: deque[asyncio.Task[Step]] = deque()
    clamped: dict[str, Any] = {}
    latencies: deque[float] = deque(maxlen=4)
    observation = await robot.observe(cameras=cameras)
    # The trace gets every step's state, unless that is as bulky as frames are.
    parts = (value for part, value in observation.items() if not part.startswith(_DRAWN))
    history = sum(getattr(value, "nbytes", 0) for value in parts) <= _TRACED_STATE_BYTES
    seen = sent = late = 0  # actions before the observation, actions sent, and steps without one

    def send(stop: int, cameras: list[str]) -> asyncio.Task[Step]:
        nonlocal sent
        call = robot.play(timeline.actions(sent, stop), cameras=cameras, history=history)
        playing.append(asyncio.create_task(call))
        sent = stop
        return playing[-1]

    try:
        while True:
            began = time.monotonic()
            chunk = (await plan(observation))[:_LONGEST_CHUNK]
            latencies.append(time.monotonic() - began)
            timeline.add(seen, chunk)
            end = min(seen + len(chunk), max_steps)
            if end > sent:
                needed = (_LATENCY_MARGIN * max(latencies) + _TRANSIT_SECONDS) * (live_hz or 0)
                lead = min(math.ceil(needed), (len(chunk) - 1) // 2)
                seen = max(min(seen + (replan or len(chunk)), end - lead), sent + 1)
                awaited = send(seen, cameras)
                if (stop := min(seen + lead, end)) > seen:
                    send(stop, [])
            else:  # a chunk so short that its time has passed
                awaited = None
            while playing and (awaited is None or awaited in playing or sent == max_steps):
                step = await playing[0]
                playing.popleft()
                late += step.late
                clamped |= step.info.get("clamped", {})
                if step.terminated or step.truncated:
                    return ending(step, late, clamped)
            if sent == max_steps:
                return ending(step, late, clamped)
            if awaited:
                observation = step.observation
            else:
                observation, seen = await robot.observe(cameras=cameras), sent
    finally:
        for call in playing:
            call.cancel()
        await asyncio.gather(*playing, return_exceptions=True)
