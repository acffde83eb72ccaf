"""A threaded echo server that only steps. An observation's id is its place: state, then frames."""

import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import grpc
from dm_env_rpc.v1 import dm_env_rpc_pb2 as pb
from dm_env_rpc.v1 import dm_env_rpc_pb2_grpc as rpc
from dm_env_rpc.v1 import tensor_utils

from benchmarks.workloads.robot import frames

ACTION_ID = 0


class Echo(rpc.EnvironmentServicer):
    def Process(
        self, requests: Iterator[pb.EnvironmentRequest], context: grpc.ServicerContext
    ) -> Iterator[pb.EnvironmentResponse]:
        pictures = list(frames().values())
        for request in requests:
            parts = [tensor_utils.unpack_tensor(request.step.actions[ACTION_ID]), *pictures]
            response = pb.EnvironmentResponse()
            response.step.state = pb.EnvironmentStateType.RUNNING
            for uid in request.step.requested_observations:
                # In place: `pack_tensor` makes a message that would then have to be copied.
                tensor, part = response.step.observations[uid], parts[uid]
                tensor.shape[:] = part.shape
                tensor_utils.get_packer(part.dtype).pack(tensor, part)
            yield response


def main(port: str) -> None:
    server = grpc.server(ThreadPoolExecutor(max_workers=1))
    rpc.add_EnvironmentServicer_to_server(Echo(), server)
    server.add_insecure_port(f"127.0.0.1:{port}")
    server.start()
    server.wait_for_termination()


if __name__ == "__main__":
    main(sys.argv[-1])
