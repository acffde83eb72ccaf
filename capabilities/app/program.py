"""An app's process in one session: starting it, watching it, and whose fault its end is."""

import asyncio
import contextlib
import logging
import os
import re
import signal

from capd.capabilities.app.readiness import Readiness, is_listening
from capd.capabilities.app.recipe import Recipe
from capd.capabilities.shell.commands import Launcher
from capd.capabilities.shell.pipes import Capture, open_pipe
from capd.core import errors
from capd.core.capability import World
from capd.core.exits import describe_shell_exit
from capd.core.role import Role
from capd.core.sandbox import Process

_TAIL_CHARACTERS = 2000
_NOT_FOUND = 127
_KILLED = 128 + signal.SIGKILL
_log = logging.getLogger("capd")


class Program:
    """It starts as it is made."""

    def __init__(self, recipe: Recipe, launcher: Launcher, world: World) -> None:
        self.recipe = recipe
        self._launcher = launcher
        self._world = world
        reader, self._writer = open_pipe()
        self._output = Capture(reader, launcher.limits.output_bytes)
        self._failure: errors.Crashed | errors.Wrecked | None = None
        self._settled = asyncio.Event()  # it is ready, or has failed
        self._restarting = asyncio.Lock()
        self.has_served = False
        self._life = asyncio.create_task(self._live())

    async def settle(self) -> None:
        """Returns when it is ready, or has failed."""
        while not self._settled.is_set():
            await self._settled.wait()

    def check(self, kind: type[errors.Error] = errors.Error) -> None:
        """Raises its failure, if it has had one of that kind."""
        if isinstance(self._failure, kind):
            raise type(self._failure)(str(self._failure))

    def logs(self) -> bytes:
        kept = self._output.finish()
        self._output.resume()
        return kept

    async def restart(self) -> None:
        async with self._restarting:
            self._settled.clear()
            self._life = asyncio.create_task(self._live(after=self._life))
            await self.settle()

    async def close(self) -> None:
        await _end(self._life)
        self._output.stop()
        os.close(self._output.fd)
        os.close(self._writer)

    async def _live(self, after: asyncio.Task[None] | None = None) -> None:
        self._settled.clear()
        if after:
            await _end(after)
        self._failure, process = None, None
        try:
            port = self.recipe.port
            if port and await is_listening(self._launcher.sandbox, port):
                self._fail(f"cannot start, because port {port} is taken", within_reach=True)
            else:
                fds = [self._launcher.null, self._writer, self._writer]
                process = await self._launcher.start(self.recipe.command, Role.CONTROLLER, fds)
                await self._watch(process)
        except (errors.Error, OSError) as error:
            self._fail(f"was lost ({error})", within_reach=False)
        finally:
            if process:
                with contextlib.suppress(errors.Error):  # it went with its sandbox
                    await process.kill()
        self._settled.set()

    async def _watch(self, process: Process) -> None:
        """Returns when it has failed."""
        recipe, readiness = self.recipe, Readiness(self.recipe, self._launcher)
        exiting, checking = (
            asyncio.create_task(process.wait()),
            asyncio.create_task(readiness.wait()),
        )
        try:
            await asyncio.wait(
                [exiting, checking], timeout=recipe.ready_timeout, return_when="FIRST_COMPLETED"
            )
            # Until it has served, only shared files let the agent have a hand in it.
            within_reach = recipe.shared or self.has_served
            if exiting.done():
                code = exiting.result()
                self._fail(
                    f"{describe_shell_exit(code)} before it was ready{self._advice(code)}",
                    within_reach,
                )
            elif not checking.done():
                deadline = f"{recipe.ready_timeout:g} s (ready_timeout)"
                self._fail(f"was not ready in {deadline}: {readiness.obstacle}", within_reach)
            else:
                checking.result()
                self.has_served = True
                self._settled.set()
                code = await exiting
                # No request sends SIGKILL: that takes the host, or code that the agent can edit.
                self._fail(describe_shell_exit(code), within_reach=recipe.shared or code != _KILLED)
        finally:
            await _end(exiting, checking)

    def _advice(self, code: int) -> str:
        said = self._last_words()
        if code == 0:
            return " (it must stay in the foreground)"
        if not self.recipe.has_files and re.search("No such file|Cannot find module", said):
            return " (it starts in an empty folder, unless the App has files=)"
        if code == _NOT_FOUND or "No module named" in said:
            return " (it sees the system's programs and packages, not a virtual environment's)"
        return ""

    def _last_words(self) -> str:
        said = self.logs()[-4 * _TAIL_CHARACTERS :].decode(errors="replace").rstrip()
        return said[-_TAIL_CHARACTERS:]

    def _fail(self, what: str, within_reach: bool) -> None:
        """`within_reach`: an agent could have brought it about."""
        is_agents = within_reach and self._world.agent_has_acted
        said = self._last_words()
        tail = f"Its output ends:\n{said}" if said else "It printed nothing."
        lead = "After the agent had acted, the" if is_agents else "The"
        message = f"{lead} app {self.recipe.name!r} {what}. {tail}"
        self._failure = errors.Wrecked(message) if is_agents else errors.Crashed(message)
        if is_agents:  # a grader that reads only files never hears of it
            _log.warning("Session %s: %s", self._world.id, message.partition(" Its output")[0])


async def _end(*tasks: asyncio.Task[object]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
