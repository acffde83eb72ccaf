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

from capd.client.channels import Channels, Lane, LoopChannel
from capd.core import errors
from capd.core.capability import Response
from capd.core.encoded import fields
from capd.core.limits import MAX_MESSAGE_BYTES, MIB
from capd.core.metadata import EARLY_ERROR_KEY, ERROR_KEY, Envelope
from capd.protos import common_pb2, daemon_pb2

CHANNEL_OPTIONS = (
    ("grpc.max_receive_message_length", -1),
    ("grpc.keepalive_time_ms", 10_000),
    ("grpc.keepalive_timeout_ms", 10_000),
    ("grpc.http2.ping_timeout_ms", 10_000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.min_reconnect_backoff_ms", 5_000),  # despite its name, the deadline for connecting
    ("grpc.max_reconnect_backoff_ms", 300),
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.enable_http_proxy", 0),
    ("grpc.enable_retries", 0),
)
_RECONNECT_SECONDS = 3.0
_MAX_DROPS = 20
_MAX_IDLE_LANES = 64
_LARGE_BYTES = 1 << 16
_CANCEL = "/capd.v1.Session/Cancel"


class Connection:
    def __init__(
        self, target: str, obituary: Callable[[], str | None] = lambda: None, shortcut: str = ""
    ) -> None:
        """For a daemon that this process launched, `obituary` says how it ended, if it has, and
        `shortcut` names its socket for calls."""
        self.target = target
        self._obituary = obituary
        self._channels = Channels(target, CHANNEL_OPTIONS, shortcut)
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
        request_id = f"{self.name}-{next(self._sent)}"
        frame = daemon_pb2.Call(
            method=path,
            token=envelope.token,
            session=envelope.session,
            capability=envelope.capability,
            request_id=request_id,
            request=request.SerializeToString(),
        ).SerializeToString()
        if len(frame) > MAX_MESSAGE_BYTES:
            raise errors.LimitExceeded(
                f"The request to {path} has {len(frame)} bytes, and a message may have "
                f"{MAX_MESSAGE_BYTES // MIB} MiB. Send large data as a file."
            )
        try:
            async with asyncio.timeout(timeout):
                answer = await self._exchange(frame, envelope)
        except (TimeoutError, asyncio.CancelledError) as error:
            if envelope.session and path != _CANCEL and not self._closed:
                task = asyncio.create_task(self._cancel(envelope, request_id))
                self._cancels.add(task)
                task.add_done_callback(self._cancels.discard)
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
            raise errors.from_kind(reply.error.kind, reply.error.message)
        return response.FromString(reply.response)

    async def stream(
        self,
        path: str,
        envelope: Envelope,
        request: Message | AsyncIterable[Message],
        response: type[Response],
    ) -> AsyncGenerator[Response, None]:
        self._require_open()
        channel = self._channels.current().channel
        await self._await_reconnection(channel)
        open_call: Any = channel.stream_stream(path)
        call = open_call(metadata=envelope.to_metadata())
        sender = asyncio.create_task(_send(call, request))
        try:
            if early := (await call.initial_metadata()).get(EARLY_ERROR_KEY):
                failure = common_pb2.Error.FromString(early)
                raise errors.from_kind(failure.kind, failure.message)
            while (frame := await call.read()) is not grpc.aio.EOF:
                yield response.FromString(frame)
        except grpc.aio.AioRpcError as error:
            raise self._translate(error) from None
        except asyncio.CancelledError:
            if _is_cancelling():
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
            if here.shortcut and not drops:
                if (reply := await here.shortcut.exchange(frame)) is not None:
                    self._reached = True
                    return reply
                self._require_open()
            try:
                return await self._exchange_once(here, frame, envelope)
            except errors.Unavailable as error:
                here.idle.clear()
                drops += 1
                if not self._reached or drops > _MAX_DROPS:
                    raise
                await asyncio.sleep(0.01)  # the channel learns of a drop after its calls do
                if not await self._await_reconnection(here.channel):
                    raise errors.Unavailable(self._obituary() or str(error)) from None

    async def _exchange_once(self, here: LoopChannel, frame: bytes, envelope: Envelope) -> bytes:
        lane = here.idle.pop() if here.idle else here.open_lane(metadata=envelope.to_metadata())
        try:
            await _write(lane, frame)
            reply = await lane.read()
        except grpc.aio.AioRpcError as error:
            raise self._translate(error) from None
        except asyncio.CancelledError:
            lane.cancel()
            if not _is_cancelling():
                self._require_open()
            raise
        if not isinstance(reply, bytes):
            raise self._unavailable("it ended the stream")
        self._reached = True
        if len(here.idle) < _MAX_IDLE_LANES:
            here.idle.append(lane)
        else:
            lane.cancel()
        return reply

    async def _await_reconnection(self, channel: grpc.aio.Channel) -> bool:
        """Whether the channel is connected, after giving a dropped one time to come back."""
        give_up = time.monotonic() + _RECONNECT_SECONDS
        while not self._closed and channel.get_state(True) is not grpc.ChannelConnectivity.READY:
            if self._obituary() or time.monotonic() > give_up:
                return False
            await asyncio.sleep(0.01)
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

    def _translate(self, error: grpc.aio.AioRpcError) -> errors.Error:
        kind = dict(tuple(error.trailing_metadata() or ())).get(ERROR_KEY)
        details = error.details() or error.code().name
        if isinstance(kind, str):
            return errors.from_kind(kind, details)
        if error.code() is grpc.StatusCode.RESOURCE_EXHAUSTED:
            return errors.LimitExceeded(details)
        if error.code() is grpc.StatusCode.UNIMPLEMENTED:
            return errors.Unsupported(f"The server at {self.target} lacks this call: {details}")
        return self._unavailable(details.rpartition("last error: ")[2])

    def _unavailable(self, cause: str) -> errors.Unavailable:
        return errors.Unavailable(
            self._obituary()
            or f"The daemon at {self.target} cannot be reached ({cause}). "
            "Check that it is running and that the address is right."
        )


def _is_cancelling() -> bool:
    """gRPC also raises CancelledError in a task that nobody cancelled, when its call was."""
    task = asyncio.current_task()
    return task is not None and task.cancelling() > 0


async def _write(call: Lane, frame: bytes) -> bool:
    """False if the call has ended. The next read says why."""
    try:
        await call.write(frame)
    except (asyncio.InvalidStateError, grpc.aio.AioRpcError):
        return False
    return True


async def _send(call: Lane, request: Message | AsyncIterable[Message]) -> None:
    try:
        if isinstance(request, Message):
            await _write(call, request.SerializeToString())
        else:
            async for message in request:
                if not await _write(call, message.SerializeToString()):
                    return
        with contextlib.suppress(grpc.aio.AioRpcError):
            await call.done_writing()
    except Exception:
        call.cancel()
        raise
