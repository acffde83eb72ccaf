"""dm_env_rpc's bare connection, without the checks of its dm_env adaptor."""

import contextlib
from collections.abc import AsyncIterator
from typing import Any

import grpc
import numpy as np
from dm_env_rpc.v1 import connection, tensor_utils
from dm_env_rpc.v1 import dm_env_rpc_pb2 as pb
from numpy.typing import NDArray

from benchmarks import processes
from benchmarks.products.dm_env_rpc.robot_server import ACTION_ID
from benchmarks.results import AS_SHIPPED
from benchmarks.workloads.robot import STATE, Step, frames


@contextlib.asynccontextmanager
async def serve(with_frames: bool) -> AsyncIterator[Step]:
    names = [STATE, *(frames() if with_frames else ())]
    wanted = list(range(len(names)))
    async with processes.server(f"{__name__}_server") as port:
        with (
            grpc.insecure_channel(f"127.0.0.1:{port}") as channel,
            connection.Connection(channel) as stream,
        ):

            async def step(action: NDArray[np.float32]) -> dict[str, NDArray[Any]]:
                actions = {ACTION_ID: tensor_utils.pack_tensor(action)}
                seen = stream.send(pb.StepRequest(actions=actions, requested_observations=wanted))
                return {
                    names[uid]: tensor_utils.unpack_tensor(tensor)
                    for uid, tensor in seen.observations.items()
                }

            yield step


SETTINGS = {AS_SHIPPED: serve}
