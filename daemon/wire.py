"""gRPC handlers for the router's routes: metadata, request ids and statuses."""

import asyncio
import contextlib
import functools
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, TypeAlias, TypeVar

import grpc
import grpc.aio
from google.protobuf.message import DecodeError, Message

from capd.core import errors
from capd.core.encoded import Encoded, field_header
from capd.core.metadata import Envelope
from capd.core.wire_errors import to_wire
from capd.daemon.call import Call
from capd.daemon.holds import Hold, Holds
from capd.daemon.replies import Outcome, Replies, Result
from capd.daemon.router import Router
from capd.daemon.statuses import Context, warn_sender, with_status
from capd.daemon.streams import Streams
from capd.protos import daemon_pb2

T = TypeVar("T")
Pieces: TypeAlias = tuple[bytes | memoryview, ...]

_CALLS = "/capd.v1.Daemon/Calls"
_STREAM = "/capd.v1.Daemon/Stream"
_CLOSE = "capd.v1.Session.Close"
_RESPONSE = daemon_pb2.Reply.RESPONSE_FIELD_NUMBER


class Wire(grpc.GenericRpcHandler):
    def __init__(self, router: Router) -> None:
        self._router = router
        # Of the calls that belong to no session. It lasts as long as the daemon, so it is small.
        self._replies = Replies(kept_ids=512)
        self._holds = Holds()
        self._streams = Streams(router)
        self._handlers: dict[str, Any] = {}
        for path, route in router.routes.items():
            if path == _CALLS:
                handler: Any = grpc.stream_stream_rpc_method_handler(with_status(self._calls))
            elif path == _STREAM:
                handler = grpc.stream_stream_rpc_method_handler(with_status(self._carry))
            elif route.streams_in or route.streams_out:
                stream = with_status(functools.partial(self._stream, path))
                handler = grpc.stream_stream_rpc_method_handler(stream)
            else:
                unary = with_status(functools.partial(self._unary, path))
                handler = grpc.unary_unary_rpc_method_handler(unary)
            self._handlers[path] = handler

    def service(self, handler_call_details: grpc.HandlerCallDetails) -> Any:
        return self._handlers.get(handler_call_details.method)

    async def _unary(self, path: str, request: bytes, context: Context) -> bytes:
        call = self._router.resolve(path, envelope_of(context))
        result: Result = await _awaited(functools.partial(self._attend, call, request))
        if isinstance(result, errors.Error):
            raise type(result)(str(result))
        return bytes(result)

    def hold(self, path: str, context: Context) -> contextlib.AbstractAsyncContextManager[Hold]:
        """Admits a stream that is no session's call."""
        return self._holds.hold(self._router.identify(path, envelope_of(context)))

    def hold_for(self, frame: bytes) -> contextlib.AbstractAsyncContextManager[Hold]:
        """Admits a shortcut's lane, on the token of its first Call."""
        return self._holds.hold(self._router.identify(_CALLS, Envelope(_parsed(frame).token)))

    async def _calls(self, _: object, context: Context) -> None:
        async with self.hold(_CALLS, context) as hold:
            while not hold.expired and (frame := await context.read()) is not grpc.aio.EOF:
                hold.busy = True
                reply: Pieces = await _awaited(functools.partial(self.answer, frame))
                hold.busy = False
                await context.write(b"".join(reply))

    async def _carry(self, _: object, context: Context) -> None:
        async with self.hold(_STREAM, context):
            await self._streams.serve(context)

    def answer(self, frame: bytes, send: Callable[[Pieces], None]) -> Callable[[], None]:
        """Begins a Call, whose Reply goes to `send`. Gives what to call if its connection drops."""
        try:
            return self._attend(*self._unwrap(frame), lambda result: send(_reply(result)))
        except errors.Error as error:
            send(_reply(error))
            return lambda: None

    def _unwrap(self, frame: bytes) -> tuple[Call, bytes]:
        inner = _parsed(frame)
        envelope = Envelope(inner.token, inner.session, inner.capability, inner.request_id)
        call = self._router.resolve(inner.method, envelope)
        if call.route.streams_in or call.route.streams_out:
            raise errors.InvalidArgument(
                f"{call.route.name} streams. Call it as an RPC of its own."
            )
        return call, inner.request

    def _attend(
        self, call: Call, request: bytes, deliver: Callable[[Result], None]
    ) -> Callable[[], None]:
        def conclude(outcome: Outcome) -> None:
            deliver(call.cancellation() if outcome.cancelled() else outcome.result())

        def desert() -> None:
            if outcome.remove_done_callback(conclude):
                call.listeners, call.deserted_at = call.listeners - 1, time.monotonic()
                if not lasting:  # any other goes on, for a retry to find
                    outcome.cancel()

        replies = call.owner.replies[call.role] if call.owner else self._replies
        lasting = bool(call.request_id) and not call.route.repeatable
        fingerprint = hash((call.route.name, call.capability, request)) if lasting else 0
        first = replies.find(call.request_id, fingerprint) if lasting else None
        outcome = first or self._begin(call, request)
        outcome.add_done_callback(conclude)  # before any bookkeeping
        if lasting and not first:
            replies.remember(call.request_id, fingerprint, outcome)
        elif call.owner and isinstance(first, asyncio.Task):
            retry, call = call, call.owner.running_calls().get(first, call)
            call.listeners += call is not retry
            call.session.renew()
        return desert

    def _begin(self, call: Call, request: bytes) -> Outcome:
        async def serve() -> Result:
            try:
                response = await self._router.serve(call, call.route.parse(request))
                if isinstance(response, Encoded):
                    return response.data
                return response.SerializeToString()
            except errors.Error as error:
                return errors.from_kind(errors.kind_of(error), str(error))
            except asyncio.CancelledError:
                return call.cancellation()

        if call.route.in_session and call.route.name != _CLOSE:
            return call.session.run(call, serve())
        return asyncio.create_task(serve())

    async def _stream(self, path: str, _: object, context: Context) -> None:
        try:
            await self._serve_stream(self._router.resolve(path, envelope_of(context)), context)
        except errors.Error as error:
            if self._router.routes[path].streams_in:
                await warn_sender(error, context)
            raise

    async def _serve_stream(self, call: Call, context: Context) -> None:
        async def requests() -> AsyncIterator[Message]:
            while (frame := await context.read()) is not grpc.aio.EOF:
                yield call.route.parse(frame)

        async def serve() -> None:
            with contextlib.suppress(grpc.aio.BaseError):  # the client has gone
                await self._router.relay(call, requests(), context.write)

        await _unless_interrupted(call, call.session.run(call, serve()))


def _reply(result: Result) -> Pieces:
    """In pieces, so that a large one need not be copied."""
    if isinstance(result, errors.Error):
        return (daemon_pb2.Reply(error=to_wire(result)).SerializeToString(),)
    return field_header(_RESPONSE, len(result)), result


async def _awaited(begin: Callable[[Callable[[T], None]], Callable[[], None]]) -> T:
    """What `Wire.answer`, or the like, delivers."""
    delivery: asyncio.Future[T] = asyncio.get_running_loop().create_future()
    desert = begin(lambda value: None if delivery.done() else delivery.set_result(value))
    try:
        return await delivery
    finally:
        desert()


def _parsed(frame: bytes) -> daemon_pb2.Call:
    try:
        return daemon_pb2.Call.FromString(frame)
    except DecodeError:
        raise errors.InvalidArgument("The message is not a valid capd.v1.Call.") from None


def envelope_of(context: Context) -> Envelope:
    return Envelope.from_metadata(tuple(context.invocation_metadata() or ()))


async def _unless_interrupted(call: Call, outcome: Awaitable[T]) -> T:
    try:
        return await outcome
    except asyncio.CancelledError:
        task = asyncio.current_task()
        if task is None or task.cancelling():
            raise
        raise call.cancellation() from None
