"""A session's SSH server."""

import asyncio
import contextlib
import hmac
import socket
from collections.abc import AsyncIterator
from typing import Any

from capd.client.session import Session
from capd.client.transport import ServiceLink
from capd.core import errors
from capd.core.limits import CHUNK_BYTES
from capd.harnesses.gateway import Gateway
from capd.harnesses.ssh.channel import CommandChannel
from capd.harnesses.ssh.library import asyncssh
from capd.protos.daemon_pb2 import EndpointInfo, TunnelFrame

_LOOPBACK = ("localhost", "127.0.0.1", "::1")
# Clients would choose ChaCha20, which is several times slower here.
_CIPHERS = ("aes128-gcm@openssh.com", "aes256-gcm@openssh.com", "aes128-ctr", "aes256-ctr")
_ED25519_PKCS8 = bytes.fromhex("302e020100300506032b657004220420")


class SshGateway(Gateway):
    async def describe(self) -> EndpointInfo:
        self._shell()
        return EndpointInfo(
            url="ssh://root@{host}:{port}",
            ssh_key=self._key("user").export_private_key().decode(),
            ssh_host_key=self._key("host").export_public_key().decode().strip(),
        )

    async def serve(self, connection: socket.socket) -> None:
        server = _Server(self.session, self._shell(), self._key("user"))
        with contextlib.suppress(asyncssh.Error, OSError):
            ssh = await asyncssh.run_server(
                connection.dup(),
                server_factory=lambda: server,
                server_host_keys=[self._key("host")],
                encryption_algs=_CIPHERS,
                compression_algs=None,
                gss_host=None,
                encoding=None,
                line_editor=False,
                agent_forwarding=False,
            )
            await ssh.wait_closed()

    def _key(self, whose: str) -> asyncssh.SSHKey:
        seed = hmac.digest(self.secret, whose.encode(), "sha256")
        return asyncssh.import_private_key(_ED25519_PKCS8 + seed)

    def _shell(self) -> ServiceLink:
        for info in self.session.capabilities.values():
            if info.kind == "shell" and self.choice in ("", info.name):
                return self.session._link_to(info.service, info.name)
        raise errors.NotFound(
            f"SSH needs a shell{f' called {self.choice!r:.80}' if self.choice else ''}, and the "
            f"capabilities within reach are: {', '.join(self.session.capabilities) or 'none'}."
        )


class _Server(asyncssh.SSHServer):
    def __init__(self, session: Session, shell: ServiceLink, user_key: asyncssh.SSHKey) -> None:
        self._session = session
        self._shell = shell
        self._user_key = user_key
        self._forwards: set[asyncio.Task[Any]] = set()

    def connection_lost(self, exc: Exception | None) -> None:
        for forward in self._forwards:
            forward.cancel()

    def public_key_auth_supported(self) -> bool:
        return True

    def validate_public_key(self, username: str, key: asyncssh.SSHKey) -> bool:
        return key.public_data == self._user_key.public_data

    def session_requested(self) -> CommandChannel:
        return CommandChannel(self._shell)

    def connection_requested(
        self, dest_host: str, dest_port: int, orig_host: str, orig_port: int
    ) -> Any:
        if dest_host not in _LOOPBACK:
            raise asyncssh.ChannelOpenError(
                asyncssh.OPEN_ADMINISTRATIVELY_PROHIBITED,
                "Only the session's own localhost can be forwarded to.",
            )

        async def forward(reader: Any, writer: Any) -> None:
            task = asyncio.create_task(self._forward(dest_port, reader, writer))
            self._forwards.add(task)
            task.add_done_callback(self._forwards.discard)
            task.add_done_callback(lambda _: writer.close())

        return forward

    async def _forward(
        self, port: int, reader: asyncssh.SSHReader[bytes], writer: asyncssh.SSHWriter[bytes]
    ) -> None:
        async def outgoing() -> AsyncIterator[TunnelFrame]:
            yield TunnelFrame(target=str(port))
            while data := await reader.read(CHUNK_BYTES):
                yield TunnelFrame(data=data)
            yield TunnelFrame(end=True)

        incoming = self._session._link.download("Tunnel", outgoing(), TunnelFrame)
        # The client sees only that the channel closed. The trace says why.
        with contextlib.suppress(errors.Error, asyncssh.Error, OSError):
            async with contextlib.aclosing(incoming):
                async for frame in incoming:
                    if frame.end:
                        writer.write_eof()
                    elif frame.data:
                        writer.write(frame.data)
                        await writer.drain()
