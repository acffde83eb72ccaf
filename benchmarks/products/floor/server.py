"""A bare gRPC server, whose messages are raw bytes. It imports as little as it can."""

import functools
import os
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import grpc

CHUNK_BYTES = 1 << 20


def run(argv: bytes, context: grpc.ServicerContext) -> bytes:
    """From arguments with a NUL between them, to one byte of exit code and then stdout."""
    done = subprocess.run(argv.split(b"\0"), stdout=subprocess.PIPE)
    return bytes([done.returncode]) + done.stdout


def upload(path_then_chunks: Iterator[bytes], context: grpc.ServicerContext) -> bytes:
    with open(next(path_then_chunks), "wb") as file:
        file.writelines(path_then_chunks)
    return b""


def chunks_of(path: bytes | os.PathLike[str], context: object = None) -> Iterator[bytes]:
    with open(path, "rb") as file:
        yield from iter(functools.partial(file.read, CHUNK_BYTES), b"")


def echo(tail_then_actions: Iterator[bytes], context: grpc.ServicerContext) -> Iterator[bytes]:
    """Answers each action with itself, followed by the stream's first message."""
    tail = next(tail_then_actions)
    return (action + tail for action in tail_then_actions)


def main(port: str) -> None:
    methods = {
        "Run": grpc.unary_unary_rpc_method_handler(run),
        "Upload": grpc.stream_unary_rpc_method_handler(upload),
        "Download": grpc.unary_stream_rpc_method_handler(chunks_of),
        "Echo": grpc.stream_stream_rpc_method_handler(echo),
    }
    handler = grpc.method_handlers_generic_handler("Floor", methods)
    server = grpc.server(ThreadPoolExecutor(max_workers=1), [handler])
    server.add_insecure_port(f"127.0.0.1:{port}")
    server.start()
    server.wait_for_termination()


if __name__ == "__main__":
    main(sys.argv[-1])
