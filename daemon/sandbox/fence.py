"""The limits around one sandbox, on the daemon's side: putting them up, and hearing of them."""

import asyncio
import contextlib
import dataclasses
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING

from capd.core import errors
from capd.core.limits import MIB, Limits, in_units
from capd.daemon.sandbox.cgroups import Cgroup, Cgroups
from capd.daemon.sandbox.channel import Channel, Refused
from capd.daemon.sandbox.inside import wire

if TYPE_CHECKING:
    from capd.daemon.network.proxy import Proxy

_CHECK_SECONDS = 2.0
_BOUNDLESS = 1 << 62
_KEPT = {
    "namespaces": ("memory", "processes", "network", "disk"),
    "landlock": ("memory", "processes", "network", "disk", "file"),
    "none": ("memory",),
}
# The kernel takes these one at a time too. A removal may wait, and must not hold a new session up.
_making = ThreadPoolExecutor(1, "capd-cgroups")
_removing = ThreadPoolExecutor(2, "capd-cgroups-end")


class _Starved(errors.Wrecked, errors.Crashed):
    """A sandbox has died of what ran in it, which is no fault of ours."""


def _describe_limit(limit: str, limits: Limits, whose: str, name: str) -> str:
    if limit == "memory":
        killed = f"the process {name!r}" if name else "its largest process"
        return (
            f"{whose} passed its memory limit of {in_units(limits.memory_bytes)}, "
            f"Limits(memory_bytes=), so {killed} was killed. Its files count as memory too."
        )
    if limit == "disk":
        killed = f", so the process {name!r} was killed" if name else ""
        return (
            f"{whose} reached its disk limit of {in_units(limits.disk_bytes)}, "
            f"Limits(disk_bytes=){killed}. Remove some files."
        )
    return (
        f"{whose} reached its limit of {limits.processes} processes and threads, "
        "Limits(processes=). End some."
    )


def with_room(limits: Limits) -> Limits:
    """A clean room's. As its disk grows, so does the memory that holds it."""
    disk = min(2 * limits.disk_bytes + 4 * MIB, _BOUNDLESS // 2)
    memory = min(2 * limits.memory_bytes + 8 * MIB, _BOUNDLESS)
    return dataclasses.replace(limits, memory_bytes=memory, disk_bytes=disk)


class Fence:
    def __init__(
        self, channel: Channel, limits: Limits, isolation: str, cgroups: Cgroups | None
    ) -> None:
        self.limits = limits
        self.kept = _KEPT[isolation]
        self.proxy: Proxy | None = None
        self.variables: dict[str, str] = {}
        """What leads its processes to the proxy. Its sidecars share this very dict."""
        self.tell: Callable[[str, errors.Error], str] = lambda subject, error: str(error)
        self._channel = channel
        self._whose = "The session"
        # Begun now, so that it is ready by the time that the supervisor has its namespaces.
        self._made = _making.submit(cgroups.make, limits.memory_bytes) if cgroups else None
        self._cgroup: Cgroup | None = None
        self._sidecars: list[Fence] = []
        self._kills_heard = 0
        channel.on_limit = self._hear
        channel.explain_death = self._explain_death

    async def put_up(self) -> None:
        """Comes before the sandbox's files, which are to count as its memory."""
        fds: list[int] = []
        if made := self._made:
            self._cgroup = made.result() if made.done() else await asyncio.wrap_future(made)
            fds = self._cgroup.open()
        processes = self.limits.processes if "processes" in self.kept else 0
        bounds = self.limits.memory_bytes, processes
        try:
            await self._channel.call("limit", bounds, fds=fds)
        finally:
            wire.close_all(fds)

    def extend_to(self, sidecar: "Fence") -> None:
        """A sidecar has limits of its own, and its session's network and reports."""
        sidecar.variables, sidecar.tell = self.variables, self.tell
        sidecar._whose = "The sandbox of the session's browser or app"
        self._sidecars = [sidecar, *(one for one in self._sidecars if not one._channel.ended)]

    async def check(self) -> None:
        """Returns when all that has been reached so far has been told."""
        for fence in (self, *self._sidecars):
            with contextlib.suppress(errors.Error, Refused):
                await fence._channel.call("check_limits", timeout=_CHECK_SECONDS)

    async def take_down(self) -> None:
        """Once the sandbox's processes are gone."""
        if self.proxy:
            self.proxy.close()
        if self._made:
            await asyncio.shield(asyncio.wrap_future(_removing.submit(_remove, self._made)))

    def _hear(self, limit: str, name: str) -> None:
        self._kills_heard += limit == "memory"
        self.tell(
            limit, errors.LimitExceeded(_describe_limit(limit, self.limits, self._whose, name))
        )

    def _explain_death(self) -> errors.Error | None:
        """A kill that the supervisor lived to report does not explain its own death."""
        if self._cgroup is None or self._cgroup.kills_at_limit() <= self._kills_heard:
            return None
        self._hear("memory", "")
        return _Starved(
            f"{self._whose} was ended by its memory limit of {in_units(self.limits.memory_bytes)}, "
            "Limits(memory_bytes=)."
        )


def _remove(made: Future[Cgroup]) -> None:
    with contextlib.suppress(OSError, CancelledError):  # it was never made
        made.result().remove()


class Fences:
    """Makes a daemon's fences, with cgroups if it can."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._cgroups: Cgroups | None = None

    async def open(self, scratch: Path) -> None:
        self._cgroups = await asyncio.wrap_future(_making.submit(Cgroups.find, scratch))

    @property
    def memory_cap(self) -> str:
        return f"cgroup-v{self._cgroups.version}" if self._cgroups else "watchdog"

    def around(self, channel: Channel, isolation: str, *, roomy: bool) -> Fence:
        limits = with_room(self._limits) if roomy else self._limits
        return Fence(channel, limits, isolation, self._cgroups)

    async def close(self) -> None:
        if self._cgroups:
            await asyncio.wrap_future(_removing.submit(self._cgroups.close))
