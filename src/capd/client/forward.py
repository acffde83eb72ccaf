"""A port on the caller's loopback that leads into a session.

Threads serve it, so that a caller may block its loop on the client: `subprocess.run(e.command)`.
"""

import asyncio
import contextlib
import logging
import re
import socket
import threading
import time
from collections.abc import Iterator
from typing import Any

import grpc

from capd.client.blocking_stream import BlockingStream
from capd.client.connection import Connection
from capd.client.line import Line, patience_after_silence
from capd.client.ssh_login import SshLogin
from capd.client.transport import ServiceLink
from capd.core import errors
from capd.core.limits import CHUNK_BYTES
from capd.protos.daemon_pb2 import EndpointInfo, TunnelFrame

_TUNNEL = "/capd.v1.Session/Tunnel"
_ACCEPT_PAUSE_SECONDS = 0.1
_LEAVING_SECONDS = 2
_CONNECT_SECONDS = 5
_log = logging.getLogger("capd")


class Endpoint:
    """Each connection to `host`:`port` becomes a tunnel to the target."""

    host = "127.0.0.1"
    port: int
    url: str

    def __init__(self, link: ServiceLink, target: str, info: EndpointInfo) -> None:
        if not isinstance(link.transport, Connection):
            raise errors.WrongState("A harness that forwards must set `in_daemon = False`.")
        self._target = target
        self._connection, self._envelope = link.transport, link.envelope
        self._resumable: set[BlockingStream] = set()
        self._peers: set[socket.socket] = set()
        self._closed = threading.Event()
        self._listener = socket.create_server((self.host, 0))
        self.port = self._listener.getsockname()[1]
        self.url = info.url.format(host=self.host, port=self.port)
        alias = re.sub(r"[^\w-]", "", f"capd-{link.envelope.session}")
        self._login = SshLogin(info, alias, self.host, self.port) if info.ssh_key else None
        self._line = Line(link.transport.dial, self._open_channel)
        threading.Thread(target=self._accept, name="capd-forward", daemon=True).start()

    @property
    def command(self) -> list[str]:
        """For SSH: a stock `ssh` argv, with the session's key and its pinned host key."""
        return self._require_login().command

    @property
    def config(self) -> str:
        """For SSH: the same as an ssh config, for the host `capd-SESSION_ID`."""
        return self._require_login().config

    async def close(self) -> None:
        if self._closed.is_set():
            return
        self._closed.set()
        if self._login:
            self._login.remove()
        for one in (self._listener, *self._peers.copy()):
            _hang_up(one)
        self._listener.close()
        await asyncio.to_thread(self._disconnect)

    def _disconnect(self) -> None:
        """The daemon is told first, or it would keep each tunnel for a connection to come."""
        streams, give_up = self._resumable.copy(), time.monotonic() + _LEAVING_SECONDS
        for stream in streams:
            stream.cancel()
        for stream in streams:
            stream.wait(give_up - time.monotonic())
        for channel in self._line.opened:
            channel.close()

    def _open_channel(self, settings: dict[str, int]) -> grpc.Channel:
        dial = self._connection.dial
        if dial.remote:  # a stream waits for a connection that hangs, so that must not outlast it
            seconds = min(max(patience_after_silence(dial.patience), 0.1), _CONNECT_SECONDS)
            settings = settings | {"grpc.min_reconnect_backoff_ms": int(seconds * 1000)}
        return dial.blocking_channel(settings)

    def _open(self, frames: Iterator[TunnelFrame]) -> Any:
        """The frames that come back, as bytes. It has a `cancel`."""
        requests, dial = (frame.SerializeToString() for frame in frames), self._connection.dial
        if not dial.remote:
            open_call: Any = self._line.channel.stream_stream(_TUNNEL)
            return open_call(requests, metadata=self._envelope.to_metadata())
        call = self._connection.describe(_TUNNEL, self._envelope)
        stream = BlockingStream(self._line, dial.patience, call, requests)
        self._resumable.add(stream)
        return stream

    def _require_login(self) -> SshLogin:
        if self._login is None:
            raise errors.WrongState(f'{self._target} is not SSH. Use its url, or forward("ssh").')
        return self._login

    def _accept(self) -> None:
        while not self._closed.is_set():
            try:
                peer, _ = self._listener.accept()
            except OSError:  # it is closed, or this process is short of descriptors
                self._closed.wait(_ACCEPT_PAUSE_SECONDS)
                continue
            self._peers.add(peer)
            threading.Thread(
                target=self._carry, args=(peer,), name="capd-tunnel", daemon=True
            ).start()

    def _carry(self, peer: socket.socket) -> None:
        calling = threading.Event()

        def outgoing() -> Iterator[TunnelFrame]:
            yield TunnelFrame(target=self._target)
            try:
                while data := peer.recv(CHUNK_BYTES):
                    yield TunnelFrame(data=data)
            except OSError:
                calling.wait()
                incoming.cancel()
            yield TunnelFrame(end=True)

        try:
            peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            incoming = self._open(outgoing())
            calling.set()
            try:
                for frame in map(TunnelFrame.FromString, incoming):
                    if frame.end:
                        peer.shutdown(socket.SHUT_WR)
                    else:
                        peer.sendall(frame.data)
            finally:
                incoming.cancel()
                if isinstance(incoming, BlockingStream):
                    incoming.wait(_LEAVING_SECONDS)
                    self._resumable.discard(incoming)
        except errors.Error as error:
            self._report(str(error))
        except grpc.RpcError as error:
            if error.code() is not grpc.StatusCode.CANCELLED:
                self._report(error.details())
        except (OSError, ValueError):  # the peer has gone, or the channel is closed
            pass
        finally:
            self._peers.discard(peer)
            _hang_up(peer)
            peer.close()

    def _report(self, cause: str | None) -> None:
        """The program on the other end of the socket can be told nothing but that it closed."""
        if not self._closed.is_set():
            _log.warning("The tunnel to %s closed: %s", self._target, cause)


def _hang_up(one: socket.socket) -> None:
    """Wakes the thread that waits on it, which closing does not."""
    with contextlib.suppress(OSError):
        one.shutdown(socket.SHUT_RDWR)
