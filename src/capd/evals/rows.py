"""The rows that an eval, a check, a ladder or a trainer is asked for."""

import asyncio
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeAlias

from capd.client.daemon import Daemon
from capd.client.records import Manifest, TaskRow
from capd.evals.task_file import Listed, check_tasks, list_tasks, read_task_file

Tasks: TypeAlias = str | os.PathLike[str] | Iterable[str | Mapping[str, Any] | TaskRow]


async def chosen_rows(
    daemon: Daemon, manifest: Manifest, tasks: Tasks | None, what: str = "tasks"
) -> tuple[list[TaskRow], list[Path]]:
    """With their defaults filled in, and the file that they came from, to hide from sessions."""
    listed, private = await given_rows(tasks, what)
    return await check_tasks(daemon, listed or own_rows(manifest)), private


async def given_rows(tasks: Tasks | None, what: str = "tasks") -> tuple[Listed, list[Path]]:
    """What can be known without a daemon. There is no row only if `tasks` is None."""
    if tasks is None:
        return [], []
    if not isinstance(tasks, str | os.PathLike):
        return list_tasks(tasks, what), []
    file = Path(tasks).expanduser()
    listed = await asyncio.to_thread(read_task_file, file)
    return listed, [file.resolve()] if file.is_file() else []  # not a pipe


def own_rows(manifest: Manifest) -> Listed:
    return list_tasks(manifest.taskset, "the environment's tasks")
