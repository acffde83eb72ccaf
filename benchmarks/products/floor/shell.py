"""A unary call that spawns the command. The client blocks, which is gRPC's quickest way."""

import contextlib
from collections.abc import AsyncIterator, Sequence

import grpc

from benchmarks import processes


class FloorShell:
    def __init__(self, channel: grpc.Channel) -> None:
        self.channel = channel
        self._run = channel.unary_unary("/Floor/Run")

    async def run(self, argv: Sequence[str]) -> tuple[int, str]:
        answer = self._run("\0".join(argv).encode())
        return answer[0], answer[1:].decode()


@contextlib.asynccontextmanager
async def serve() -> AsyncIterator[FloorShell]:
    async with processes.server(f"{__package__}.server") as port:
        with grpc.insecure_channel(f"127.0.0.1:{port}") as channel:
            yield FloorShell(channel)
