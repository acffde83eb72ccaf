"""One session's proxy: CONNECT tunnels and plain HTTP, to the hosts that its policy allows."""

import asyncio
import contextlib
import http
import logging
import re
import resource
import socket
from collections.abc import Callable

import h11

from capd.core import errors
from capd.core.network import NetworkPolicy, parse_host
from capd.daemon.network.destinations import Denied, Destinations, Target, Unreachable
from capd.daemon.network.dialing import Way, describe, dial
from capd.daemon.network.streams import Stream, race

_REQUEST_SECONDS = 60.0
_MOST_TURNED_AWAY = 16  # at once; the others wait in the listener's backlog
_AUTHORITY = re.compile(r"(?:\[(?P<address>[^]]+)\]|(?P<name>[^:]+))(?::(?P<port>[0-9]{0,5}))?")
_URL = re.compile(r"http://(?:[^/?#]*@)?(?P<authority>[^/?#]*)(?P<path>[^#]*).*", re.IGNORECASE)
_FOR_ONE_HOP = frozenset(
    b"connection keep-alive proxy-authenticate proxy-authorization proxy-connection upgrade".split()
)
_log = logging.getLogger("capd")


class Proxy:
    def __init__(
        self,
        listener: socket.socket,
        policy: NetworkPolicy,
        most_connections: int,
        tell: Callable[[errors.Error], str],
    ) -> None:
        """Takes `listener` over. `tell` reports a refusal, and returns what the client may read."""
        self._listener = listener
        self._destinations = Destinations(policy)
        self._most = most_connections
        self._tell = tell
        self._admitted: set[asyncio.Task[None]] = set()
        self._turned_away: set[asyncio.Task[None]] = set()
        self._loop = asyncio.get_running_loop()
        self._closed = False
        listener.setblocking(False)
        self._listen()

    def switch_to(self, policy: NetworkPolicy) -> None:
        """Ends the connections that the last policy allowed."""
        self._destinations = Destinations(policy)
        for task in self._admitted | self._turned_away:
            task.cancel()

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self._loop.remove_reader(self._listener.fileno())
            self._listener.close()
            self.switch_to(NetworkPolicy())

    def _listen(self) -> None:
        if not self._closed:
            self._loop.add_reader(self._listener.fileno(), self._accept)

    def _pause(self) -> None:
        self._loop.remove_reader(self._listener.fileno())
        self._loop.call_later(0.05, self._listen)

    def _accept(self) -> None:
        admitted = len(self._admitted) < self._most and _ALL.has_room(len(self._admitted))
        if not admitted and len(self._turned_away) >= _MOST_TURNED_AWAY:
            self._pause()
            return
        try:
            connection, _ = self._listener.accept()
        except BlockingIOError:
            return
        except OSError:  # no descriptor is left
            self._pause()
            return
        group = self._admitted if admitted else self._turned_away
        task = asyncio.create_task(self._serve(connection, admitted))
        group.add(task)
        _ALL.count += 1

        def forget(task: asyncio.Task[None]) -> None:
            group.discard(task)
            _ALL.count -= 1
            connection.close()

        task.add_done_callback(forget)

    async def _serve(self, connection: socket.socket, admitted: bool) -> None:
        client = None
        try:
            client = Stream(await asyncio.open_connection(sock=connection), h11.SERVER)
            while await self._answer(client, admitted):
                client.http.start_next_cycle()
            await client.finish()
        except (OSError, h11.ProtocolError):
            pass  # one end has gone, and the other sees that from its connection
        except Exception:
            _log.exception("A session's proxy failed.")
        finally:
            if client:
                client.abort()

    async def _answer(self, client: Stream, admitted: bool) -> bool:
        """Serves one request. True if another may follow."""
        try:
            async with asyncio.timeout(_REQUEST_SECONDS if admitted else 2):
                request = await client.receive()
        except h11.RemoteProtocolError:
            request = None
        if isinstance(request, h11.ConnectionClosed):
            return False
        target = request and _target(request)
        if not target:
            usage = "This proxy takes CONNECT HOST:PORT, and requests for http:// URLs."
            await _reply(client, request, 400, usage)
            return False
        refusal: errors.Error
        if admitted:
            try:
                await self._forward(client, request, target)
                return (client.http.our_state, client.http.their_state) == (h11.DONE, h11.DONE)
            except Denied as why:
                status, text = 403, f"The network policy refused {target}: {why}."
                refusal = errors.PermissionDenied(text)
            except Unreachable as why:
                status, refusal = 502, errors.Unavailable(f"{target} cannot be reached: {why}.")
        else:
            status, refusal = 503, self._too_many()
        await _reply(client, request, status, self._tell(refusal))
        return False

    async def _forward(self, client: Stream, request: h11.Request, target: Target) -> None:
        tunnel = request.method == b"CONNECT"
        way = await dial(self._destinations, target, tunnel=tunnel)
        try:
            if tunnel:
                while not isinstance(await client.receive(), h11.EndOfMessage):
                    pass
                await client.send(h11.Response(status_code=200, headers=[], reason=b"OK"))
                await client.join(way.stream)
                await way.stream.finish()
            else:
                await race(_pass_response(way.stream, client), _pass_request(client, request, way))
        finally:
            way.stream.abort()

    def _too_many(self) -> errors.Error:
        return errors.LimitExceeded(
            f"A connection was refused: a session has at most {self._most} to the outside at "
            "once, Limits(connections=), and fewer while the daemon is short of descriptors."
        )


class _AllConnections:
    """Keeps all sessions' connections, two descriptors each, from starving the daemon."""

    count = 0

    def has_room(self, in_session: int) -> bool:
        return in_session < 4 or self.count < resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 4


_ALL = _AllConnections()


def _target(request: h11.Request) -> Target | None:
    text, default_port = request.target.decode(), 0
    if request.method != b"CONNECT":
        url = _URL.fullmatch(text)
        text, default_port = url["authority"] if url else "", 80
    if not (parts := _AUTHORITY.fullmatch(text)):
        return None
    host, port = parse_host(parts["address"] or parts["name"]), int(parts["port"] or default_port)
    return Target(host, port) if host is not None and 0 < port < 65536 else None


async def _pass_request(client: Stream, request: h11.Request, way: Way) -> None:
    """Returns if the client hangs up."""
    url = _URL.fullmatch(request.target.decode())
    assert url is not None
    path = url["path"] if url["path"].startswith("/") else f"/{url['path']}"
    # The URL's host is the one that was checked, whatever the client's header says.
    headers = [(b"Host", url["authority"].encode()), *_passed_on(request, b"host")]
    headers.append((b"Connection", b"close"))
    if way.upstream:
        path = f"http://{str(way.target).removesuffix(':80')}{path}"
        headers += way.upstream.headers
    event = h11.Request(method=request.method, target=path, headers=headers)
    while True:
        try:
            await way.stream.send(event)
        except OSError:  # a server may answer before it has read everything
            await asyncio.Future()
        if isinstance(event, h11.EndOfMessage):
            break
        event = await client.receive()
    await client.wait_for_hang_up()


async def _pass_response(server: Stream, client: Stream) -> None:
    event = None
    while not isinstance(event, h11.EndOfMessage):
        try:
            event = await server.receive()
        except (OSError, h11.ProtocolError) as error:
            if client.http.our_state is h11.SEND_RESPONSE:
                raise Unreachable(f"it gave no proper answer ({describe(error)})") from None
            raise
        if isinstance(event, h11.Response | h11.InformationalResponse):
            status, reason = event.status_code, event.reason
            event = type(event)(status_code=status, reason=reason, headers=_passed_on(event))
        await client.send(event)


def _passed_on(
    message: h11.Request | h11.Response | h11.InformationalResponse, *left_out: bytes
) -> list[tuple[bytes, bytes]]:
    dropped = {*_FOR_ONE_HOP, *left_out}
    if any(name == b"transfer-encoding" for name, _ in message.headers):
        dropped.add(b"content-length")  # or the two ends could disagree on where it ends
    return [pair for pair in message.headers.raw_items() if pair[0].lower() not in dropped]


async def _reply(client: Stream, request: h11.Request | None, status: int, text: str) -> None:
    body = f"{text}\n".encode()
    headers = [
        ("Content-Type", "text/plain; charset=utf-8"),
        ("X-Content-Type-Options", "nosniff"),
        ("Content-Length", str(len(body))),
        ("Connection", "close"),
    ]
    reason = http.HTTPStatus(status).phrase
    await client.send(h11.Response(status_code=status, reason=reason, headers=headers))
    if request is None or request.method != b"HEAD":
        await client.send(h11.Data(body))
    await client.send(h11.EndOfMessage())
    # Closing with input unread would reset the connection, and the client would miss the answer.
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(1):
            while request and client.http.their_state is h11.SEND_BODY:
                await client.receive()
