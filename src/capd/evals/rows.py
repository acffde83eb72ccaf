"""The rows that a check, a ladder or a trainer is asked for."""

import asyncio
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeAlias

from capd.client.daemon import Daemon
from capd.client.records import Manifest, TaskRow
from capd.evals.task_file import check_tasks, list_tasks, read_task_file

Tasks: TypeAlias = str | os.PathLike[str] | Iterable[str | Mapping[str, Any] | TaskRow]


async def chosen_rows(
    daemon: Daemon, manifest: Manifest, tasks: Tasks | None, what: str = "tasks"
) -> tuple[list[TaskRow], list[Path]]:
    """With their defaults filled in, and the file that they came from, to hide from sessions."""
    private = []
    if isinstance(tasks, str | os.PathLike):
        file = Path(tasks).expanduser()
        listed = await asyncio.to_thread(read_task_file, file)
        private = [file.resolve()] if file.is_file() else []  # not a pipe
    elif tasks is None:
        listed = list_tasks(manifest.taskset, "the environment's tasks")
    else:
        listed = list_tasks(tasks, what)
    return await check_tasks(daemon, listed), private
