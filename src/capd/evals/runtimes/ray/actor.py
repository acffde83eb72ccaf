"""The actor: on a node, a daemon and the agents that play on it."""

import asyncio
import contextlib
import json
import os
import pickle
from collections.abc import AsyncGenerator, Sequence
from pathlib import Path
from typing import Any

from capd.client.records import Manifest, TaskRow
from capd.core import blame, errors
from capd.core.limits import MIB
from capd.evals.agents import open_agent
from capd.evals.plan import Slot, Source, TaskLimits
from capd.evals.runtimes.local import LocalStation
from capd.evals.runtimes.ray import parcel
from capd.evals.runtimes.ray.order import Failure, Lines, Order, Report, Spending
from capd.evals.runtimes.ray.shelf import Shelf
from capd.evals.runtimes.station import Player
from capd.evals.secrets import Secrets
from capd.harnesses.agents.base import Budget

_PART_BYTES = 4 * MIB  # most traces are smaller, and come back with their episode


class CapdDaemon:
    """Ray shows it under this name. A restart leaves it empty, until the run opens it again."""

    def __init__(self) -> None:
        self._opened: _Opened | None = None
        self._stack = contextlib.AsyncExitStack()
        self._calls: set[asyncio.Task[Any]] = set()
        self._turn = asyncio.Lock()

    async def open(
        self, order: Order, files: bytes
    ) -> tuple[str, Manifest, Source | None] | Failure:
        """The run calls `close` first."""
        async with self._turn:
            opened = await self._tracked(_Opened.open(order, files, self._stack))
            if isinstance(opened, Failure):
                await self._stack.aclose()
                return opened
            self._opened = opened
            return _whereabouts(), opened.station.manifest, opened.station.source

    async def call(self, method: str, *args: object) -> Any:
        if self._opened is None:
            return Failure("Unavailable", "Its actor was restarted.")
        return await self._tracked(getattr(self._opened, method)(*args))

    async def close(self) -> None:
        self._opened = None
        for task in self._calls:
            task.cancel()
        async with self._turn:
            await asyncio.gather(*self._calls, return_exceptions=True)
            await self._stack.aclose()

    async def _tracked(self, work: Any) -> Any:
        task = asyncio.create_task(work)
        self._calls.add(task)
        task.add_done_callback(self._calls.discard)
        await asyncio.wait({task})
        if task.cancelled():
            return Failure("Unavailable", "Its actor was closed.")
        if isinstance(error := task.exception(), errors.Error):
            return Failure(errors.kind_of(error), str(error))
        return task.result()


class _Opened:
    def __init__(self, station: LocalStation, budget: Budget, root: Path) -> None:
        self.station = station
        self._budget = budget
        self._root = root
        self._spent_elsewhere = 0
        self._unread: dict[str, AsyncGenerator[Report, None]] = {}

    @classmethod
    async def open(cls, order: Order, files: bytes, stack: contextlib.AsyncExitStack) -> "_Opened":
        os.environ.update(order.variables)
        shelf = Shelf()
        putting = asyncio.ensure_future(asyncio.to_thread(shelf.put, files))
        stack.push_async_callback(asyncio.to_thread, shelf.clear)
        stack.push_async_callback(asyncio.wait, {putting})  # a thread cannot be cancelled
        await asyncio.shield(putting)
        root = shelf.root
        parcel.beneath(root, order.cwd).mkdir(parents=True, exist_ok=True)
        stack.enter_context(contextlib.chdir(parcel.beneath(root, order.cwd)))
        secrets = Secrets()
        agent, _ = await open_agent(*_agent_here(order, root), secrets, stack)
        player = Player(agent, order.agent_name, secrets, Budget(order.token_budget))
        target = order.target
        if isinstance(target, Path):
            target = parcel.beneath(root, target)
        station = await LocalStation.open(target, order.token, order.unisolated, player, stack)
        opened = cls(station, player.budget, root)
        stack.push_async_callback(opened._drop_unread)
        return opened

    async def check_tasks(self, rows: Sequence[TaskRow]) -> list[dict[str, Any] | errors.Error]:
        return await self.station.check_tasks(rows)

    async def prepared(self, rows: Sequence[TaskRow]) -> list[bool]:
        return await self.station.prepared(rows)

    async def hide(self, paths: Sequence[Path]) -> None:
        """The originals too, since the node may share the caller's disk."""
        await self.station.hide([*paths, *(parcel.beneath(self._root, path) for path in paths)])

    async def pulse(self, spending: Spending) -> Report:
        self._hear(spending)
        return self._report()

    async def play(self, slot: Slot, limits: TaskLimits, spending: Spending) -> Report:
        self._hear(spending)
        self._unread[slot.id] = self._parts(slot, limits)
        return await self.read_on(slot.id)

    async def read_on(self, episode_id: str) -> Report:
        parts = self._unread.pop(episode_id)
        report = await anext(parts)
        if report.lines.more:
            self._unread[episode_id] = parts
        else:
            await parts.aclose()
        return report

    async def _parts(self, slot: Slot, limits: TaskLimits) -> AsyncGenerator[Report, None]:
        async with self.station.play(slot, limits) as played:
            outcome: dict[str, Any] = {"episode": played.episode, "interrupted": played.interrupted}
            pickles, size = [], 0
            async for line in played.trace:
                # What the agent made may be of classes that only its own module has.
                pickles.append(
                    pickle.dumps(line if line["type"] == "call" else json.loads(json.dumps(line)))
                )
                if (size := size + len(pickles[-1])) > _PART_BYTES and not played.interrupted:
                    yield self._report(**outcome, lines=Lines(pickles, more=True))
                    pickles, size = [], 0
        yield self._report(**outcome, lines=Lines(pickles, more=False))

    def _hear(self, spending: Spending) -> None:
        if spending.tokens > self._spent_elsewhere:  # messages may overtake each other
            self._budget.spent += spending.tokens - self._spent_elsewhere
            self._spent_elsewhere = spending.tokens
        self._budget.refusal = self._budget.refusal or spending.refusal

    def _report(self, **outcome: Any) -> Report:
        spending = Spending(self._budget.spent - self._spent_elsewhere, self._budget.refusal)
        lost = self.station.lost
        return Report(spending, lost.result() if lost.done() else None, **outcome)

    async def _drop_unread(self) -> None:
        while self._unread:
            await self._unread.popitem()[1].aclose()


def _agent_here(order: Order, root: Path) -> tuple[Any, dict[str, Any]]:
    """The agent and its arguments, naming this node's copies of the caller's files."""
    try:
        agent, args = pickle.loads(order.agent)
    except Exception as error:
        raise errors.InvalidArgument(
            f"The agent cannot be loaded: {blame.describe(error)}. Install what it imports on "
            "every node, or give it as FILE.py:FUNCTION, which takes its folder along."
        ) from None
    if order.agent_file:
        agent = f"{parcel.beneath(root, order.agent_file)}:{agent.rpartition(':')[2]}"
    for name, value in args.items():
        if isinstance(value, str | Path) and Path(value) in order.files:
            args[name] = type(value)(str(parcel.beneath(root, Path(value))))
    return agent, args


def _whereabouts() -> str:
    import ray

    node = ray.get_runtime_context().get_node_id()
    return f"{ray.util.get_node_ip_address()} (Ray node {node[:8]}, pid {os.getpid()})"
