"""`Daemon.Stream`: streaming calls that outlive their connection, for their caller to pick up."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Callable
from typing import cast

import grpc.aio
from google.protobuf.message import Message

from capd.core import errors
from capd.core.ledger import END, LoopLedger, framed, parse_frame
from capd.core.metadata import Envelope
from capd.core.role import Role
from capd.core.wire_errors import to_wire
from capd.daemon.call import Call
from capd.daemon.router import Router
from capd.daemon.statuses import Context
from capd.protos.daemon_pb2 import StreamFrame

_LINGER_SECONDS = 30
_MAX_STREAMS = 1024  # of one role in one session, with those that have ended unheard
_log = logging.getLogger("capd")


class _Carried:
    """A call, and the connection that has it at present."""

    def __init__(self, router: Router, call: Call, forget: Callable[[], None]) -> None:
        self.call = call
        self._router = router
        self._forget = forget
        self._ledger = LoopLedger()
        self._holder: asyncio.Task[None] | None = None
        self._linger: asyncio.TimerHandle | None = None
        self._ending: asyncio.Task[None] | None = None
        self._task = call.session.run(call, self._serve())
        self._task.add_done_callback(self._end)

    async def attach(self, first: StreamFrame, context: Context) -> None:
        """Returns when the caller leaves, or when another connection takes over."""
        if self._holder:
            self._holder.cancel()
        if self._linger:
            self._linger.cancel()
        holder = self._holder = asyncio.create_task(self._exchange(first, context))
        try:
            await asyncio.wait([holder])
        finally:
            holder.cancel()
            if self._holder is holder and not self._ledger.leaving:
                self._linger = asyncio.get_running_loop().call_later(_LINGER_SECONDS, self._drop)
        if not holder.cancelled():
            holder.result()

    async def _exchange(self, first: StreamFrame, context: Context) -> None:
        ledger = self._ledger

        async def write_all(hello: bytes, restarts: int) -> None:
            with contextlib.suppress(grpc.aio.BaseError):  # the client has gone
                await context.write(hello)
                await ledger.write_all(context.write, restarts)

        ledger.restart()
        hello = StreamFrame(taken=ledger.taken).SerializeToString()
        writer = asyncio.create_task(write_all(hello, ledger.restarts))
        try:
            ledger.receive(StreamFrame(taken=first.taken).SerializeToString())
            while (data := await context.read()) is not grpc.aio.EOF:
                ledger.receive(data)
                if ledger.heard_leave:
                    self._drop()
                    return
        except errors.Error:
            self._drop()
            raise
        finally:
            writer.cancel()

    async def _serve(self) -> errors.Error | None:
        async def requests() -> AsyncIterator[Message]:
            while isinstance(taken := await self._ledger.next_taken(), memoryview):
                yield self.call.route.parse(cast(bytes, taken))
            if taken is None:  # the caller gave up, which must not pass for the end of its input
                raise asyncio.CancelledError

        try:
            await self._router.relay(
                self.call, requests(), lambda response: self._ledger.send(framed(response))
            )
        except errors.Error as error:
            return errors.from_kind(errors.kind_of(error), str(error))
        return None

    def _end(self, task: "asyncio.Task[errors.Error | None]") -> None:
        error = self.call.cancellation() if task.cancelled() else task.result()
        if not self._ledger.leaving:
            frame = (
                StreamFrame(end=True, error=to_wire(error)).SerializeToString() if error else END
            )
            self._ending = asyncio.create_task(self._ledger.send(frame))

    def _drop(self) -> None:
        if self._ledger.leaving:
            return
        if self.call.interruption is None:  # a second cancel would cut its clean-up short
            self.call.interruption = self.call.cancellation()
            self._task.cancel()
        if self._ending:
            self._ending.cancel()
        self._ledger.leave()
        self._holder = self._linger = None
        self._forget()


class Streams:
    def __init__(self, router: Router) -> None:
        self._router = router
        self._carried: dict[tuple[str, Role], dict[str, _Carried]] = {}

    async def serve(self, context: Context) -> None:
        if (data := await context.read()) is grpc.aio.EOF:
            return
        first = parse_frame(data)
        wanted = first.call
        if not wanted.method or not wanted.request_id:
            raise errors.InvalidArgument("A stream's first frame needs a method and a request id.")
        envelope = Envelope(wanted.token, wanted.session, wanted.capability, wanted.request_id)
        call = self._router.resolve(wanted.method, envelope)
        if not call.route.in_session or not (call.route.streams_in or call.route.streams_out):
            raise errors.InvalidArgument(f"{call.route.name} is no streaming call of a session.")
        await self._find(call, first.resume).attach(first, context)

    def _find(self, call: Call, resume: bool) -> _Carried:
        key, id = (call.session.id, call.role), call.request_id
        carried = self._carried.get(key, {})
        if known := carried.get(id):
            if (known.call.route, known.call.capability) != (call.route, call.capability):
                raise errors.InvalidArgument(
                    f"The request id {id!r} was used for another call. Give each its own."
                )
            call.session.renew()
            fields = {"event": "resumed", "session": call.session.id, "method": call.route.name}
            _log.info("%s goes on over a new connection.", call.route.name, extra=fields)
            return known
        if resume:
            raise errors.Unavailable(
                f"{call.route.name} was given up, since its connection was down for over "
                f"{_LINGER_SECONDS} s. Call it again."
            )
        if len(carried) >= _MAX_STREAMS:
            raise errors.LimitExceeded(f"A session serves at most {_MAX_STREAMS} streams at once.")
        replies = call.session.replies[call.role]
        replies.find(id, 0)  # raises if the id has been used
        replies.forbid(id)

        def forget() -> None:
            del carried[id]
            if not carried:
                del self._carried[key]

        carried[id] = _Carried(self._router, call, forget)
        self._carried[key] = carried
        return carried[id]
