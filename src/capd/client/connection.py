"""The gRPC transport. It holds no token: each call brings its own."""

import asyncio
import contextlib
import itertools
import os
import time
from collections.abc import AsyncGenerator, AsyncIterable, Callable
from typing import Any, cast

import grpc
import grpc.aio
from google.protobuf.message import Message

from capd.client.channels import Channels, LoopChannel
from capd.client.dialling import Dial
from capd.client.grpc_calls import Lane, exchange, first_exchange, is_cancelling, write_unless_ended
from capd.client.line import patience_after_silence
from capd.client.loop_stream import LoopStream
from capd.client.resuming import MAX_DROPS
from capd.core import errors
from capd.core.capability import Response
from capd.core.encoded import Encoded, fields
from capd.core.limits import MAX_MESSAGE_BYTES, MIB
from capd.core.metadata import EARLY_ERROR_KEY, ERROR_KEY, Envelope
from capd.core.wire_errors import from_wire
from capd.protos import common_pb2, daemon_pb2

_MAX_IDLE_LANES = 64
_LARGE_BYTES = 1 << 16
_CANCEL = "/capd.v1.Session/Cancel"


class Connection:
    def __init__(
        self,
        target: str | Dial,
        obituary: Callable[[], str | None] = lambda: None,
    ) -> None:
        """A worker gives the daemon's private address as text. For a daemon that this process
        launched, `obituary` says how it ended, if it has."""
        self.dial = Dial.from_worker(target) if isinstance(target, str) else target
        self.target = self.dial.target
        self._obituary = obituary
        self._channels = Channels(self.dial)
        self.name = os.urandom(9).hex()
        """How its request ids start."""
        self._sent = itertools.count()
        self._cancels: set[asyncio.Task[None]] = set()
        self._reached = False
        self._closed = False

    async def call(
        self,
        path: str,
        envelope: Envelope,
        request: Message,
        response: type[Response],
        timeout: float | None,
    ) -> Response:
        call = self.describe(path, envelope, request.SerializeToString())
        request_id, frame = call.request_id, call.SerializeToString()
        del call  # a copy of the request
        if len(frame) > MAX_MESSAGE_BYTES:
            raise errors.LimitExceeded(
                f"The request to {path} has {len(frame)} bytes, and a message may have "
                f"{MAX_MESSAGE_BYTES // MIB} MiB. Send large data as a file."
            )
        try:
            if timeout is None:  # even an idle timeout shows in a robot's step
                answer = await self._exchange(frame, envelope)
            else:
                async with asyncio.timeout(timeout):
                    answer = await self._exchange(frame, envelope)
        except (TimeoutError, asyncio.CancelledError) as error:
            if envelope.session and path != _CANCEL and not self._closed:
                self.finish_before_closing(asyncio.create_task(self._cancel(envelope, request_id)))
            if isinstance(error, TimeoutError):
                raise errors.Timeout(
                    f"The daemon at {self.target} did not answer {path} in {timeout:g} s."
                ) from None
            raise
        if len(answer) > _LARGE_BYTES:
            for number, _, value in fields(memoryview(answer)):
                if number == daemon_pb2.Reply.RESPONSE_FIELD_NUMBER:
                    return response.FromString(cast(bytes, value))  # where it lies, uncopied
        reply = daemon_pb2.Reply.FromString(answer)
        if reply.HasField("error"):
            raise from_wire(reply.error)
        return response.FromString(reply.response)

    async def stream(
        self,
        path: str,
        envelope: Envelope,
        request: Message | AsyncIterable[Message | Encoded],
        response: type[Response],
    ) -> AsyncGenerator[Response, None]:
        self._require_open()
        here = self._channels.current()
        frames = (
            LoopStream(self, here, self.describe(path, envelope)).responses(request)
            if self.dial.remote
            else self._plain_stream(here.channel, path, envelope, request)
        )
        async with contextlib.aclosing(frames):
            async for frame in frames:
                yield response.FromString(frame)

    def describe(self, path: str, envelope: Envelope, request: bytes = b"") -> daemon_pb2.Call:
        """A call with a request id of its own."""
        return daemon_pb2.Call(
            method=path,
            token=envelope.token,
            session=envelope.session,
            capability=envelope.capability,
            request_id=f"{self.name}-{next(self._sent)}",
            request=request,
        )

    def finish_before_closing(self, task: "asyncio.Task[None]") -> None:
        self._cancels.add(task)
        task.add_done_callback(self._cancels.discard)

    async def _plain_stream(
        self,
        channel: grpc.aio.Channel,
        path: str,
        envelope: Envelope,
        request: Message | AsyncIterable[Message | Encoded],
    ) -> AsyncGenerator[bytes, None]:
        """For a daemon with no network before it, whose connection lasts as long as it does."""
        await self._await_reconnection(channel, self.dial.patience)
        open_call: Any = channel.stream_stream(path)
        call = open_call(metadata=envelope.to_metadata())
        sender = asyncio.create_task(_send(call, request))
        try:
            if early := (await call.initial_metadata()).get(EARLY_ERROR_KEY):
                failure = common_pb2.Error.FromString(early)
                raise from_wire(failure)
            while (frame := await call.read()) is not grpc.aio.EOF:
                yield frame
        except grpc.aio.AioRpcError as error:
            raise self.translate(error) from None
        except asyncio.CancelledError:
            if is_cancelling():
                raise
            self._require_open()
            await sender  # it cancelled the call because its source failed
            raise
        finally:
            call.cancel()
            sender.cancel()

    async def close(self) -> None:
        loop = asyncio.get_running_loop()
        if cancels := [task for task in tuple(self._cancels) if task.get_loop() is loop]:
            await asyncio.wait(cancels)
        self._closed = True
        await self._channels.close()

    async def _exchange(self, frame: bytes, envelope: Envelope) -> bytes:
        """Sends a call until it is answered. Its request id keeps it from acting twice."""
        drops = 0
        while True:
            self._require_open()
            here = self._channels.current()
            if not drops:
                if (reply := await here.shortcut.exchange(frame)) is not None:
                    self._reached = True
                    here.vigil.heard()
                    return reply
                self._require_open()
            try:
                return await self._exchange_once(here, frame, envelope)
            except errors.Unavailable as error:
                here.idle.clear()
                drops += 1
                if here.vigil.has_given_up and here.line.is_silence(str(error)):
                    raise self._silence() from None
                if not self._reached or drops > MAX_DROPS or here.vigil.has_given_up:
                    raise
                await self.reconnect(here, error)

    async def reconnect(self, here: LoopChannel, drop: errors.Error) -> None:
        patience = self.dial.patience
        if self.dial.remote and here.line.is_silence(str(drop)):
            here.line.fell_silent()
            patience, drop = patience_after_silence(patience), self._silence()
        await asyncio.sleep(0.01)  # the channel learns of a drop after its calls do
        if not await self._await_reconnection(here.channel, patience):
            raise errors.Unavailable(self._obituary() or str(drop)) from None
        self._require_open()

    async def _exchange_once(self, here: LoopChannel, frame: bytes, envelope: Envelope) -> bytes:
        is_new = not here.idle
        lane = here.open_lane(metadata=envelope.to_metadata()) if is_new else here.idle.pop()
        here.vigil.watch(lane)
        try:
            reply = await (first_exchange if is_new else exchange)(lane, frame)
        except grpc.aio.AioRpcError as error:
            raise self.translate(error) from None
        except asyncio.CancelledError:
            lane.cancel()
            if not is_cancelling():
                self.explain_cancellation(here, lane)
            raise
        finally:
            here.vigil.release(lane)
        if not isinstance(reply, bytes):
            raise self.unavailable("it ended the stream")
        self._reached = True
        here.heard()
        here.shortcut.widen(envelope.token)
        if len(here.idle) < _MAX_IDLE_LANES:
            here.idle.append(lane)
        else:
            lane.cancel()
        return reply

    async def _await_reconnection(self, channel: grpc.aio.Channel, patience: float) -> bool:
        """Whether the channel is connected, after giving a dropped one time to come back."""
        give_up, pause = time.monotonic() + patience, 0.0005
        while not self._closed and channel.get_state(True) is not grpc.ChannelConnectivity.READY:
            if self._obituary() or time.monotonic() > give_up:
                return False
            await asyncio.sleep(pause := min(pause * 2, 0.01))
        return True

    async def _cancel(self, envelope: Envelope, request_id: str) -> None:
        request = daemon_pb2.CancelRequest(request_id=request_id)
        with contextlib.suppress(errors.Error):
            await self.call(_CANCEL, envelope, request, daemon_pb2.CancelResponse, timeout=2)

    def _require_open(self) -> None:
        if self._closed:
            raise errors.WrongState(
                "This connection to the daemon is closed. Use its sessions inside the "
                "`async with` of capd.launch or capd.connect."
            ) from None

    def explain_cancellation(self, here: LoopChannel, call: Lane) -> None:
        """Raises the reason, if it was this side that cancelled a gRPC call."""
        self._require_open()
        if call in here.vigil.stalled:
            raise self._silence() from None

    def _silence(self) -> errors.Unavailable:
        patience = self.dial.patience
        return self.unavailable(f"nothing has come from it for {patience:g} s, the CAPD_PATIENCE")

    def is_drop(self, error: grpc.aio.AioRpcError) -> bool:
        said = ERROR_KEY in dict(tuple(error.trailing_metadata() or ()))
        return not said and isinstance(self.translate(error), errors.Unavailable)

    def translate(self, error: grpc.aio.AioRpcError) -> errors.Error:
        kind = dict(tuple(error.trailing_metadata() or ())).get(ERROR_KEY)
        details = error.details() or error.code().name
        if isinstance(kind, str):
            return errors.from_kind(kind, details)
        if error.code() is grpc.StatusCode.RESOURCE_EXHAUSTED:
            return errors.LimitExceeded(details)
        if error.code() is grpc.StatusCode.UNIMPLEMENTED:
            return errors.Unsupported(f"The server at {self.target} lacks this call: {details}")
        return self.unavailable(details.rpartition("last error: ")[2])

    def unavailable(self, cause: str) -> errors.Unavailable:
        return errors.Unavailable(
            self._obituary()
            or f"The daemon at {self.target} cannot be reached ({cause}). "
            "Check that it is running and that the address is right."
        )


async def _send(call: Lane, request: Message | AsyncIterable[Message | Encoded]) -> None:
    try:
        if isinstance(request, Message):
            await write_unless_ended(call, request.SerializeToString())
        else:
            async for message in request:
                if not await write_unless_ended(call, message.SerializeToString()):
                    return
        with contextlib.suppress(grpc.aio.AioRpcError, grpc.aio.InternalError):
            await call.done_writing()
    except Exception:
        call.cancel()
        raise
