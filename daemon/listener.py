"""The gRPC server: its one public address, TLS, health and reflection."""

import contextlib
import dataclasses
import errno
import os
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

import grpc
import grpc.aio
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection, reflection_pb2

from capd.core import errors
from capd.core.address import Address
from capd.core.limits import MAX_MESSAGE_BYTES
from capd.core.shortcut import private_grpc
from capd.core.tls import read_authorities, read_identity
from capd.daemon.front_door import FrontDoor, bind
from capd.daemon.router import Router
from capd.daemon.shortcut import Shortcuts
from capd.daemon.statuses import Context, with_status
from capd.daemon.wire import Wire

_OPTIONS = (
    ("grpc.so_reuseport", 0),  # or a second daemon would silently share the port
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    ("grpc.keepalive_time_ms", 30_000),
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.http2.max_ping_strikes", 0),
)
_REFLECTION = ("grpc.reflection.v1.ServerReflection", reflection.SERVICE_NAME)  # the same messages
_MAX_HEALTH_WATCHERS = 1024


@dataclasses.dataclass(frozen=True)
class ServerTLS:
    key: bytes = dataclasses.field(repr=False)
    chain: bytes
    client_authorities: bytes | None


def read_tls(
    address: Address, cert: str | None, key: str | None, client_ca: str | None
) -> ServerTLS | None:
    if cert is None and key is None and client_ca is None and not address.secure:
        return None
    if not cert:
        raise errors.InvalidArgument("TLS needs the daemon's own --tls-cert and --tls-key.")
    if address.path or address.secure is False:
        raise errors.InvalidArgument(f"{address.url} cannot have TLS. Give --listen HOST:PORT.")
    authorities = None if client_ca is None else read_authorities(client_ca)
    return ServerTLS(*read_identity(cert, key), authorities)


class _Health(health.aio.HealthServicer):
    """It needs no token, so its streams have a bound of their own."""

    _watching = 0

    async def Watch(self, request: Any, context: Any) -> None:
        if self._watching >= _MAX_HEALTH_WATCHERS:
            await context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, "Too many watch. Use Check.")
        self._watching += 1
        try:
            await super().Watch(request, context)
        finally:
            self._watching -= 1


@contextlib.asynccontextmanager
async def listen(
    router: Router, address: Address, tls: ServerTLS | None, private_name: str
) -> AsyncIterator[tuple[str, Callable[[], Awaitable[None]]]]:
    """Serves the router. Gives the URL, and the function that turns health to NOT_SERVING."""
    server = grpc.aio.server(options=_OPTIONS)
    services = sorted({route.service for route in router.routes.values()})
    wire = Wire(router)
    server.add_generic_rpc_handlers([wire, *_reflection(wire, services)])
    status: Any = _Health()
    for service in services:
        await status.set(service, health_pb2.HealthCheckResponse.SERVING)
    health_pb2_grpc.add_HealthServicer_to_server(status, server)
    server.add_insecure_port(private_grpc(private_name))
    shortcuts = Shortcuts(wire)
    async with contextlib.AsyncExitStack() as stack:
        try:
            if tls or address.path:
                port = _bind_grpc(server, address, tls)
            else:
                listeners = bind(address, stack.enter_context(contextlib.ExitStack()))
                port = listeners[0].getsockname()[1]
        except (OSError, RuntimeError) as error:
            raise cannot_listen(address, error, "--listen") from None
        await stack.enter_async_context(shortcuts.serving(private_name))
        if not (tls or address.path):
            await stack.enter_async_context(FrontDoor(private_name, shortcuts.take).open(listeners))
        await server.start()
        try:
            bound = dataclasses.replace(address, port=port, secure=tls is not None)
            yield bound.url, status.enter_graceful_shutdown
        finally:
            await status.enter_graceful_shutdown()
            await server.stop(0.05)  # long enough to tell callers that their sessions ended


def _reflection(wire: Wire, services: list[str]) -> list[Any]:
    names = [*services, health.SERVICE_NAME, reflection.SERVICE_NAME]
    servicer: Any = reflection.aio.ReflectionServicer(names)

    async def reflect(requests: object, context: Context) -> None:
        try:
            held = wire.hold("", context)
        except errors.SessionClosed as error:  # clients take NOT_FOUND for an unknown service
            raise errors.Unauthenticated(str(error)) from None
        async with held:
            async for response in servicer.ServerReflectionInfo(requests, context):
                await context.write(response)

    handler: Any = grpc.stream_stream_rpc_method_handler(
        with_status(reflect),
        reflection_pb2.ServerReflectionRequest.FromString,
        reflection_pb2.ServerReflectionResponse.SerializeToString,
    )
    methods = {"ServerReflectionInfo": handler}
    return [grpc.method_handlers_generic_handler(name, methods) for name in _REFLECTION]


def _bind_grpc(server: grpc.aio.Server, address: Address, tls: ServerTLS | None) -> int:
    """The address is tried first, as gRPC does not say why it cannot bind, is content with some of
    a name's addresses, and takes over a Unix socket that is in use."""
    if tls is None:
        with socket.socket(socket.AF_UNIX) as probe:
            if probe.connect_ex(address.path) == 0:
                raise OSError(errno.EADDRINUSE, "")
        os.stat(os.path.dirname(address.path))
        return server.add_insecure_port(address.target)
    with contextlib.ExitStack() as probes:
        bind(address, probes)
    mutual = tls.client_authorities is not None
    pairs = [(tls.key, tls.chain)]
    credentials = grpc.ssl_server_credentials(pairs, tls.client_authorities, mutual)
    return server.add_secure_port(address.target, credentials)


def cannot_listen(address: Address, error: Exception, flag: str) -> errors.Error:
    if getattr(error, "errno", None) == errno.EADDRINUSE:
        what = "socket" if address.path else "port"
        cause = f"the {what} is in use. Stop what is listening there, or choose another"
    else:
        cause = (
            f"{getattr(error, 'strerror', None) or 'it cannot be bound'}. Choose another address"
        )
    return errors.Unavailable(f"Cannot listen on {address.target}: {cause} with {flag}.")
