"""The tasks that an eval is asked to play, each with the place that it came from."""

import json
import logging
import math
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeAlias

from capd.client.daemon import Daemon
from capd.client.records import TaskRow
from capd.core import errors, json_text
from capd.environment.environment import ROW_TASK
from capd.evals.runtimes.station import Station

Listed: TypeAlias = list[tuple[str, TaskRow]]
"""Rows, each after its place, such as "tasks.jsonl, line 3"."""

_SHAPE = 'Each line holds one object, such as {"task": "name", "args": {"n": 5}}.'
_ROW_KEYS = ("messages", "rewards", "tools", "variables", "metadata")
_LINE_END = re.compile(r"\r*\n|\r")
_BLANK = " \t\x00\x0c\x1a\xa0\u200b\ufeff"  # joined files have a byte order mark in the middle


def read_task_file(path: Path) -> Listed:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise errors.InvalidArgument(
            f"The task file {path} cannot be read: {error.strerror}."
        ) from None
    encoding = json.detect_encoding(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        before = error.object[: error.start].decode(encoding, errors="replace")
        raise errors.InvalidArgument(
            f"{path}, line {len(_LINE_END.split(before))}: This is not UTF-8 or UTF-16 text. "
            "Save the file as UTF-8."
        ) from None
    listed, ignored = [], set[str]()
    for number, line in enumerate(_LINE_END.split(text), 1):
        if line := line.strip(_BLANK):
            place = f"{path}, line {number}"
            listed.append((place, _row(place, _parse(place, line), ignored)))
    if not listed:
        raise errors.InvalidArgument(f"The task file {path} lists no task. {_SHAPE}")
    _warn_of(ignored, str(path))
    return listed


def list_tasks(tasks: Iterable[str | Mapping[str, Any] | TaskRow], where: str) -> Listed:
    """Rows from names, from dicts in the shape of a task file's lines, or from a manifest."""
    if isinstance(tasks, Mapping) or not isinstance(tasks, Iterable):
        raise errors.InvalidArgument(f"tasks takes a file's path or a list, not {tasks!r:.80}.")
    listed, ignored = [], set[str]()
    for index, task in enumerate(tasks):
        place = f"{where}[{index}]"
        if isinstance(task, str):
            task = {"task": task}
        row = _row(place, vars(task) if isinstance(task, TaskRow) else task, ignored)
        json_text.dumps(row.args, f"The arguments in {place}")
        listed.append((place, row))
    if not listed:
        raise errors.InvalidArgument(f"There is no task to play: {where} is empty.")
    _warn_of(ignored, where)
    return listed


async def check_tasks(daemon: Daemon | Station, listed: Listed) -> list[TaskRow]:
    """The rows with their defaults filled in. Raises the first that the daemon would refuse."""
    outcomes = await daemon.check_tasks([row for _, row in listed])
    rows, faults = [], []
    for (place, row), outcome in zip(listed, outcomes, strict=True):
        if isinstance(outcome, errors.Error):
            faults.append((place, outcome))
        else:
            rows.append(TaskRow(row.task, outcome))
    if faults:
        place, error = faults[0]
        others = f" ({len(faults)} rows are wrong in all.)" if len(faults) > 1 else ""
        raise type(error)(f"{place}: {error}{others}")
    return rows


def _parse(place: str, line: str) -> object:
    try:
        return json.loads(
            line,
            object_pairs_hook=json_text.without_repeats,
            parse_float=_finite,
            parse_constant=_finite,
        )
    except json.JSONDecodeError as error:
        problem = f"{error.msg.removesuffix(' at')} at column {error.colno}"
    except (ValueError, RecursionError) as error:
        problem = str(error)
    raise errors.InvalidArgument(f"{place}: This is not valid JSON ({problem}). {_SHAPE}")


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text:.80} is not a finite number")
    return number


def _warn_of(ignored: set[str], where: str) -> None:
    if ignored:
        keys = ", ".join(f"{key!r:.80}" for key in sorted(ignored)[:20])
        logging.getLogger("capd").warning("%s: These keys have no effect: %s.", where, keys)


def _with_arguments(value: Mapping[str, Any], ignored: set[str]) -> Mapping[str, Any]:
    """A row with messages or rewards, as the task and the arguments that it stands for."""
    args = value.get("args") or {}
    if not ({"messages", "rewards"} & set(value) and isinstance(args, Mapping)):
        return value
    ignored.update(map(str, set(value) - {"task", "args", *_ROW_KEYS}))
    given = {key: value[key] for key in _ROW_KEYS if value.get(key) is not None}
    return {"task": value.get("task", ROW_TASK), "args": {**args, **given}}


def _row(place: str, value: object, ignored: set[str]) -> TaskRow:
    if isinstance(value, Mapping):
        value = _with_arguments(value, ignored)
    if not isinstance(value, Mapping):
        problem = f"{value!r:.80} is not an object"
    elif not isinstance(value.get("task"), str):
        problem = '"task" must be there, and be a name'
    elif extra := [key for key in value if key not in ("task", "args")]:
        problem = f'The key {extra[0]!r:.80} is neither "task" nor "args"'
    elif not isinstance(value.get("args"), Mapping | None):
        problem = '"args" must be an object'
    else:
        return TaskRow(json_text.encodable(value["task"]), dict(value.get("args") or {}))
    raise errors.InvalidArgument(f"{place}: {problem}. {_SHAPE}")
