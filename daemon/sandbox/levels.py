"""The ways to keep sandboxes apart, and the one that keeps nothing apart."""

import contextlib
import itertools
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from capd.daemon.sandbox.channel import Channel, descriptors
from capd.daemon.sandbox.config import SandboxConfig
from capd.daemon.sandbox.fork_server import ForkServer
from capd.daemon.sandbox.orders import Order


@dataclass(frozen=True)
class Begun:
    pidfd: int
    """The supervisor's."""
    variables: Mapping[str, str]
    workspace: str
    """Where /workspace really is, to the sandbox's processes."""


class Level(Protocol):
    @property
    def name(self) -> str: ...

    async def prepare(self, server: ForkServer) -> None:
        """Sets up a new fork server. Raises `Refused` if the host does not allow this level."""

    async def hide(self, paths: list[str]) -> bool:
        """Hides host paths from later sandboxes. True if those made so far would show one."""

    async def begin(self, channel: Channel, order: Order) -> Begun:
        """Tells a new supervisor what to build."""

    async def fill(self, channel: Channel, order: Order) -> None:
        """Gives it the files that it starts with."""

    def close(self) -> None: ...


class Unisolated:
    name = "none"

    def __init__(self, config: SandboxConfig, stage: Path) -> None:
        self._seed = config.needs.workspace
        self._stage = stage
        self._names = itertools.count()

    async def prepare(self, server: ForkServer) -> None:
        await server.prepare(self._stage, False, None, [])

    async def hide(self, paths: list[str]) -> bool:
        return False

    async def begin(self, channel: Channel, order: Order) -> Begun:
        folder = self._stage / str(next(self._names))
        workspace = f"{folder}/workspace"
        if order.beside and order.beside.workspace == "shared":
            workspace = order.beside.shared_folder
        reply = await channel.call("begin_unisolated", str(folder), workspace)
        variables = {"HOME": f"{folder}/home", "TMPDIR": f"{folder}/tmp"}
        return Begun(descriptors(reply)[0], variables, workspace)

    async def fill(self, channel: Channel, order: Order) -> None:
        seed, workspace = order.beside.workspace if order.beside else self._seed, order.workspace
        with contextlib.ExitStack() as opened:
            if workspace is None and isinstance(seed, Path):
                workspace = os.open(seed, os.O_RDONLY)
                opened.callback(os.close, workspace)
            if workspace is not None:
                await channel.call("fill_workspace", fds=[workspace])

    def close(self) -> None:
        pass
