"""One sitting of a run: plays the episodes that its folder lacks, on the run's daemons."""

import asyncio
import dataclasses
import functools
import logging
import math
import time
from collections.abc import Callable, Coroutine
from typing import Any

from capd.client.daemon import Daemon
from capd.core import errors
from capd.evals.concurrency import stop, together
from capd.evals.playing import Play
from capd.evals.results import Episode, Run
from capd.evals.runtimes.backlog import Backlog, Ticket
from capd.evals.runtimes.fleet import Fleet, Post
from capd.evals.runtimes.station import Played, Player, Station
from capd.evals.writer import RunWriter

_REPLAYS = 3  # an episode may be what kills its daemon
_FULL_NOTICE_SECONDS = 5.0
_FULL_SECONDS = 1800.0

log = logging.getLogger("capd.evals")


class Sitting:
    def __init__(self, fleet: Fleet, player: Player, writer: RunWriter, parallel: int) -> None:
        self.writer = writer
        self._fleet = fleet
        self._player = player
        self._parallel = parallel
        self._seats = math.ceil(parallel / len(fleet.posts))
        player.budget.spent += sum(e.input_tokens + e.output_tokens for e in writer.episodes)
        tasks = fleet.first.manifest.tasks
        self._preparing = {name for name in tasks if tasks[name].prepares}
        self._tasks: set[asyncio.Task[None]] = set()
        self._playing = 0
        self._changed = asyncio.Event()
        self._failure: BaseException | None = None
        self._full: dict[Post, tuple[float, float]] = {}  # until when, after how long a pause
        self._last_episode = time.monotonic()
        self._told_full = False

    @property
    def daemon(self) -> Daemon:
        """One of the run's daemons, for work that follows the episodes."""
        stations = [post.ready for post in self._fleet.posts]
        for station in (*stations, self._fleet.first):
            if station and station.daemon:
                return station.daemon
        raise errors.Unsupported("The daemons of a run on Ray cannot be reached from here.")

    async def play(self, on_episode: Callable[[Episode], object] | None) -> Run:
        """Raises a `capd.Error` if the daemons, the disk or a spent quota end the run early."""
        posts, budget = self._fleet.posts, self._player.budget
        done = {episode.id for episode in self.writer.episodes}
        self._backlog = Backlog(self.writer.plan, done, self._preparing)
        self._on_episode = on_episode
        try:
            await together(self._claim(post, post.station) for post in posts if post.station)
            for post in posts:
                self._start(post.keep(functools.partial(self._admit, post), self._changed.set))
            while self._failure is None:
                self._changed.clear()
                self._deal()
                stuck = budget.exhausted or all(post.given_up for post in posts)
                if not self._playing and (stuck or not self._backlog):
                    break
                await self._changed.wait()
        finally:
            await stop(self._tasks)
        if self._failure:
            raise self._failure
        run = await self.writer.finish()
        if all(post.given_up for post in posts) and not run.complete:
            none = "No daemon is left. " if len(posts) > 1 else ""
            raise errors.Unavailable(self._player.secrets.scrub(f"{none}{posts[0].trouble}"))
        if budget.exhausted and not run.complete:
            raise errors.LimitExceeded(self._player.secrets.scrub(budget.exhausted))
        return run

    def _start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        def ended(task: asyncio.Task[None]) -> None:
            self._tasks.discard(task)
            if not task.cancelled() and (error := task.exception()):
                self._failure = self._failure or error
            self._changed.set()

        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(ended)
        return task

    async def _admit(self, post: Post, station: Station) -> None:
        await self._fleet.admit(station)
        await self._claim(post, station)

    async def _claim(self, post: Post, station: Station) -> None:
        """Gives a daemon the rows that it has prepared."""
        tasks = self.writer.plan.tasks
        rows = [index for index, row in enumerate(tasks) if row.task in self._preparing]
        if rows and len(self._fleet.posts) > 1:
            prepared = await station.prepared([tasks[index] for index in rows])
            self._backlog.release(post)
            self._backlog.hold(post, (row for row, has in zip(rows, prepared, strict=True) if has))

    def _deal(self) -> None:
        """Fills the free seats, one on each daemon in turn."""
        now, open_posts = time.monotonic(), []
        for post in self._fleet.posts:
            if not post.ready:
                self._backlog.release(post)
            elif post not in self._full or self._full[post][0] <= now:
                open_posts.append(post)
        while open_posts:
            open_posts = [post for post in open_posts if self._seat(post)]

    def _seat(self, post: Post) -> bool:
        assert post.station
        seats = min(self._seats, post.station.manifest.limits.sessions)
        if self._player.budget.exhausted or self._playing >= self._parallel:
            return False
        if len(post.playing) >= seats or not (ticket := self._backlog.take(post, seats)):
            return False
        self._playing += 1
        post.playing.add(self._start(self._sit(post, post.station, ticket)))
        return True

    async def _sit(self, post: Post, station: Station, ticket: Ticket) -> None:
        try:
            await self._play(post, station, ticket)
        finally:
            self._playing -= 1
            post.playing -= {asyncio.current_task()}

    async def _play(self, post: Post, station: Station, ticket: Ticket) -> None:
        slot = ticket.slot
        try:
            async with station.play(slot, self.writer.plan.limits[slot.task]) as played:
                written = await self._record(post, station, ticket, played)
        except errors.Crashed as error:
            play = Play(slot, station.lost, error=str(error))
            episode = play.episode(self._player.name, self._player.secrets)
            written = await self._record(post, station, ticket, Played(episode, play.trace(), True))
        except errors.DaemonFull as full:
            self._backlog.put_back(ticket)
            self._wait_out(post, station, full)
            return
        except errors.Unavailable as refusal:
            self._backlog.put_back(ticket)
            post.refused(str(refusal))
            return
        if written:
            post.served()
            self._full.pop(post, None)
            self._last_episode = time.monotonic()
            episode = await written
            if self._on_episode:
                self._on_episode(episode)

    async def _record(
        self, post: Post, station: Station, ticket: Ticket, played: Played
    ) -> asyncio.Task[Episode] | None:
        """Begins to write the episode, unless it is to be played again."""
        episode = played.episode
        if post.place.patience is not None:
            if played.interrupted and ticket.replays < _REPLAYS:
                self._backlog.put_back(dataclasses.replace(ticket, replays=ticket.replays + 1))
                return None
            episode = dataclasses.replace(episode, daemon=station.name, replays=ticket.replays)
        return await self.writer.add(episode, played.trace)

    def _wait_out(self, post: Post, station: Station, full: errors.DaemonFull) -> None:
        now = time.monotonic()
        until, pause = self._full.get(post, (0.0, 0.01))
        if until <= now:
            pause = min(pause * 2, 0.5)
            self._full[post] = (until := now + pause), pause
        # A loop's timers may fire a little early.
        asyncio.get_running_loop().call_later(until - now + 0.005, self._changed.set)
        if len(post.playing) == 1:
            self._backlog.release(post)
        if self._playing == 1:
            waited = now - self._last_episode
            if waited > _FULL_SECONDS:
                raise errors.DaemonFull(f"After {waited:.0f} s of waiting: {full}") from None
            if waited > _FULL_NOTICE_SECONDS and not self._told_full:
                self._told_full = True
                log.warning("Waiting: others hold every session of %s.", station.name)
