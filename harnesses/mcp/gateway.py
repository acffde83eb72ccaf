"""A session's MCP server, over Streamable HTTP."""

import asyncio
import hmac
import socket
from typing import Any

from capd.core.limits import MAX_MESSAGE_BYTES
from capd.harnesses.gateway import Gateway
from capd.harnesses.mcp.server import server_of
from capd.harnesses.remote_kit import RemoteKit
from capd.protos.daemon_pb2 import EndpointInfo

_KEEP_ALIVE_SECONDS = 300  # longer than clients keep a connection, so that they close it first


class McpGateway(Gateway):
    async def describe(self) -> EndpointInfo:
        await self._kit()
        return EndpointInfo(url="http://{host}:{port}" + self._path())

    async def serve(self, connection: socket.socket) -> None:
        from mcp.server.transport_security import TransportSecuritySettings

        server = server_of(await self._kit())
        app = server.streamable_http_app(
            streamable_http_path=self._path(),
            stateless_http=True,  # the session holds the state
            json_response=True,  # clients cap an event of a stream at less than a screenshot
            json_cancel_on_disconnect=True,
            max_request_body_size=MAX_MESSAGE_BYTES // 2,
            # A web page always sends its Origin, and after DNS rebinding its own Host.
            transport_security=TransportSecuritySettings(
                allowed_hosts=["127.0.0.1:*", "localhost:*"], allowed_origins=[]
            ),
        )
        async with server.session_manager.run():
            await _serve_http(app, connection)

    def _path(self) -> str:
        """It is a password too, since every user of the caller's machine can reach the port."""
        return f"/{hmac.digest(self.secret, b'path', 'sha256')[:16].hex()}/mcp"

    async def _kit(self) -> RemoteKit:
        return await RemoteKit.open(self.session, list(filter(None, self.choice.split(","))))


async def _serve_http(app: Any, connection: socket.socket) -> None:
    from uvicorn import Config
    from uvicorn.protocols.http.h11_impl import H11Protocol
    from uvicorn.server import ServerState

    ended = asyncio.Event()

    class Http(H11Protocol):
        def connection_lost(self, exc: Exception | None) -> None:
            super().connection_lost(exc)
            ended.set()

    config = Config(
        app,
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
    )
    state = ServerState()
    loop = asyncio.get_running_loop()
    await loop.connect_accepted_socket(lambda: Http(config, state, {}), connection.dup())
    await ended.wait()
    if state.tasks:
        await asyncio.wait(state.tasks, timeout=1)
    for request in state.tasks:
        request.cancel()
