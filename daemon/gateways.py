"""Runs each gateway in a worker, so that its library and its work stay off the daemon's loop."""

import contextlib
import functools
import hmac
import logging
import secrets
import socket
from dataclasses import dataclass
from pathlib import Path

from capd.client.connection import Connection
from capd.client.session import Session
from capd.core import errors, plugins
from capd.core.role import Role
from capd.core.shared_worker import SharedWorker, answer, take_orders
from capd.daemon.call import Call
from capd.daemon.workers.processes import Workers
from capd.harnesses.gateway import Gateway
from capd.protos import daemon_pb2 as pb

_log = logging.getLogger("capd")


@dataclass(frozen=True)
class _Order:
    gateway: str
    choice: str
    daemon: str
    token: str
    session: str
    secret: bytes
    describe: bool


class Gateways:
    def __init__(self, workers: Workers, scratch: Path, target: str, controller_token: str) -> None:
        self._target = target
        self._controller_token = controller_token
        self._key = secrets.token_bytes(32)
        self._start = functools.partial(workers.start, "a gateway's process", _main)
        self._scratch = scratch
        self._workers: dict[str, SharedWorker] = {}

    @property
    def names(self) -> list[str]:
        return list(plugins.installed("gateways"))

    async def describe(self, target: str, call: Call) -> pb.EndpointInfo:
        order = self._order(target, call, describe=True)
        return pb.EndpointInfo.FromString(await self._worker(order.gateway).ask(order))

    async def connect(self, target: str, call: Call) -> socket.socket:
        call.translated = True
        order = self._order(target, call, describe=False)
        return await self._worker(order.gateway).send(order)

    def _worker(self, name: str) -> SharedWorker:
        if name not in self._workers:
            path = self._scratch / f"gateway-{len(self._workers)}"
            self._workers[name] = SharedWorker(name, self._start, path)
        return self._workers[name]

    def _order(self, target: str, call: Call, describe: bool) -> _Order:
        choice, _, name = target.rpartition(":")
        session = call.session
        token = session.agent_token if call.role is Role.AGENT else self._controller_token
        secret = hmac.digest(self._key, f"{session.id} {call.role}".encode(), "sha256")
        return _Order(name, choice, self._target, token, session.id, secret, describe)


def _main(loaded: object, daemon: socket.socket) -> None:
    connect = functools.cache(Connection)

    async def open_gateway(order: _Order) -> Gateway:
        gateway: type[Gateway] = plugins.load("gateways", order.gateway)
        session = Session(connect(order.daemon), order.token, pb.SessionInfo(id=order.session))
        await session.info()
        return gateway(session, order.choice, order.secret)

    async def describe(order: _Order) -> bytes:
        return (await (await open_gateway(order)).describe()).SerializeToString()

    async def handle(order: _Order, line: socket.socket) -> None:
        if order.describe:
            await answer(line, describe(order))
            return
        try:
            with contextlib.suppress(errors.SessionClosed, errors.PermissionDenied):
                await (await open_gateway(order)).serve(line)
        except errors.Error as error:
            fields = {"session": order.session}
            _log.warning("A connection to %s was closed: %s", order.gateway, error, extra=fields)

    take_orders(daemon, handle)
