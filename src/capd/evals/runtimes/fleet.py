"""A run's daemons: they serve one environment, and one that is lost is looked for again."""

import asyncio
import contextlib
import itertools
import logging
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from capd.client.records import Manifest
from capd.core import errors
from capd.evals.concurrency import stop, together
from capd.evals.plan import EnvironmentRecord
from capd.evals.runtimes.station import Place, Station

_LONGEST_PAUSE = 5.0

log = logging.getLogger("capd.evals")


class Post:
    """One of a run's daemons, through its losses and returns."""

    def __init__(self, place: Place) -> None:
        self.place = place
        self.station: Station | None = None
        self.playing: set[asyncio.Task[None]] = set()
        self.trouble: str | None = None
        """Why it takes no episode now."""
        self.given_up = False
        self._troubled_since: float | None = None
        self._refusal: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self._stack = contextlib.AsyncExitStack()

    @property
    def ready(self) -> Station | None:
        out = self.trouble or self._refusal.done() or not self.station or self.station.lost.done()
        return None if out else self.station

    def refused(self, reason: str) -> None:
        """It opens no more sessions, though it may finish those that it has."""
        if not self._refusal.done():
            self._refusal.set_result(reason)

    def served(self) -> None:
        if self.ready:
            self._troubled_since = None

    async def open(self) -> Station:
        await self.close()
        self.station = await self.place.open(self._stack)
        return self.station

    async def close(self) -> None:
        self.station = None
        await self._stack.aclose()

    async def keep(
        self, admit: Callable[[Station], Awaitable[None]], changed: Callable[[], None]
    ) -> None:
        """Until it is cancelled. `admit` sees each new station first, and may raise."""
        pause, told = 0.1, False
        while True:
            if self.station and not self.trouble:
                ends = {self.station.lost, self._refusal}
                ended, _ = await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
                self.trouble = ended.pop().result()
                if self.place.patience is not None and self._troubled_since is None:
                    log.warning("%s takes no more episodes: %s", self.station.name, self.trouble)
                    pause, told = 0.1, False
            self.trouble = self.trouble or "It has not started yet."
            self._troubled_since = self._troubled_since or time.monotonic()
            waited, patience = time.monotonic() - self._troubled_since, self.place.patience
            self.given_up = patience is None or waited > patience
            changed()
            if patience is None:
                return
            while self.playing:
                await asyncio.wait(self.playing)
            await asyncio.sleep(pause := min(pause * 2, _LONGEST_PAUSE))
            try:
                await admit(await self.open())
            except errors.Error as error:
                if not told and (self.given_up or isinstance(error, errors.BadEnvironment)):
                    told = True
                    log.warning("A daemon is left out for now: %s", error)
                self.trouble = str(error)
            else:
                self.trouble, self.given_up = None, False
                self._refusal = asyncio.get_running_loop().create_future()
                changed()


class Fleet:
    first: Station
    """The one that the others are compared with."""

    def __init__(self, places: Sequence[Place]) -> None:
        self.posts = [Post(place) for place in places]
        self._private: list[Path] = []

    async def open(self) -> None:
        """Raises if a daemon cannot be had, or serves something else than the others."""
        needed = sum(not post.place.optional for post in self.posts)
        openings = [asyncio.create_task(post.open()) for post in self.posts]
        try:
            for opening in itertools.islice(asyncio.as_completed(openings), needed):
                await opening
        finally:
            await stop(openings)
        self.first, *others = (post.station for post in self.posts if post.station)
        for station in others:
            self._require_same(station)

    async def hide(self, paths: Iterable[Path]) -> None:
        self._private = [path.resolve() for path in paths]
        await together(post.station.hide(self._private) for post in self.posts if post.station)

    async def admit(self, station: Station) -> None:
        self._require_same(station)
        await station.hide(self._private)

    async def close(self) -> None:
        for result in await asyncio.gather(
            *(p.close() for p in self.posts), return_exceptions=True
        ):
            if isinstance(result, BaseException):
                raise result

    def _require_same(self, station: Station) -> None:
        ours, theirs = dict(_traits(self.first.manifest)), dict(_traits(station.manifest))
        if self.first.source and station.source:
            ours["file's SHA-256"] = self.first.source.sha256
            theirs["file's SHA-256"] = station.source.sha256
        for trait, value in ours.items():
            if theirs.get(trait) != value:
                raise errors.BadEnvironment(
                    f"The daemons of a run must serve one environment, and {self.first.name} and "
                    f"{station.name} differ in its {trait}: {value!s:.300} and "
                    f"{theirs.get(trait)!s:.300}. Start all from the same files, on like hosts."
                )


def _traits(manifest: Manifest) -> Iterator[tuple[str, Any]]:
    """What can change a reward."""
    record = EnvironmentRecord.of(manifest, None)
    yield "name", record.name
    yield "capabilities", record.capabilities
    yield "isolation level", manifest.isolation
    yield "network policy", manifest.network
    yield "way of limiting memory", manifest.memory_cap
    yield from ((f"limit {name}", value) for name, value in record.limits.items())
    yield "tasks", sorted(manifest.tasks)
    for name, task in manifest.tasks.items():
        yield from ((f"task {name}'s {field}", value) for field, value in vars(task).items())
    yield "number of task rows", len(manifest.taskset)
    yield from ((f"tasks[{index}]", vars(row)) for index, row in enumerate(manifest.taskset))
