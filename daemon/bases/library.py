"""Finds the base that a task's sessions start from, and builds it if need be."""

import asyncio
import contextlib
import json
import os
import sys
from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from typing import Any, TypeAlias

import msgspec

from capd.core import errors
from capd.core.arguments import as_json
from capd.daemon.bases import code_stamp, rootfs, stamps
from capd.daemon.bases.cache import Cache, Entry
from capd.daemon.bases.held import Held
from capd.daemon.digests import digest
from capd.daemon.sandbox import Base, Sandboxes, SessionSandbox
from capd.daemon.sandbox.orders import Prepared
from capd.environment.definition import TaskDefinition
from capd.environment.loading import LoadedEnvironment
from capd.environment.task import arguments_of

Workshop: TypeAlias = Callable[
    [TaskDefinition, dict[str, Any], Held],
    contextlib.AbstractAsyncContextManager[tuple[SessionSandbox, list[str]]],
]
"""Runs `prepare`. Gives the sandbox that it ran in, and the host's paths that it read."""


class Library:
    def __init__(self, loaded: LoadedEnvironment, sandboxes: Sandboxes) -> None:
        assert sandboxes.user is not None
        self._loaded = loaded
        self._config = sandboxes.config
        self._sandboxes = sandboxes
        self._user = sandboxes.user
        self._cache = Cache()
        self._stamps: dict[str, str] = {}  # by task
        self._names: dict[str, str] = {}  # of the entries that have been found to be current
        self._finding: dict[str, asyncio.Task[None]] = {}
        self._unclaimed: dict[str, Entry] = {}  # built, and kept from trimming until it is opened

    async def hold(self, task: TaskDefinition, args: dict[str, Any], workshop: Workshop) -> Held:
        held = Held()
        if (root := task.rootfs_for(args)) is not None:
            entry = await self._open(f"rootfs {root}", lambda: self._find_rootfs(root))
            held = Held(Base(rootfs.image_of(entry)), [entry])
        if not task.prepares:
            return held
        try:
            key = await self.key(task, args)
            beneath = held.entries[0].name if held.entries else " ".join(self._sandboxes.trees)
            entry = await self._open(
                key + beneath, lambda: self._find_prepared(key, task, args, held.copy(), workshop)
            )
        except BaseException:
            held.close()
            raise
        prepared = Prepared(entry.layer, frozenset(entry.record["parts"]))
        return Held(Base(held.base.image, prepared), [*held.entries, entry])

    async def keys(self) -> set[str]:
        """Those of the files in the cache."""
        return {name.partition("-")[0] for name in await asyncio.to_thread(self._cache.names)}

    async def key(self, task: TaskDefinition, args: Mapping[str, Any]) -> str:
        """Stands for a task's code and arguments."""
        if task.name not in self._stamps:
            self._stamps[task.name] = await asyncio.to_thread(self._stamp, task)
        return digest(self._stamps[task.name], _canonical(task, args))

    async def close(self) -> None:
        for finding in list(self._finding.values()):
            finding.cancel()
        await asyncio.gather(*self._finding.values(), return_exceptions=True)
        while self._unclaimed:
            self._unclaimed.popitem()[1].close()
        if self._names:
            await asyncio.to_thread(self._cache.trim)

    async def _open(self, key: str, find: Callable[[], Coroutine[Any, Any, Entry]]) -> Entry:
        """All who ask meanwhile share one search and build, which goes on if they give up."""

        async def run(finding: Awaitable[Entry]) -> None:
            try:
                found = self._unclaimed[key] = await finding
                self._names[key] = found.name
                asyncio.get_running_loop().call_later(1, self._let_go, key)
            finally:
                del self._finding[key]

        for _ in range(3):
            if key in self._names and (entry := self._cache.open(self._names[key])):
                self._let_go(key)
                return entry
            if key not in self._finding:
                self._let_go(key)
                self._finding[key] = asyncio.create_task(run(find()))
                self._finding[key].add_done_callback(lambda t: t.cancelled() or t.exception())
            await asyncio.shield(self._finding[key])
        raise errors.FileError(f"Something keeps removing files from {self._cache.top}.")

    def _let_go(self, key: str) -> None:
        if entry := self._unclaimed.pop(key, None):
            entry.close()

    async def _find_rootfs(self, root: str) -> Entry:
        source = await rootfs.locate(root, self._loaded.file.parent, self._user)
        async with self._cache.turn(source.key):
            if entry := self._cache.open(source.key):
                return entry
            async with self._cache.draft() as draft:
                return await rootfs.unpack(source, draft, self._user)

    async def _find_prepared(
        self, key: str, task: TaskDefinition, args: dict[str, Any], on: Held, workshop: Workshop
    ) -> Entry:
        with contextlib.closing(on):
            system = on.entries[0].name if on.entries else await asyncio.to_thread(self._system)
            async with self._cache.turn(key):
                if entry := await asyncio.to_thread(self._current, key, system):
                    return entry
                async with (
                    self._cache.draft() as draft,
                    workshop(task, args, on) as (sandbox, inputs),
                    sandbox.paused() as live,
                ):
                    name = await asyncio.to_thread(_name, key, system, inputs)
                    os.chown(draft.layer, *self._user)
                    folder = os.open(draft.layer, os.O_RDONLY)
                    try:
                        size = await self._sandboxes.store(live.files, folder)
                    finally:
                        os.close(folder)
                    parts = [part.name for part in draft.layer.iterdir() if os.listdir(part)]
                    return await draft.publish(name, size, inputs=inputs, parts=parts)

    def _system(self) -> str:
        return digest(stamps.of_system(), self._sandboxes.trees)

    def _current(self, key: str, system: str) -> Entry | None:
        for name in self._cache.names():
            if name.startswith(f"{key}-") and (entry := self._cache.open(name)):
                if name == _name(key, system, entry.record["inputs"]):
                    return entry
                entry.close()
        return None

    def _stamp(self, task: TaskDefinition) -> str:
        needs, folder = self._config.needs, self._loaded.file.parent
        unseen = {os.path.realpath(path) for path in (*self._config.hidden, folder / "runs")}
        return digest(
            code_stamp.of_class(task.cls),
            sys.implementation.cache_tag,
            task.prepare_network.value,
            needs.workspace and stamps.of_tree(str(needs.workspace), unseen),
            sorted(needs.env.items()),
            str(folder),
            self._user,
        )


def _canonical(task: TaskDefinition, args: Mapping[str, Any]) -> str:
    """The same in every process, though a set's members come in the order of their hashes."""
    with contextlib.suppress(TypeError):  # they cannot be sorted
        checked = arguments_of(task.cls).check(dict(args))
        args = msgspec.to_builtins(checked, enc_hook=as_json, order="deterministic")
    return json.dumps(args, sort_keys=True)


def _name(key: str, system: str, inputs: Sequence[str]) -> str:
    return f"{key}-{digest(system, [(path, stamps.of_path(path)) for path in inputs])}"
