"""An X display that already exists, outside every sandbox."""

import asyncio
import contextlib
import json
import os
import socket
import struct
from collections.abc import Callable
from pathlib import Path

from capd.capabilities.desktop import workers
from capd.capabilities.desktop.display import Program
from capd.capabilities.desktop.programs import parse_name
from capd.capabilities.desktop.x11.connection import ANSWER_SECONDS, Connection, Lost
from capd.capabilities.desktop.x11.screen import Grab, XScreen
from capd.capabilities.screen.backend import Frame
from capd.core import errors
from capd.core.capability import Host, Worker
from capd.core.role import Role
from capd.protos import desktop_pb2 as pb

_TCP_PORTS = 6000
_ANYWHERE = 65535  # as a family in an authority file
_HAND_OVER_SECONDS = 3


class BorrowedDisplay:
    def __init__(self, name: str, host: Host, in_use: asyncio.Lock) -> None:
        self.name = name
        self._host = host
        self._in_use = in_use
        self._has_it = False
        self._camera: Worker | None = None
        self._programs: list[Worker] = []

    async def open(self, note: Callable[[str], None]) -> XScreen:
        if not self._has_it:
            try:
                await asyncio.wait_for(self._in_use.acquire(), _HAND_OVER_SECONDS)
            except TimeoutError:
                raise errors.Unavailable(
                    f"Another session is using the display {self.name}. Close it first, or run "
                    "one episode at a time."
                ) from None
            self._has_it = True
        return await _connect(self.name, self._grab)

    async def tend(self, screen: XScreen, note: Callable[[str], None]) -> None:
        """Nothing on it is ours to restart."""

    async def lose(self, why: str) -> errors.Error:
        if self._camera:
            self._camera.kill()
        return errors.Unavailable(
            f"The X server of display {self.name} {why}. The next call connects again."
        )

    async def start(self, request: pb.DesktopLaunchRequest, role: Role) -> Program:
        if role is Role.AGENT:
            raise errors.WrongState(
                "Programs on this display run outside the session, so an agent may not launch them."
            )
        worker = await self._host.start_worker("a launched program", workers.run_program)
        self._programs.append(worker)
        order = [list(request.argv), request.cwd or str(self._host.folder)]
        env = {"DISPLAY": self.name, **request.env}
        running = asyncio.create_task(worker.request(json.dumps([*order, env]).encode()))
        running.add_done_callback(lambda task: task.cancelled() or task.exception())

        async def ending() -> tuple[int, str]:
            code, said = json.loads(await asyncio.shield(running))
            return code, said

        async def kill() -> None:
            worker.kill()
            self._programs.remove(worker)

        return Program(ending, kill, lambda: None)

    async def vnc(self) -> socket.socket:
        raise errors.NotFound("A display that capd did not start has no VNC endpoint.")

    async def close(self) -> None:
        for worker in filter(None, (self._camera, *self._programs)):
            worker.kill()
        if self._has_it:
            self._in_use.release()

    async def _grab(self, width: int, height: int) -> Frame:
        if not (self._camera and self._camera.alive):
            self._camera = await self._host.start_worker("the screen's camera", workers.grab_frames)
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                reply = await self._camera.request(json.dumps([self.name, width, height]).encode())
        except (TimeoutError, errors.Crashed):
            raise Lost("gave no screenshot") from None
        if len(reply) != 4 * width * height:
            raise errors.Unavailable(f"mss cannot capture {self.name}: {reply[:500].decode()}")
        return Frame(reply, width, height)


async def _connect(name: str, grab: Grab) -> XScreen:
    host, number = parse_name(name)
    try:
        stream, cookie = await asyncio.to_thread(
            lambda: (_dial(host, number), _cookie(host, number))
        )
        return await XScreen.open(Connection(stream), grab, cookie)
    except (OSError, Lost) as error:
        raise errors.Unavailable(
            f"The display {name} cannot be used ({error}). Check that its X server runs, and that "
            "XAUTHORITY names its authority file."
        ) from None


def _dial(host: str, number: int) -> socket.socket:
    if host:
        stream = socket.create_connection((host, _TCP_PORTS + number), ANSWER_SECONDS)
        stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    else:
        path = f"/tmp/.X11-unix/X{number}"
        stream = socket.socket(socket.AF_UNIX)
        stream.settimeout(ANSWER_SECONDS)
        if stream.connect_ex(path) and (code := stream.connect_ex(f"\0{path}")):
            stream.close()
            raise OSError(code, os.strerror(code))
    stream.setblocking(False)
    return stream


def _cookie(host: str, number: int) -> bytes:
    addresses = {socket.gethostname().encode()} if host in ("", "localhost") else {host.encode()}
    with contextlib.suppress(OSError, struct.error):
        if host:
            addresses.add(socket.inet_aton(socket.gethostbyname(host)))
        data = Path(os.environ.get("XAUTHORITY") or Path.home() / ".Xauthority").read_bytes()
        while data:
            (family,), data, fields = struct.unpack_from("!H", data), data[2:], []
            for _ in range(4):
                (size,) = struct.unpack_from("!H", data)
                fields.append(data[2 : 2 + size])
                data = data[2 + size :]
            address, display, method, cookie = fields
            here = (family == _ANYWHERE or address in addresses) and display in (
                b"",
                b"%d" % number,
            )
            if here and method == b"MIT-MAGIC-COOKIE-1":
                return cookie
    return b""
