"""A streaming call over `Daemon.Stream`, which goes on where it stopped when a connection drops."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, AsyncIterable
from typing import TYPE_CHECKING, Any, cast

import grpc.aio
from google.protobuf.message import Message

from capd.client.channels import LoopChannel
from capd.client.grpc_calls import Lane, is_cancelling, write
from capd.client.resuming import STREAM, Attempts
from capd.core import errors
from capd.core.encoded import Encoded
from capd.core.ledger import END, LEAVE, LoopLedger, framed
from capd.core.metadata import Envelope
from capd.core.wire_errors import from_wire
from capd.protos import daemon_pb2

if TYPE_CHECKING:
    from capd.client.connection import Connection

_LEAVING_SECONDS = 2


class LoopStream:
    def __init__(self, connection: "Connection", here: LoopChannel, call: daemon_pb2.Call) -> None:
        self._connection = connection
        self._here = here
        self._metadata = Envelope(call.token).to_metadata()
        self._ledger = LoopLedger()
        self._attempts = Attempts(call, self._ledger)
        self._failure: Exception | None = None

    async def responses(
        self, request: Message | AsyncIterable[Message | Encoded]
    ) -> AsyncGenerator[bytes, None]:
        feeder = asyncio.create_task(self._feed(request))
        keeper = asyncio.create_task(self._keep_connected())
        try:
            while isinstance(taken := await self._ledger.next_taken(), memoryview):
                yield cast(bytes, taken)  # protobuf parses it where it lies
            if taken is None:
                raise self._failure or self._connection.unavailable("the stream was stopped")
            if taken.HasField("error"):
                raise from_wire(taken.error)
        finally:
            feeder.cancel()
            self._ledger.leave()
            if not keeper.done():
                patience = keeper.get_loop().call_later(_LEAVING_SECONDS, keeper.cancel)
                keeper.add_done_callback(lambda _: patience.cancel())
                self._connection.finish_before_closing(keeper)

    async def _feed(self, request: Message | AsyncIterable[Message | Encoded]) -> None:
        try:
            if isinstance(request, Message):
                await self._ledger.send(framed(request.SerializeToString()))
            else:
                async for message in request:
                    await self._ledger.send(framed(message.SerializeToString()))
            await self._ledger.send(END)
        except Exception as error:
            self._failure = error
            self._ledger.leave()

    async def _keep_connected(self) -> None:
        try:
            while not self._ledger.leaving:
                drop = await self._exchange()
                if self._ledger.leaving:
                    return
                if not self._attempts.may_retry():
                    raise drop
                await self._connection.reconnect(self._here, drop)
        except errors.Error as error:
            self._failure = self._failure or error
        finally:
            self._ledger.leave()

    async def _exchange(self) -> errors.Error:
        """One connection's part. Gives the drop that ended it, and raises any other error."""
        open_call: Any = self._here.channel.stream_stream(STREAM)
        call = open_call(metadata=self._metadata)
        writer = asyncio.create_task(self._write(call, self._attempts.first_frame()))
        self._here.vigil.watch(call)
        try:
            while (data := await call.read()) is not grpc.aio.EOF:
                self._attempts.answered = True
                self._here.heard()
                self._ledger.receive(data)
                if self._ledger.heard_end:
                    self._ledger.leave()
        except grpc.aio.AioRpcError as error:
            failure = self._connection.translate(error)
            if not self._connection.is_drop(error):
                raise failure from None
            return failure
        except asyncio.CancelledError:
            if not is_cancelling():
                self._connection.explain_cancellation(self._here, call)
            raise
        finally:
            self._here.vigil.release(call)
            call.cancel()
            writer.cancel()
        return self._connection.unavailable("it ended the stream")

    async def _write(self, call: Lane, first: bytes) -> None:
        with contextlib.suppress(asyncio.InvalidStateError, grpc.aio.AioRpcError):
            await call.write(first)
            await self._ledger.write_all(call.write, self._ledger.restarts)
            await write(call, LEAVE)
