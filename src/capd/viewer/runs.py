"""The runs that are on show. Each is read again when its episodes' file has changed."""

import contextlib
import math
import os
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from capd.core import errors
from capd.evals import folder as run_folder
from capd.evals.plan import file_name
from capd.evals.results import Episode, Run
from capd.viewer.content import Json, brief
from capd.viewer.stored import inside

PAGE = 100
_DEPTH = 2  # of the search for runs in a folder
_REST = 4  # times as long as a reading took, so that a huge run leaves its eval the processor
_ORDERS: dict[str, Callable[[Episode], Any]] = {
    "reward": lambda episode: -math.inf if episode.reward is None else episode.reward,
    "steps": lambda episode: episode.steps,
    "tokens": lambda episode: episode.input_tokens + episode.output_tokens,
    "seconds": lambda episode: episode.seconds,
    "started": lambda episode: episode.started,
}


class ShownRun:
    def __init__(self, key: str, folder: Path) -> None:
        self.key = key
        self.folder = folder
        self.plan = run_folder.read_plan(folder)
        self._reading = threading.Lock()
        self._run = Run(folder, self.plan, [])
        self._version = ""
        self._problem = ""
        self._rests_until = 0.0

    @property
    def agent(self) -> str:
        """A file's folders say little, and would go into every export."""
        agent = self.plan.agent
        return agent.name.rpartition("/")[2] if agent.source else agent.name

    def current(self) -> Run:
        """If its file has become damaged, this is the run as it was last read."""
        with self._reading:
            version = "/".join(map(self._stamp, (run_folder.PLAN, run_folder.EPISODES)))
            if version != self._version and (began := time.monotonic()) >= self._rests_until:
                self._version, self._problem = version, ""
                try:
                    self._read()
                except errors.Error as error:
                    self._problem = str(error)
                if (took := time.monotonic() - began) > 0.1:
                    self._rests_until = began + _REST * took
            return self._run

    def summary(self) -> Json:
        run = self.current()
        episodes = run.episodes
        return {
            "key": self.key,
            "folder": str(self.folder),
            "version": self._version,
            "problem": self._problem,
            "environment": run.environment,
            "agent": self.agent,
            "agent_args": brief(self.plan.agent.args),
            "created": self.plan.created,
            "isolation": run.isolation,
            "planned": run.planned,
            "overall": vars(run.overall),
            "tasks": [{"name": task, **vars(score)} for task, score in run.summary.items()],
            "means": {
                name: fmean(map(_ORDERS[name], episodes)) if episodes else None
                for name in ("steps", "tokens", "seconds")
            },
        }

    def page(self, query: Mapping[str, str]) -> Json:
        episodes = _chosen(self.current().episodes, query)
        order = query.get("sort", "")
        if order:
            if (key := _ORDERS.get(order.removeprefix("-"))) is None:
                raise errors.unknown("order", order, _ORDERS)
            episodes = sorted(episodes, key=key, reverse=order.startswith("-"))
        pages = max(1, -(-len(episodes) // PAGE))
        number = int(min(max(_number(query, "page") or 1, 1), pages))
        rows = [row(episode) for episode in episodes[(number - 1) * PAGE : number * PAGE]]
        return {"total": len(episodes), "page": number, "pages": pages, "rows": rows}

    def episode(self, id: str) -> Episode:
        episodes = self.current().episodes
        if found := next((episode for episode in episodes if episode.id == id), None):
            return found
        raise errors.unknown("episode", id, (episode.id for episode in episodes[:2000]))

    def _stamp(self, name: str) -> str:
        try:
            status = (self.folder / name).stat()
        except OSError:
            return "none"
        return f"{status.st_ino}-{status.st_size}-{status.st_mtime_ns}"

    def _read(self) -> None:
        for name in (run_folder.PLAN, run_folder.EPISODES):
            if os.path.lexists(self.folder / name):
                inside(self.folder, name)
        self.plan = run_folder.read_plan(self.folder)
        episodes = run_folder.read_episodes(self.folder, self.plan)
        self._run = Run(self.folder, self.plan, (episode for episode, _ in episodes))


class Shelf:
    """The runs in some folders, with those that begin there later."""

    def __init__(self, folders: Sequence[Path]) -> None:
        self._folders = [Path(os.path.abspath(folder)) for folder in folders]
        self._runs: dict[Path, ShownRun] = {}
        self._searching = threading.Lock()
        for folder in self._folders:
            for found in _runs_in(folder, _DEPTH) or [folder]:
                if found == folder:  # it was asked for by name, so it must be a sound run
                    self._add(folder)
        self.runs()

    def runs(self) -> list[ShownRun]:
        with self._searching:
            found = [run for folder in self._folders for run in _runs_in(folder, _DEPTH)]
            for folder in found:
                with contextlib.suppress(errors.Error):  # another program's run.json
                    self._add(folder)
            return [self._runs[folder] for folder in dict.fromkeys(found) if folder in self._runs]

    def get(self, key: str) -> ShownRun:
        by_key = {run.key: run for run in list(self._runs.values())}
        if key not in by_key:
            raise errors.unknown("run", key, by_key)
        return by_key[key]

    def _add(self, folder: Path) -> None:
        if folder not in self._runs:
            taken = {run.key for run in self._runs.values()}
            name = file_name(folder.name)
            keys = (name, file_name(f"{folder.parent.name}-{name}"), f"{name}-{len(taken) + 1}")
            self._runs[folder] = ShownRun(next(key for key in keys if key not in taken), folder)


def row(episode: Episode) -> Json:
    kept = ("id", "task", "attempt", "reward", "steps", "seconds", "stop_reason")
    return {name: getattr(episode, name) for name in kept} | {
        "seed": str(episode.seed),  # JavaScript would round it
        "args": brief(episode.args),
        "tokens": episode.input_tokens + episode.output_tokens,
        "remark": brief(episode.error or episode.reason or episode.answer),
    }


def _runs_in(folder: Path, depth: int) -> list[Path]:
    """Last name first, which for the folders that `capd eval` names is newest first."""
    if os.path.isfile(folder / run_folder.PLAN):
        return [folder]
    try:
        inner = [entry for entry in folder.iterdir() if entry.is_dir()] if depth else []
    except OSError:
        return []
    return [run for entry in sorted(inner, reverse=True) for run in _runs_in(entry, depth - 1)]


def _chosen(episodes: list[Episode], query: Mapping[str, str]) -> list[Episode]:
    if task := query.get("task"):
        episodes = [one for one in episodes if one.task == task]
    if status := query.get("status"):
        episodes = [one for one in episodes if one.status == status]
    if (least := _number(query, "min")) is not None:
        episodes = [one for one in episodes if one.reward is not None and one.reward >= least]
    if (most := _number(query, "max")) is not None:
        episodes = [one for one in episodes if one.reward is not None and one.reward <= most]
    if wanted := query.get("text", "").strip().casefold():
        episodes = [one for one in episodes if wanted in _searched(one)]
    return episodes


def _searched(one: Episode) -> str:
    texts = (one.id, one.error, one.reason, one.answer, one.stop_reason, one.stop_detail)
    return "\n".join([*filter(None, texts), str(one.args)]).casefold()


def _number(query: Mapping[str, str], name: str) -> float | None:
    if not (text := query.get(name, "").strip()):
        return None
    with contextlib.suppress(ValueError):
        if math.isfinite(number := float(text)):
            return number
    raise errors.InvalidArgument(f"{name} takes a number, not {text!r:.80}.")
