"""The ways of grpc.aio's calls that every user of one must allow for."""

import asyncio
from typing import Any, TypeAlias, cast

import grpc.aio

# An open Daemon.Calls stream. It carries one call at a time, so none waits behind another.
Lane: TypeAlias = "grpc.aio.StreamStreamCall[bytes, bytes]"


def is_cancelling() -> bool:
    """gRPC also raises CancelledError in a task that nobody cancelled, when its call was."""
    task = asyncio.current_task()
    return task is not None and task.cancelling() > 0


async def write(call: Lane, frame: bytes) -> bool:
    """False if the call has ended. The next read says why."""
    try:
        await call.write(frame)
    except (asyncio.InvalidStateError, grpc.aio.AioRpcError):
        return False
    return True


async def exchange(call: Lane, frame: bytes) -> object:
    """The answer to `frame`, or EOF."""
    await write(call, frame)
    return await call.read()


async def first_exchange(call: Lane, frame: bytes) -> object:
    """A write never returns from a call that is cancelled while it connects. A read does."""
    writing = asyncio.create_task(write_unless_ended(call, frame))
    try:
        reply = await call.read()
        if isinstance(reply, bytes):
            await writing
        return reply
    finally:
        writing.cancel()


async def write_unless_ended(call: Lane, frame: bytes) -> bool:
    """For a call that the daemon may end at any time. If that fails a write, `call.write` puts an
    internal error in place of the call's own status, so this goes beneath it."""
    try:
        await call.wait_for_connection()
        if call.done():
            return False
        await cast(Any, call)._cython_call.send_serialized_message(frame)
    except (grpc.aio.InternalError, grpc.aio.AioRpcError):
        return False
    return True
