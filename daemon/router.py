"""The one path that every call takes: rights, steps, the service, and the trace."""

import asyncio
import contextlib
import errno
import logging
import resource
import time
from collections.abc import (
    AsyncGenerator,
    AsyncIterable,
    AsyncIterator,
    Awaitable,
    Callable,
    Mapping,
)
from typing import Any, Protocol, cast

from google.protobuf.descriptor import ServiceDescriptor
from google.protobuf.message import Message

from capd.core import blame, errors
from capd.core.capability import Capability, Service
from capd.core.encoded import Encoded
from capd.core.metadata import Envelope
from capd.core.role import Role
from capd.daemon.call import Call
from capd.daemon.logs import current_session
from capd.daemon.routes import Route, routes_of
from capd.daemon.session import LiveSession
from capd.daemon.sessions import Sessions
from capd.daemon.trace import Entry
from capd.daemon.watching import Watcher
from capd.protos.daemon_pb2 import SessionInfo

_log = logging.getLogger("capd")


class Servicer(Protocol):
    """One of the daemon's own services. Its methods are written as a `Service`'s are."""

    @property
    def descriptor(self) -> ServiceDescriptor: ...


class Router:
    def __init__(self, sessions: Sessions, capabilities: Mapping[str, Capability]) -> None:
        self.sessions = sessions
        self.watcher: Watcher | None = None
        self.routes: dict[str, Route] = {}
        self._names: dict[str, list[str]] = {}
        for name, capability in capabilities.items():
            self.routes.update(routes_of(capability.descriptor))
            self._names.setdefault(capability.descriptor.full_name, []).append(name)

    def mount(self, servicer: Servicer, *, in_session: bool = True) -> None:
        self.routes.update(routes_of(servicer.descriptor, servicer, in_session))

    def resolve(self, path: str, envelope: Envelope) -> Call:
        """Finds who calls, and what. Whether they may is decided when the call is served."""
        try:
            return self._resolve(path, envelope)
        except errors.Error as error:
            self._refused(path, error)
            raise

    def identify(self, path: str, envelope: Envelope) -> LiveSession | None:
        """The session of an agent's token, or None for the controller's."""
        try:
            return self._caller(envelope)[1]
        except errors.Error as error:
            self._refused(path, error)
            raise

    def _refused(self, path: str, error: errors.Error) -> None:
        if self.watcher:
            self.watcher.refused(self.routes[path].name if path in self.routes else "other", error)

    def _caller(self, envelope: Envelope) -> tuple[Role, LiveSession | None]:
        role, session = self.sessions.identify(envelope.token)
        if session and envelope.session not in ("", session.id):
            raise errors.PermissionDenied("This agent token belongs to another session.")
        return role, session

    def _resolve(self, path: str, envelope: Envelope) -> Call:
        role, session = self._caller(envelope)
        route = self.route(path)
        if route.in_session and not session:
            session = self.sessions.require(envelope.session)
        capability = self.capability(route, envelope.capability, session)
        return Call(route, role, session, capability, envelope.request_id)

    def route(self, path: str) -> Route:
        if path not in self.routes:
            raise errors.NotFound(
                f"This daemon does not serve {path:.200}. Its manifest lists its capabilities."
            )
        return self.routes[path]

    def capability(self, route: Route, name: str, session: LiveSession | None) -> str:
        if route.servicer is not None or session is None:
            return ""
        names = self._names[route.service]
        name = name or names[0]
        if name not in names or name not in session.capabilities:
            fitting = (name for name in names if name in session.capabilities)
            raise errors.unknown(f"{route.service} capability", name[:80], fitting)
        return name

    async def serve(self, call: Call, request: Message) -> Message | Encoded:
        recording = _Recording(call, self.watcher)
        with recording as entry:
            entry.add(entry.requests, request)
            servicer = await self._admit(call)
            serving = getattr(servicer, call.route.handler)(request, call)
            if call.capability and call.capability in call.session.facilities.sandboxed:
                serving = call.session.notices.explain(serving, call.role)
            response: Message | Encoded = await serving
            entry.add(entry.responses, _for_trace(servicer, response))
            if not isinstance(response, Encoded):
                recording.response = response
            return response

    async def relay(
        self, call: Call, requests: AsyncIterator[Message], send: Callable[[bytes], Awaitable[None]]
    ) -> None:
        """Serves a streaming call to its end."""
        request = requests if call.route.streams_in else await anext(requests, None)
        if request is None:
            raise errors.InvalidArgument(f"{call.route.name} needs a request.")
        async with contextlib.aclosing(self.serve_stream(call, request)) as responses:
            async for response in responses:
                await send(response.SerializeToString())

    async def serve_stream(
        self, call: Call, request: Message | AsyncIterable[Message]
    ) -> AsyncGenerator[Message | Encoded, None]:
        with _Recording(call, self.watcher) as entry:

            async def recorded(requests: AsyncIterable[Message]) -> AsyncIterator[Message]:
                async for message in requests:
                    call.session.renew()
                    if not call.translated:
                        entry.add(entry.requests, message)
                    yield message

            if isinstance(request, Message):
                entry.add(entry.requests, request)
            else:
                request = recorded(request)
            servicer = await self._admit(call)
            result = getattr(servicer, call.route.handler)(request, call)
            responses = result if call.route.streams_out else _only(result)
            async with contextlib.aclosing(responses):
                async for response in responses:
                    if call.capability and call.capability in call.session.facilities.sandboxed:
                        await call.session.notices.explain_part(response, call.role)
                    if not call.translated:
                        entry.add(entry.responses, _for_trace(servicer, response))
                    yield response

    async def _admit(self, call: Call) -> object:
        route = call.route
        if call.owner:
            call.owner.admit(call)
        if route.step:
            call.take_steps(1)
        return route.servicer or await call.session.service(call)


class _Recording:
    """Writes a call to its session's trace, and turns a stray exception into a capd error."""

    __slots__ = ("_call", "_entry", "_watcher", "response")

    def __init__(self, call: Call, watcher: Watcher | None) -> None:
        self._watcher = watcher
        self.response: Message | None = None
        if call.owner:
            current_session.set(call.owner.id)
        route = call.route
        # Bookkeeping, such as reading the trace, is not part of what happened in the session.
        traced = route.in_session and not (route.servicer and route.repeatable)
        self._call = call
        self._entry = Entry(traced)

    def __enter__(self) -> Entry:
        return self._entry

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        call = self._call
        failure = None if error is None else _as_capd_error(call, error)
        if self._entry.traced:
            call.session.trace.record(call, self._entry, failure)
        if self._watcher:
            self._watcher.ended(call, time.monotonic() - self._entry.began, self.response, failure)
        if failure and failure is not error and isinstance(error, Exception):
            raise failure from None


def _as_capd_error(call: Call, error: BaseException) -> errors.Error:
    if isinstance(error, errors.Error):
        return error
    if isinstance(error, asyncio.CancelledError | GeneratorExit):
        return call.cancellation()
    if isinstance(error, OSError) and error.errno == errno.EMFILE:
        _log.warning("%s failed. %s", call.route.name, failure := _out_of_descriptors())
        return failure
    _log.error("%s failed.", call.route.name, exc_info=error)
    return errors.InternalError(f"{call.route.name} failed: {blame.describe(error)}")


def _out_of_descriptors() -> errors.Error:
    """Not a plain `LimitExceeded`, which would be held against the agent."""
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return errors.DaemonFull(
        f"The daemon has run out of file descriptors: it may have {limit}. Run fewer sessions at "
        "once, or start it with a higher hard limit (ulimit -Hn, or Docker's --ulimit nofile=)."
    )


def _for_trace(servicer: object, response: Message | Encoded) -> Message | Encoded:
    if isinstance(response, Encoded):
        return response if response.traced is None else Encoded(response.traced)
    if isinstance(response, SessionInfo):  # without its token
        return SessionInfo(id=response.id, prompt_json=response.prompt_json)
    return servicer.for_trace(response) if isinstance(servicer, Service) else response


async def _only(response: Any) -> AsyncGenerator[Message, None]:
    yield cast(Message, await response)
