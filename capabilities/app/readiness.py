"""Asking whether an app is ready."""

import asyncio
import re

from capd.capabilities.app.recipe import Recipe
from capd.capabilities.shell.commands import Launcher
from capd.core import errors
from capd.core.role import Role
from capd.core.sandbox import Sandbox

_FIRST_PAUSE, _LONGEST_PAUSE = 0.005, 0.25
_PAUSE_GROWTH = 1.2  # so readiness is noticed at most a fifth late


class Readiness:
    def __init__(self, recipe: Recipe, launcher: Launcher) -> None:
        self._recipe = recipe
        self._launcher = launcher
        self.obstacle = "it has not been checked"
        """Why it is not ready, as the latest check found."""

    async def wait(self) -> None:
        pause = _FIRST_PAUSE
        while obstacle := await self._check_port() or await self._check_command():
            self.obstacle = obstacle
            await asyncio.sleep(pause)
            pause = min(pause * _PAUSE_GROWTH, _LONGEST_PAUSE)

    async def _check_port(self) -> str | None:
        port, path = self._recipe.port, self._recipe.ready_path
        if port is None:
            return None
        if not await is_listening(self._launcher.sandbox, port):
            return f"nothing listens on port {port}, which it is given as $PORT"
        if path is None:
            return None
        self.obstacle = f"GET {path} has no answer"
        try:
            line = await _status_line(self._launcher.sandbox, port, path)
        except (OSError, errors.NotFound):
            return self.obstacle
        if re.match(r"HTTP/\S+ [23]\d\d", line):
            return None
        return f"GET {path} answers {line!r:.80}" if line else self.obstacle

    async def _check_command(self) -> str | None:
        command, timeout = self._recipe.ready_command, self._recipe.ready_timeout
        if command is None:
            return None
        if not self.obstacle.startswith("ready_command"):
            self.obstacle = "ready_command has not finished"
        result = await self._launcher.run(command, b"", timeout, Role.CONTROLLER)
        if result.exit_code == 0:
            return None
        said = (result.stdout + result.stderr).decode(errors="replace").strip()[-200:]
        return f"ready_command exits with {result.exit_code}" + (f" ({said})" if said else "")


async def is_listening(sandbox: Sandbox, port: int) -> bool:
    try:
        (await sandbox.connect(port)).close()
    except errors.NotFound:
        return False
    except errors.Timeout:  # its backlog is full
        pass
    return True


async def _status_line(sandbox: Sandbox, port: int, path: str) -> str:
    loop = asyncio.get_running_loop()
    request = f"GET {path} HTTP/1.1\r\nHost: localhost:{port}\r\nConnection: close\r\n\r\n"
    with await sandbox.connect(port) as stream:
        await loop.sock_sendall(stream, request.encode())
        head = b""
        while b"\n" not in head[:256] and len(head) < 256:
            if not (data := await loop.sock_recv(stream, 1 << 16)):
                break
            head += data
    return head.partition(b"\n")[0].decode(errors="replace").strip()
