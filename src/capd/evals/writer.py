"""Writing a run folder: one writer at a time, and never on the event loop."""

import asyncio
import contextlib
import errno
import fcntl
import itertools
import json
import logging
import os
import threading
import time
from collections.abc import AsyncIterable, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from capd.core import errors
from capd.evals import disk, traces
from capd.evals.folder import EPISODES, PLAN, read_episodes, read_plan
from capd.evals.plan import Plan, file_name
from capd.evals.results import Episode, Run
from capd.evals.secrets import Secrets

T = TypeVar("T")

RUNS = Path("runs")
_SUMMARY = "summary.json"
_GROUPS = "groups.jsonl"
_LOCK = ".lock"
_DRAFTS = ".*.tmp"
_LINES_AT_ONCE = 128

log = logging.getLogger("capd.evals")


class RunWriter:
    folder: Path
    plan: Plan
    """As it is on disk, once the run is open."""

    def __init__(self, secrets: Secrets) -> None:
        self.episodes: list[Episode] = []
        self._secrets = secrets
        # Not the loop's own pool, which an agent may fill.
        self._threads = ThreadPoolExecutor(8, thread_name_prefix="capd-run")
        self._appending = threading.Lock()
        self._files = contextlib.ExitStack()

    async def open(self, out: Path | None, plan: Plan) -> None:
        """Begins a run in `out`, or resumes the one there. With None, makes a folder in runs/."""
        self.folder = (out or RUNS).absolute()
        await self._write(self._open, out is None, plan)

    async def add(
        self, episode: Episode, trace: AsyncIterable[Mapping[str, Any]]
    ) -> asyncio.Task[Episode]:
        """Returns once `trace` is read. The task ends when it and then the line are on the disk."""
        file = traces.TraceFile(self.folder, episode.id, self._secrets)
        lines = []
        async for line in trace:
            lines.append(line)
            if len(lines) == _LINES_AT_ONCE:
                await self._write(file.append, lines)
                lines = []
        written = asyncio.create_task(self._write(self._commit, episode, file, lines))
        # A caller that is cancelled meanwhile has no use for the error.
        written.add_done_callback(lambda task: task.cancelled() or task.exception())
        return written

    async def finish(self) -> Run:
        """Writes what follows from the episodes."""
        return await self._write(self._summarise)

    def so_far(self) -> Run:
        return Run(self.folder, self.plan, list(self.episodes))

    async def close(self) -> None:
        """Lets writes that have begun end, and then gives up the lock."""
        closed = asyncio.get_running_loop().create_future()

        def drain() -> None:
            self._threads.shutdown()
            self._files.close()
            with contextlib.suppress(RuntimeError):  # the loop has gone
                closed.get_loop().call_soon_threadsafe(closed.set_result, None)

        threading.Thread(target=drain).start()
        await asyncio.shield(closed)

    async def _write(self, work: Callable[..., T], *args: object) -> T:
        try:
            return await asyncio.get_running_loop().run_in_executor(self._threads, work, *args)
        except errors.Error:
            raise
        except OSError as error:
            problem = f"The run folder {self.folder} cannot be written: {error.strerror}."
            if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise errors.LimitExceeded(f"{problem} Free some space.") from None
            raise errors.InvalidArgument(problem) from None

    def _open(self, fresh: bool, plan: Plan) -> None:
        if fresh:
            self.folder = _new_folder(self.folder, plan)
        _require_run_or_empty(self.folder)
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._lock()
        if (self.folder / PLAN).exists():
            self._resume(plan)
        else:
            self.plan = plan
            with contextlib.suppress(PermissionError):  # a mounted volume may be another user's
                self.folder.chmod(0o700)
            disk.replace(self.folder / PLAN, _document(msgspec.to_builtins(plan)))
        for name in (traces.TRACES, traces.BLOBS):
            (self.folder / name).mkdir(exist_ok=True)
        for draft in (*self.folder.glob(_DRAFTS), *(self.folder / traces.BLOBS).glob(_DRAFTS)):
            draft.unlink()
        self._lines = self._files.enter_context((self.folder / EPISODES).open("ab", buffering=0))
        disk.sync(self.folder)

    def _lock(self) -> None:
        lock = self._files.enter_context((self.folder / _LOCK).open("ab"))
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise errors.WrongState(
                f"Another eval is writing to {self.folder}. Wait for it, or choose another --out."
            ) from None
        self._files.callback(fcntl.flock, lock, fcntl.LOCK_UN)  # an agent's fork shares the file

    def _resume(self, plan: Plan) -> None:
        self.plan = read_plan(self.folder)
        if conflict := self.plan.conflict(plan):
            raise errors.InvalidArgument(
                f"The run in {self.folder} was played with {conflict}. "
                "Resume it as it was begun, or choose another --out."
            )
        stored = read_episodes(self.folder, self.plan)
        kept = [(episode, line) for episode, line in stored if episode.status == "graded"]
        for path in self.plan.edited_files(plan):
            log.warning("%s has changed since this run began. Graded episodes are kept.", path)
        self.episodes = [episode for episode, _ in kept]
        for name in (_SUMMARY, _GROUPS):
            (self.folder / name).unlink(missing_ok=True)
        disk.replace(self.folder / EPISODES, b"".join(line for _, line in kept))

    def _commit(
        self, episode: Episode, trace: traces.TraceFile, lines: list[Mapping[str, Any]]
    ) -> Episode:
        trace.append(lines)
        trace.finish()
        line = disk.json_line({k: v for k, v in vars(episode).items() if k != "advantage"})
        with self._appending:
            end = self._lines.seek(0, os.SEEK_END)
            try:
                while line:
                    line = line[self._lines.write(line) :]
            except OSError:
                self._lines.truncate(end)  # or a later line would follow half of this one
                raise
            self.episodes.append(episode)
        os.fsync(self._lines.fileno())
        return episode

    def _summarise(self) -> Run:
        run = self.so_far()
        groups = (
            {
                "group": name,
                "episodes": [episode.id for episode in group],
                "rewards": [episode.reward for episode in group],
                "advantages": [episode.advantage for episode in group],
            }
            for name, group in run.groups.items()
        )
        disk.replace(self.folder / _GROUPS, b"".join(map(disk.json_line, groups)))
        disk.replace(self.folder / _SUMMARY, _document(run._report()))
        return run


def _document(value: object) -> bytes:
    return json.dumps(value, indent=2).encode() + b"\n"


def _new_folder(root: Path, plan: Plan) -> Path:
    root.mkdir(mode=0o700, exist_ok=True)
    agent = plan.agent.name.rpartition("/")[2]
    name = f"{time.strftime('%Y%m%d-%H%M%S')}-{file_name(plan.environment.name)}-{file_name(agent)}"
    folder, numbers = root / name, itertools.count(2)
    while True:
        try:
            folder.mkdir(mode=0o700)
        except FileExistsError:
            folder = root / f"{name}-{next(numbers)}"
        else:
            return folder


def _require_run_or_empty(folder: Path) -> None:
    if (folder / PLAN).exists():
        read_plan(folder)
    elif folder.is_dir():
        harmless = (_LOCK, _DRAFTS, "lost+found", ".DS_Store", ".gitkeep")
        for entry in folder.iterdir():
            if not any(map(entry.match, harmless)) and not (folder / PLAN).exists():
                raise errors.InvalidArgument(
                    f"{folder} is not a run folder: it holds {entry.name} and no {PLAN}. "
                    "Give --out a new or empty folder."
                )
    elif folder.exists():
        raise errors.InvalidArgument(f"{folder} is a file. Give --out a new or empty folder.")
