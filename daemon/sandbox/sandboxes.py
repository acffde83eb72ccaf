"""Makes a daemon's sandboxes, and keeps one ready ahead of need."""

import asyncio
import contextlib
import errno
import itertools
import os
import sys
from collections.abc import AsyncIterator, Awaitable, Iterable, Sequence
from pathlib import Path

from capd.core.errors import (
    BadEnvironment,
    Crashed,
    Error,
    FileError,
    InvalidArgument,
    LimitExceeded,
    SessionClosed,
    Unsupported,
)
from capd.core.limits import MIB
from capd.daemon.sandbox import hiding
from capd.daemon.sandbox.channel import Channel, Refused, descriptors
from capd.daemon.sandbox.config import SandboxConfig
from capd.daemon.sandbox.fork_server import ForkServer
from capd.daemon.sandbox.inside import linux
from capd.daemon.sandbox.inside.plan import HOSTNAME, WORKSPACE, Plan, Tree
from capd.daemon.sandbox.layout import Layout
from capd.daemon.sandbox.session_sandbox import Beside, SessionSandbox, check_variables

_VARIABLES = {
    "PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
    "LANG": "C.UTF-8",
    "SHELL": "/bin/bash",
    "TAR_OPTIONS": "--no-same-owner",  # the sandbox has no other owner to give files to
    "EMAIL": f"root@{HOSTNAME}",  # lets git commit, and yields to any configured address
}
_ROOT_VARIABLES = {
    "HOME": "/root",
    "USER": "root",
    "LOGNAME": "root",
    "PIP_BREAK_SYSTEM_PACKAGES": "1",
    "PIP_ROOT_USER_ACTION": "ignore",
}
_HOW_TO_ALLOW = """\
capd cannot isolate sessions here ({reason}). It needs Linux 5.12 or later, and the right to \
make user namespaces:
- In Docker or Podman, run with `--security-opt seccomp=docker/seccomp.json` (the profile that \
comes with capd), `--security-opt apparmor=unconfined`, and /proc unmasked: \
`--security-opt systempaths=unconfined` (Podman: `--security-opt unmask=ALL`).
- On Ubuntu 23.10 and later: `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`.
- If `sysctl user.max_user_namespaces` says 0: `sudo sysctl user.max_user_namespaces=15000`.
Or pass `--unisolated` (in Python, `unisolated=True`) to run without isolation: agents can then do \
all that the daemon's user can, and scores cannot be trusted."""
_SHORTAGES = (errno.ENOSPC, errno.ENOMEM, errno.EAGAIN, errno.EMFILE, errno.ENFILE)


@contextlib.asynccontextmanager
async def open_sandboxes(config: SandboxConfig) -> AsyncIterator["Sandboxes"]:
    """Starts the fork server and proves that a sandbox can be made. Closes every one at the end."""
    if sys.platform != "linux" or linux.MACHINE not in linux.SUPPORTED_MACHINES:
        raise Unsupported("The daemon needs Linux on x86-64 or ARM64. Run it in a container.")
    _check_seed(config.needs.workspace)
    sandboxes = Sandboxes(config)
    try:
        await sandboxes._start()
        yield sandboxes
    finally:
        await sandboxes._close()


class Sandboxes:
    def __init__(self, config: SandboxConfig) -> None:
        self.isolation = "namespaces" if config.isolated else "none"
        self._config = config
        try:
            self._variables = check_variables(config.needs.env)
        except InvalidArgument as error:
            raise BadEnvironment(f"The sessions' variables are wrong. {error}") from None
        self._stage = config.scratch.resolve() / "sandboxes"
        self._names = itertools.count()
        self._layout: Layout | None = None
        self._plan: Plan | None = None
        self._server: ForkServer | None = None
        self._changing = asyncio.Lock()  # held to change the server, the layout or the plan
        self._seeding = asyncio.Lock()
        self._open: set[SessionSandbox] = set()
        self._spare: asyncio.Task[SessionSandbox | None] | None = None
        self._closed = False

    async def create(self) -> SessionSandbox:
        spare, self._spare = self._spare, None
        try:
            sandbox = None if spare is None else await spare
            if sandbox is not None and not sandbox.alive:
                await sandbox.close()
                sandbox = None
            return sandbox or await self._make()
        except asyncio.CancelledError:
            if spare is not None and spare.done() and not spare.cancelled():
                await _discard(spare)
            raise
        finally:
            self._keep_spare()

    async def hide(self, paths: Iterable[Path]) -> None:
        """Hides host paths, which need not exist yet, from the sandboxes made from now on."""
        if self._layout is None:
            return
        resolved = await asyncio.to_thread(hiding.resolve, [Path(path) for path in paths])
        async with self._changing:
            self._layout.hide(resolved)
            before, self._plan = self._plan, self._layout.plan()
        if self._plan != before:
            spare, self._spare = self._spare, None
            self._keep_spare()
            if spare is not None:
                await _discard(spare)

    async def _start(self) -> None:
        config = self._config
        self._stage.mkdir()
        self._stage.chmod(0o711)
        self._server = ForkServer()  # it loads while the host is surveyed
        if config.isolated:
            hidden = hiding.resolve([*config.hidden, config.scratch])
            self._layout = await asyncio.to_thread(
                Layout, self._stage, config.needs.workspace, config.limits, hidden
            )
        try:
            await self._prepare(self._server)
            first = await self._build(None)
        except Refused as refusal:
            raise Unsupported(_HOW_TO_ALLOW.format(reason=refusal)) from None
        self._spare = asyncio.create_task(asyncio.sleep(0, first))

    async def _close(self) -> None:
        self._closed = True
        if self._spare is not None:
            await self._spare
        await asyncio.gather(*(sandbox.close() for sandbox in list(self._open)))
        if self._server is not None:
            await self._server.close()
        if self._layout is not None:
            self._layout.close()

    async def _prepare(self, server: ForkServer) -> None:
        layout = self._layout
        if layout is None:
            await server.prepare(self._stage, False, None, [])
            return
        views = await server.prepare(self._stage, True, layout.ids, layout.wanted_views())
        await asyncio.to_thread(layout.settle, views)
        self._plan = layout.plan()

    async def _fork(self, namespaces: Sequence[int]) -> Channel:
        async with self._changing:
            self._refuse_if_closed()
            server = self._server
            if server is None or not server.alive:
                if server is not None:
                    await server.close()
                server = self._server = ForkServer()
                try:
                    await self._prepare(server)
                except BaseException:
                    await server.close()
                    raise
        return await server.fork(namespaces)

    def _keep_spare(self) -> None:
        async def make_spare() -> SessionSandbox | None:
            with contextlib.suppress(Error):  # `create` tries again, and reports it
                return await self._make()
            return None

        if self._spare is None and not self._closed:
            self._spare = asyncio.create_task(make_spare())

    async def _make(self, origin: int | Beside | None = None) -> SessionSandbox:
        try:
            try:
                return await self._build(origin)
            except Crashed:  # perhaps the fork server, whose death had not been noticed
                return await self._build(origin)
        except Error:
            raise
        except (Refused, OSError) as refusal:
            if refusal.errno in _SHORTAGES:
                raise LimitExceeded(
                    f"The host has no room for another sandbox ({refusal}). Close some sessions."
                ) from None
            raise Crashed(f"A sandbox could not be made ({refusal}).") from None

    async def _build(self, origin: int | Beside | None) -> SessionSandbox:
        """`origin` is a folder to copy into the new sandbox's /workspace, or a sidecar's place."""
        channel = await self._fork(origin.namespaces[:2] if isinstance(origin, Beside) else ())
        sandbox = None
        try:
            plan = self._plan
            sandbox = await self._begin(channel, plan, origin)
            self._open.add(sandbox)
            self._refuse_if_closed()
            await self._fill(channel, origin)
            await channel.call("finish")
        except BaseException:
            channel.end(SessionClosed("The sandbox was never finished."))
            if sandbox is not None:
                await sandbox.close()
            raise
        if plan != self._plan:  # something was hidden meanwhile
            await sandbox.close()
            return await self._build(origin)
        return sandbox

    async def _begin(
        self, channel: Channel, plan: Plan | None, origin: int | Beside | None
    ) -> SessionSandbox:
        is_sidecar = isinstance(origin, Beside)
        if isinstance(origin, Beside) and isinstance(origin.workspace, Path):
            _check_seed(origin.workspace)
        if self._layout is not None and plan is not None:
            if isinstance(origin, Beside):
                plan = await self._sidecar_plan(self._layout, plan, origin)
            elif origin is not None:  # a full workspace must leave a grader room to work
                plan = {**plan, "disk_bytes": 2 * plan["disk_bytes"] + 4 * MIB}
            variables, workspace = _ROOT_VARIABLES, WORKSPACE
            reply = await channel.call("begin", plan, None if is_sidecar else self._layout.user)
        else:
            folder = self._stage / str(next(self._names))
            variables = {"HOME": f"{folder}/home", "TMPDIR": f"{folder}/tmp"}
            workspace = f"{folder}/workspace"
            if isinstance(origin, Beside) and origin.workspace == "shared":
                workspace = origin.shared_folder
            reply = await channel.call("begin_unisolated", str(folder), workspace)
        return SessionSandbox(
            channel,
            descriptors(reply)[0],
            isolated=self._config.isolated,
            env=_VARIABLES | variables | self._variables,
            workspace=workspace,
            make=self._make,
            forget=self._open.discard,
        )

    async def _sidecar_plan(self, layout: Layout, plan: Plan, beside: Beside) -> Plan:
        trees = [tree for tree in plan["trees"] if tree["path"] != WORKSPACE]
        if isinstance(beside.workspace, Path):
            # A thread cannot be cancelled, and nobody may see the copy that it has half made.
            trees.append(await asyncio.shield(self._sidecar_tree(layout, beside.workspace)))
        return {**plan, "trees": trees}

    async def _sidecar_tree(self, layout: Layout, folder: Path) -> Tree:
        async with self._seeding:
            return await asyncio.to_thread(layout.sidecar_tree, folder)

    async def _fill(self, channel: Channel, origin: int | Beside | None) -> None:
        seed, workspace = self._config.needs.workspace, origin if isinstance(origin, int) else None
        if isinstance(origin, Beside):
            seed = origin.workspace if isinstance(origin.workspace, Path) else None
            if origin.workspace == "shared" and origin.namespaces:
                await channel.call("share_workspace", fds=origin.namespaces[2:])
        with contextlib.ExitStack() as opened:
            if workspace is None and seed is not None and not self._config.isolated:
                workspace = os.open(seed, os.O_RDONLY)
                opened.callback(os.close, workspace)
            try:
                if workspace is not None:
                    await channel.call("fill_workspace", fds=[workspace])
            except Refused as refusal:
                raise FileError(f"The workspace cannot be copied: {refusal}.") from None

    def _refuse_if_closed(self) -> None:
        if self._closed:
            raise SessionClosed("The daemon is shutting down.")


def _check_seed(seed: Path | None) -> None:
    if seed is not None and not (os.path.isdir(seed) and os.access(seed, os.R_OK | os.X_OK)):
        raise BadEnvironment(
            f"The workspace folder {seed} does not exist, or is not a folder that can be read. "
            "Make it, or correct `workspace=`."
        )


async def _discard(spare: Awaitable[SessionSandbox | None]) -> None:
    if sandbox := await spare:
        await sandbox.close()
