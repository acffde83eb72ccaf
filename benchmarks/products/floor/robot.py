"""Raw bytes on a stream that stays open."""

import contextlib
import queue
from collections.abc import AsyncIterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.products.floor import shell
from benchmarks.results import AS_SHIPPED
from benchmarks.workloads.robot import ACTION_SIZE, STATE, Step, frames


@contextlib.asynccontextmanager
async def serve(with_frames: bool) -> AsyncIterator[Step]:
    pictures = frames() if with_frames else {}
    fields = [(name, picture.dtype, picture.shape) for name, picture in pictures.items()]
    layout = np.dtype([(STATE, np.float32, ACTION_SIZE), *fields])
    requests: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
    requests.put(b"".join(pictures.values()))
    async with shell.serve() as connected:
        responses = connected.channel.stream_stream("/Floor/Echo")(iter(requests.get, None))

        async def step(action: NDArray[np.float32]) -> dict[str, NDArray[Any]]:
            requests.put(action.tobytes())
            (record,) = np.frombuffer(next(responses), layout)
            return {name: record[name] for name in layout.names}

        yield step
        requests.put(None)


SETTINGS = {AS_SHIPPED: serve}
