"""The level for hosts that refuse namespaces: one session at a time, under Landlock."""

import asyncio
import contextlib
import errno
import io
import logging
import os
import re
import threading
from pathlib import Path

from capd.core.errors import LimitExceeded
from capd.core.sandbox import WORKSPACE
from capd.daemon.sandbox import grants, hiding, host
from capd.daemon.sandbox.channel import Channel, Refused, descriptors
from capd.daemon.sandbox.config import SandboxConfig
from capd.daemon.sandbox.estate import Estate
from capd.daemon.sandbox.fence import with_room
from capd.daemon.sandbox.fork_server import ForkServer
from capd.daemon.sandbox.inside import landlock, plots
from capd.daemon.sandbox.inside.confined import Terms
from capd.daemon.sandbox.levels import Begun
from capd.daemon.sandbox.orders import Order

logger = logging.getLogger(__name__)

_CAPABILITIES = {"CHOWN": 0, "DAC_OVERRIDE": 1, "FOWNER": 3, "KILL": 5, "SETGID": 6, "SETUID": 7}
_OLDEST_KERNEL = (5, 14)  # which can answer a system call with a descriptor
_USER = "agent"
_TURN_SECONDS = 100
_GAPS = {
    landlock.MOVES_ABI: "move a file to another folder only by copying it",
    landlock.PORTS_ABI: "connect to the host's loopback ports, the daemon's among them",
    landlock.SCOPES_ABI: "reach the host's abstract sockets, and signal an App(shared=True)",
    landlock.SOCKET_FILES_ABI: "connect to Unix sockets whose mode lets anybody",
}


class Landlocked:
    name = "landlock"

    def __init__(self, config: SandboxConfig, stage: Path) -> None:
        """Surveys the host, so it is for a thread to call."""
        self._abi = landlock.abi()
        if obstacle := _find_obstacle(self._abi):
            raise Refused(errno.EPERM, obstacle)
        self._config = config
        self._stage = stage
        self._hidden = {*hiding.always_hidden(), *hiding.resolve([*config.hidden, config.scratch])}
        self._curtains = grants.Curtains()
        self._surveying = threading.Lock()
        self._ports: tuple[list[int], int] | None = None  # those last closed, and their ruleset
        self._session: str | None = None  # the latest session's plot
        self._room: str | None = None  # the latest clean room's plot
        self._rooms_turn = asyncio.Lock()
        try:
            self._estate = Estate()
        except OSError as error:
            raise Refused(errno.EPERM, f"it has no folder for sessions: {error}") from None

    async def prepare(self, server: ForkServer) -> None:
        await server.prepare(self._stage, False, None, [], confined=True)
        # What this host leaves open, beyond what the level does anywhere.
        if self._estate.obstacle:
            logger.warning(
                "Sessions cannot have the real /workspace, because %s. Commands start in another "
                "folder, which file calls take for /workspace; one that names /workspace fails.",
                self._estate.obstacle,
            )
        if gaps := [gap for since, gap in _GAPS.items() if self._abi < since]:
            logger.warning(
                "With this kernel's Landlock (ABI %d), a session can %s.",
                self._abi,
                "; it can ".join(gaps),
            )

    async def hide(self, paths: list[str]) -> bool:
        before, self._hidden = self._hidden, self._hidden.union(paths)
        return self._hidden != before

    async def begin(self, channel: Channel, order: Order) -> Begun:
        if not order.roomy or self._estate.obstacle:
            return await self._begin(channel, order)
        try:
            async with asyncio.timeout(_TURN_SECONDS), self._rooms_turn:
                while self._room and os.path.exists(self._room):
                    await asyncio.sleep(0.01)
                return await self._begin(channel, order)
        except TimeoutError:
            raise LimitExceeded(
                "At the isolation level landlock, clean rooms take turns at /workspace, and "
                f"another has been open for {_TURN_SECONDS} s. Close one before opening the next."
            ) from None

    async def fill(self, channel: Channel, order: Order) -> None:
        seed = order.beside.workspace if order.beside else self._config.needs.workspace
        if order.workspace is not None:
            await channel.call("fill_workspace", [], fds=[order.workspace])
        elif isinstance(seed, Path):
            real = os.path.realpath(seed)
            hidden = [os.path.relpath(p, real) for p in self._hidden if host.is_within(p, real)]
            folder = os.open(real, os.O_RDONLY)
            try:
                await channel.call("fill_workspace", hidden, fds=[folder])
            finally:
                os.close(folder)

    def close(self) -> None:
        if self._ports:
            os.close(self._ports[1])
        if self._estate.close():  # another daemon may be counting on them
            self._curtains.open()

    async def _begin(self, channel: Channel, order: Order) -> Begun:
        terms, rulesets = await asyncio.to_thread(self._survey, order)
        plot = terms["plot"]
        if order.roomy:
            self._room = plot
        elif not order.beside:
            self._session = plot
        with contextlib.ExitStack() as opened:
            fds = [opened.enter_context(ruleset).fileno() for ruleset in rulesets]
            reply = await channel.call("begin", terms, fds=fds)
        own = WORKSPACE if terms["claims_workspace"] else f"{plot}/workspace"
        variables = {
            "HOME": f"{plot}/home",
            "TMPDIR": f"{plot}/tmp",
            "PATH": f"{plot}/home/.local/bin:{host.PROGRAM_PATH}",
            "USER": _USER,
            "LOGNAME": _USER,
            "PIP_BREAK_SYSTEM_PACKAGES": "1",  # which pip asks even for the user's own folder
        }
        return Begun(descriptors(reply)[0], variables, own)

    def _survey(self, order: Order) -> tuple[Terms, list[io.FileIO]]:
        beside, limits, hidden = order.beside, self._config.limits, self._hidden
        # One owner for one folder: otherwise neither could change the files that the other made.
        shared = self._session if beside and beside.workspace == "shared" else None
        with self._surveying:
            self._curtains.draw(hidden)
            uids = self._estate.uids()
            closed = grants.closed_ports(uids)
            terms = Terms(
                plot=self._estate.new_plot(plots.uid_of(shared) if shared else None),
                abi=self._abi,
                grants=grants.paths(hidden),
                closed_ports=closed,
                claims_workspace=not (beside or self._estate.obstacle),
                shares_with=shared,
                strangers=[plots.uid_of(self._session)] if order.roomy and self._session else [],
                umask=0o077 if beside and not shared else 0o022,
                processes=limits.processes,
                disk_bytes=(with_room(limits) if order.roomy else limits).disk_bytes,
            )
            return terms, self._port_rulesets(closed)

    def _port_rulesets(self, closed: list[int]) -> list[io.FileIO]:
        if self._abi < landlock.PORTS_ABI:
            return []
        if self._ports is None or self._ports[0] != closed:
            stale, self._ports = self._ports, (closed, landlock.port_rules(set(closed)))
            if stale:
                os.close(stale[1])
        return [io.FileIO(os.dup(self._ports[1]))]  # closed even if nobody awaits this thread


def _find_obstacle(abi: int) -> str | None:
    if os.geteuid() != 0:
        return "it gives sessions another uid, which only root can do"
    status = Path("/proc/self/status").read_text(errors="replace")
    held = int(status.partition("CapEff:")[2].split()[0], 16)
    if missing := [f"CAP_{name}" for name, bit in _CAPABILITIES.items() if not held >> bit & 1]:
        return f"the daemon lacks {', '.join(missing)}"
    if host.unprivileged_ids() is None:
        return "the daemon's user namespace has no other uid"
    if not abi or tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) < _OLDEST_KERNEL:
        return "it needs Linux 5.14 or later, with Landlock switched on and not filtered out"
    return None
