"""A session's own display: Xvnc and a window manager, in its sandbox."""

import asyncio
import contextlib
import os
import signal
import socket
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from capd.capabilities.desktop import programs
from capd.capabilities.desktop.display import Program
from capd.capabilities.desktop.door import Door
from capd.capabilities.desktop.started import Started
from capd.capabilities.desktop.x11.capture import SharedMemory
from capd.capabilities.desktop.x11.connection import Connection, Lost, Refused
from capd.capabilities.desktop.x11.screen import XScreen
from capd.capabilities.shell.pipes import Capture, Drains, Tap, open_pipe
from capd.core import errors
from capd.core.exits import describe_shell_exit
from capd.core.removing import remove
from capd.core.role import Role
from capd.core.sandbox import Sandbox
from capd.protos import desktop_pb2 as pb

_START_SECONDS = 30
_REMOVE_SECONDS = 3
_SAID_BYTES = 2000


@dataclass(frozen=True)
class Recipe:
    """What every session's display is made from."""

    number: int
    server: Sequence[str]
    manager: Sequence[str]
    manager_settings: bytes


class OwnDisplay:
    def __init__(self, sandbox: Sandbox, recipe: Recipe, most_programs: int) -> None:
        self._sandbox = sandbox
        self._recipe = recipe
        self._number = recipe.number
        self.door = Door(sandbox, self._socket("X"))
        self._drains = Drains(most_programs)
        self._server: Started | None = None
        self._manager: Started | None = None
        self._memory: SharedMemory | None = None

    @property
    def name(self) -> str:
        return f":{self._number}"

    async def open(self, note: Callable[[str], None]) -> XScreen:
        # Not every build of Xvnc can take over a socket, so the second try is without the door.
        # Where sessions are not isolated, another one may have taken the usual number.
        usual = [self._recipe.number] * (2 if self.door.listener else 1)
        for number in (*usual, programs.spare_number()):
            await self._stop()
            self._number = number
            try:
                screen = await self._start()
            except (Lost, Refused, errors.NotFound, errors.Timeout) as error:
                self.door.close()
                failure = await self._fate(str(error))
                if isinstance(error, errors.Timeout):
                    break
            else:
                if number != self._recipe.number:
                    note(f"Display :{self._recipe.number} is taken, so DISPLAY is now {self.name}.")
                return screen
        await self._stop()
        await asyncio.to_thread(programs.try_server)
        # It starts outside, so the fault is in this session's files, which are the agent's.
        raise errors.FileError(f"The desktop cannot start in this session: Xvnc {failure}")

    async def tend(self, screen: XScreen, note: Callable[[str], None]) -> None:
        if self._manager and self._manager.code is not None:
            how = describe_shell_exit(self._manager.code)
            await self._manager.kill()
            if await screen.windows.managed():  # the session has started one of its own
                self._manager = None
            else:
                again = "was restarted" if await self._start_manager(screen) else "will not restart"
                note(f"The window manager {how}, and {again}.")

    async def lose(self, why: str) -> errors.Error:
        fate = await self._fate(why)
        await self._stop()
        return errors.Restarting(
            f"The desktop died: its X server (Xvnc) {fate} Its windows are gone, and the next call "
            "gets a fresh desktop."
        )

    async def start(self, request: pb.DesktopLaunchRequest, role: Role) -> Program:
        env = {"DISPLAY": self.name, **request.env}
        started = await self._spawn(request.argv, role, env=env, cwd=request.cwd or None)
        return Program(started.ending, started.kill, started.let_run)

    async def vnc(self) -> socket.socket:
        return await self._sandbox.connect(self._socket("vnc"))

    async def close(self) -> None:
        await self.door.retire()
        try:
            if self._server and self._server.code is None:
                await self._clear_sockets(self._server)
        finally:
            for started in filter(None, (self._server, self._manager)):
                started.let_run()
            self._drains.close()
            if self._memory:
                self._memory.release()

    async def _clear_sockets(self, server: Started) -> None:
        """They would outlast a session whose /tmp is not its own."""
        await server.process.signal(signal.SIGTERM)
        await server.ended(1)
        if server.code != 0:  # at a clean exit, it has removed them itself
            sockets = self._socket("X"), self._socket("vnc")
            await remove(self._sandbox, *sockets, role=Role.CONTROLLER, seconds=_REMOVE_SECONDS)

    def _socket(self, kind: str) -> str:
        return f"/tmp/.X11-unix/{kind}{self._number}"

    async def _start(self) -> XScreen:
        vnc = ["-rfbunixpath", self._socket("vnc"), "-SecurityTypes", "None"]
        with contextlib.ExitStack() as stack:
            reader, writer = open_pipe()
            stack.callback(os.close, reader)
            try:
                argv = [*self._recipe.server, self.name, *vnc]
                with self.door.handing_over(argv) as (argv, more):
                    self._server = await self._spawn(
                        argv, Role.CONTROLLER, stdout=writer, more=more
                    )
                self._server.at_exit(self.door.watch)
            finally:
                os.close(writer)
            said = asyncio.StreamReader(limit=16)
            tap = Tap(reader, lambda data: said.feed_data(data[:16]) if data else said.feed_eof())
            stack.callback(tap.stop)
            try:
                await asyncio.wait_for(said.readuntil(), _START_SECONDS)
            except TimeoutError:
                raise errors.Timeout(f"was not ready in {_START_SECONDS} s") from None
            except (asyncio.IncompleteReadError, asyncio.LimitOverrunError):
                raise Lost("never said that it was ready") from None
        x = Connection(await self._sandbox.connect(self._socket("X")))
        self._memory = SharedMemory(x)
        screen = await XScreen.open(x, self._memory.grab)
        try:
            # A window that came before its manager has not been given the keyboard.
            if await self._start_manager(screen) and (early := await screen.windows.ids()):
                await screen.windows.focus(early[-1])
        except BaseException:
            x.close()
            raise
        self._server.let_run()
        return screen

    async def _start_manager(self, screen: XScreen) -> bool:
        with open(os.memfd_create("settings"), "w+b", buffering=0) as settings:
            settings.write(self._recipe.manager_settings)
            env = {"DISPLAY": self.name, "XDG_CACHE_HOME": os.devnull}
            manager = self._manager = await self._spawn(
                self._recipe.manager, Role.CONTROLLER, env=env, stdin=settings.fileno()
            )
        manager.let_run()
        deadline = asyncio.get_running_loop().time() + _START_SECONDS
        while not await screen.windows.manager_answers(0.01):
            if await manager.ended(0) or asyncio.get_running_loop().time() > deadline:
                await manager.kill()
                self._manager = None
                return False
        return True

    async def _spawn(
        self,
        argv: Sequence[str],
        role: Role,
        *,
        env: Mapping[str, str] | None = None,
        cwd: str | None = "/",
        stdin: int | None = None,
        stdout: int | None = None,
        more: Sequence[int] = (),
    ) -> Started:
        reader, writer = open_pipe()
        output = Capture(reader, _SAID_BYTES)
        try:
            with open(os.devnull, "rb", buffering=0) as null:
                fds = [stdin or null.fileno(), stdout or writer, writer, *more]
                process = await self._sandbox.spawn(argv, role=role, fds=fds, cwd=cwd, env=env)
        except BaseException:
            self._drains.adopt(output)
            raise
        finally:
            os.close(writer)
        return Started(process, output, self._drains)

    async def _fate(self, why: str) -> str:
        server = self._server
        if server is None or not await server.ended(0.5):
            return f"{why.rstrip('.')}."
        code, said = await server.ending()
        return f"{describe_shell_exit(code)}." + (f" It said: {said}" if said else "")

    async def _stop(self) -> None:
        for started in filter(None, (self._server, self._manager)):
            await started.kill()
        self._server = self._manager = None
