"""A policy behind openpi's websocket protocol. Each connection is one episode."""

import contextlib
import hmac
import logging
import socket
import threading
import traceback
from collections.abc import Iterator
from http import HTTPStatus

from websockets import CloseCode, ConnectionClosed, Request, Response
from websockets.sync.server import ServerConnection, serve

from capd.core import errors
from capd.harnesses.vla import protocol
from capd.harnesses.vla.inference import Inference

_MAX_CONNECTIONS = 512


def bind(listen: str) -> socket.socket:
    """Apart from `serving`, so that a port in use shows before a large model has loaded."""
    host, _, port = listen.removeprefix("ws://").rpartition(":")
    host = host.strip("[]")
    if not (host and port.isdecimal() and int(port) < 1 << 16):
        raise errors.InvalidArgument(f"--listen takes HOST:PORT, not {listen!r}.")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, int(port)), family=family)
    except OSError as error:
        cause = str(error.strerror).partition(" (while")[0]
        raise errors.InvalidArgument(
            f"Cannot listen on {listen}: {cause}. Choose another with --listen."
        ) from None


@contextlib.contextmanager
def serving(listener: socket.socket, inference: Inference, key: str | None) -> Iterator[None]:
    """Takes connections on other threads, while the block runs `inference`."""
    try:
        metadata = protocol.pack(inference.metadata())
    except (TypeError, ValueError) as error:
        raise errors.InvalidArgument(f"The policy's metadata cannot be sent: {error}.") from None
    seats = threading.Semaphore(_MAX_CONNECTIONS)

    def admit(connection: ServerConnection, request: Request) -> Response | None:
        if request.path == "/healthz":
            return connection.respond(HTTPStatus.OK, "OK\n")
        given = ", ".join(request.headers.get_all("Authorization")).encode(errors="replace")
        if key and not hmac.compare_digest(given, protocol.authorization(key).encode()):
            return connection.respond(HTTPStatus.UNAUTHORIZED, "This server needs its API key.\n")
        return None

    def play(connection: ServerConnection) -> None:
        with contextlib.suppress(ConnectionClosed):
            if not seats.acquire(blocking=False):
                _fail(connection, f"This server has its limit of {_MAX_CONNECTIONS} connections.")
                return
            try:
                connection.send(metadata)
                _answer(connection, inference)
            finally:
                seats.release()

    quiet = logging.Logger("websockets", logging.CRITICAL)  # or each port probe prints a traceback
    with serve(
        play,
        sock=listener,
        process_request=admit,
        origins=[None],  # no web page may use it
        compression=None,
        max_size=protocol.MAX_MESSAGE_BYTES,
        ping_timeout=120,
        logger=quiet,
    ) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield


def _answer(connection: ServerConnection, inference: Inference) -> None:
    with inference.episode() as episode:
        for message in connection:
            try:
                observation = protocol.unpack(message) if isinstance(message, bytes) else message
                if not isinstance(observation, dict):
                    raise ValueError(f"it is not a msgpack map but {observation!r:.80}")
            except ValueError as error:
                return _fail(connection, f"The observation cannot be read: {error}.")
            try:
                reply = inference.infer(episode, observation)
            except Exception:
                return _fail(connection, traceback.format_exc())
            connection.send(reply)
    return None


def _fail(connection: ServerConnection, text: str) -> None:
    connection.send(text.encode(errors="replace").decode())
    connection.close(CloseCode.INTERNAL_ERROR, "The previous message has the cause.")
