"""The daemon's end of a connection to the fork server or a supervisor."""

import asyncio
import contextlib
import itertools
import os
import socket
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

from capd.core.errors import Crashed, Error, InternalError, LimitExceeded, Timeout
from capd.daemon.sandbox.inside import wire

_CALL_SECONDS = 120.0

Reply = tuple[Any, list[int]]


class Refused(Exception):
    """A system call failed at the other end. Each caller knows what that means to a user."""

    def __init__(self, number: int, reason: str) -> None:
        super().__init__(reason)
        self.errno = number


def socket_pair() -> tuple[socket.socket, socket.socket]:
    return socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)


class Channel:
    """Requests are served in the order in which they are made."""

    def __init__(self, connection: socket.socket, peer: str) -> None:
        self._connection = connection
        self._peer = peer
        self._loop = asyncio.get_running_loop()
        self._ids = itertools.count(1)
        self._replies: dict[int, asyncio.Future[Reply | Exception]] = {}
        self._unsent: deque[tuple[Any, list[int]]] = deque()
        self.on_exit: Callable[[int, int], None] = lambda start, code: None
        self.on_limit: Callable[[str, str], None] = lambda limit, program: None
        self.explain_death: Callable[[], Error | None] = lambda: None
        self.on_end: Callable[[], None] = lambda: None
        self.ended: Error | None = None
        connection.setblocking(False)
        self._loop.add_reader(connection.fileno(), self._receive)

    def check(self) -> None:
        if self.ended is not None:
            raise type(self.ended)(*self.ended.args)

    async def call(
        self,
        name: str,
        *arguments: Any,
        fds: Sequence[int] = (),
        timeout: float | None = _CALL_SECONDS,
    ) -> Reply:
        self.check()
        call = next(self._ids)
        reply: asyncio.Future[Reply | Exception] = self._loop.create_future()
        self._replies[call] = reply
        deadline = self._loop.call_later(timeout, self._give_up, call, timeout) if timeout else None
        try:
            self._send((call, name, arguments), fds)
            outcome = await reply
        except BaseException:
            self._replies.pop(call, None)
            if reply.done() and not reply.cancelled() and isinstance(late := reply.result(), tuple):
                wire.close_all(late[1])
            raise
        finally:
            if deadline:
                deadline.cancel()
        if isinstance(outcome, Exception):
            self.check()
            raise outcome
        return outcome

    def tell(self, name: str, *arguments: Any) -> None:
        """A request whose outcome does not matter."""
        if self.ended is None:
            self._send((next(self._ids), name, arguments), ())

    def end(self, why: Error) -> None:
        """Hangs up. Calls that are waiting, and later ones, raise `why`."""
        first, self.ended = self.ended is None, why
        if not first:
            return
        self._loop.remove_reader(self._connection.fileno())
        self._loop.remove_writer(self._connection.fileno())
        with contextlib.suppress(OSError):  # a forked child may hold a copy of the descriptor
            self._connection.shutdown(socket.SHUT_RDWR)
        self._connection.close()
        while self._unsent:
            wire.close_all(self._unsent.pop()[1])
        for reply in self._replies.values():
            if not reply.done():
                reply.set_result(why)
        self._replies.clear()
        self.on_end()

    def _give_up(self, call: int, seconds: float) -> None:
        if (reply := self._replies.pop(call, None)) and not reply.done():
            reply.set_result(Timeout(f"{self._peer} gave no answer in {seconds:g} s."))

    def _send(self, message: Any, fds: Sequence[int]) -> None:
        if self._unsent or not self._try_send(message, fds):
            self._unsent.append((message, [os.dup(fd) for fd in fds]))
            self._loop.add_writer(self._connection.fileno(), self._flush)

    def _try_send(self, message: Any, fds: Sequence[int]) -> bool:
        try:
            wire.send(self._connection, message, fds)
        except BlockingIOError:
            return False
        except ConnectionError:
            pass  # `_receive` is about to see the end
        return True

    def _flush(self) -> None:
        try:
            while self._unsent and self._try_send(*self._unsent[0]):
                wire.close_all(self._unsent.popleft()[1])
        except OSError as error:
            self.end(Crashed(f"{self._peer} cannot be reached: {error}."))
            return
        if not self._unsent:
            self._loop.remove_writer(self._connection.fileno())

    def _receive(self) -> None:
        try:
            (call, failure, value), fds = wire.receive(self._connection)
        except BlockingIOError:
            return
        except EOFError:
            death = Crashed(f"{self._peer} has died: it was killed, or memory ran out.")
            self.end(self.explain_death() or death)
            return
        reply = self._replies.pop(call, None)
        if call == wire.EXIT_EVENT:
            self.on_exit(*value)
        elif call == wire.LIMIT_EVENT:
            self.on_limit(*value)
        elif reply is None or reply.done():
            wire.close_all(fds)
        elif failure is None:
            reply.set_result((value, fds))
        elif failure[0]:
            reply.set_result(Refused(*failure))
        else:
            reply.set_result(InternalError(f"{self._peer} failed: {failure[1]}"))


def descriptors(reply: Reply) -> list[int]:
    if not reply[1]:  # the kernel drops those that do not fit
        raise LimitExceeded("The daemon has too many open files. Raise its `ulimit -n`.")
    return reply[1]


async def wait_for_exit(pidfd: int, seconds: float) -> bool:
    """Whether the process has ended in that time."""
    loop = asyncio.get_running_loop()
    ended: asyncio.Future[bool] = loop.create_future()

    def settle(outcome: bool) -> None:
        if not ended.done():
            ended.set_result(outcome)

    loop.add_reader(pidfd, settle, True)
    deadline = loop.call_later(seconds, settle, False)
    try:
        return await ended
    finally:
        deadline.cancel()
        loop.remove_reader(pidfd)
