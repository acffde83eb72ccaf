"""The level at which each sandbox has namespaces and a file system of its own."""

import asyncio
from pathlib import Path

from capd.core.limits import MIB
from capd.daemon.sandbox import hiding
from capd.daemon.sandbox.channel import Channel, descriptors
from capd.daemon.sandbox.config import SandboxConfig
from capd.daemon.sandbox.fork_server import ForkServer
from capd.daemon.sandbox.inside.plan import WORKSPACE, Plan, Tree
from capd.daemon.sandbox.layout import Layout
from capd.daemon.sandbox.levels import Begun
from capd.daemon.sandbox.orders import Order
from capd.daemon.sandbox.stacking import on_base

_ROOT_VARIABLES = {
    "HOME": "/root",
    "USER": "root",
    "LOGNAME": "root",
    "PIP_BREAK_SYSTEM_PACKAGES": "1",
    "PIP_ROOT_USER_ACTION": "ignore",
}


class Namespaces:
    name = "namespaces"

    def __init__(self, config: SandboxConfig, stage: Path) -> None:
        """Surveys the host, so it is for a thread to call."""
        self._stage = stage
        self._cache = config.cache
        hidden = hiding.resolve([*config.hidden, config.scratch, *filter(None, [config.cache])])
        self._layout = Layout(stage, config.needs.workspace, config.limits, hidden)
        self.user = self._layout.user
        self._seeding = asyncio.Lock()
        self._plan: Plan

    async def prepare(self, server: ForkServer) -> None:
        layout = self._layout
        wanted = layout.wanted_views()
        views = await server.prepare(self._stage, True, layout.ids, wanted, self._cache)
        await asyncio.to_thread(layout.settle, views)
        self._plan = layout.plan()

    async def hide(self, paths: list[str]) -> bool:
        self._layout.hide(paths)
        before, self._plan = self._plan, self._layout.plan()
        return self._plan != before

    async def adapt(self) -> bool:
        """True if the host's mounts have changed what sandboxes are made of."""
        await asyncio.to_thread(self._layout.adapt)
        return await self.hide([])

    @property
    def trees(self) -> list[str]:
        return sorted(tree["path"] for tree in self._plan["trees"] if tree["layers"])

    async def begin(self, channel: Channel, order: Order) -> Begun:
        plan = self._plan
        if order.beside:
            trees = [tree for tree in plan["trees"] if tree["path"] != WORKSPACE]
            if isinstance(folder := order.beside.workspace, Path):
                # A thread cannot be cancelled, and nobody may see the copy that it has half made.
                trees.append(await asyncio.shield(self._sidecar_tree(folder)))
            plan = {**plan, "trees": trees}
        plan = on_base(plan, order.base, with_workspace=not order.beside)
        if order.roomy:
            plan = {**plan, "disk_bytes": 2 * plan["disk_bytes"] + 4 * MIB}
        reply = await channel.call("begin", plan, None if order.beside else self.user)
        variables = {**_ROOT_VARIABLES, **(order.base.image.env if order.base.image else {})}
        return Begun(descriptors(reply)[0], variables, WORKSPACE)

    async def fill(self, channel: Channel, order: Order) -> None:
        if order.files is not None:
            await channel.call("fill_files", fds=[order.files])
        if order.workspace is not None:
            await channel.call("fill_workspace", fds=[order.workspace])
        if order.beside and order.beside.workspace == "shared":
            await channel.call("share_workspace", fds=order.beside.namespaces[2:])

    def close(self) -> None:
        self._layout.close()

    async def _sidecar_tree(self, folder: Path) -> Tree:
        async with self._seeding:
            return await asyncio.to_thread(self._layout.sidecar_tree, folder)
