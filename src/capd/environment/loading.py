"""Reading an environment file."""

import types
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from capd.core import blame
from capd.core.capability import Capability
from capd.core.errors import BadEnvironment
from capd.core.modules import run_as_module
from capd.environment.definition import TaskDefinition
from capd.environment.environment import Environment
from capd.environment.task import Task, args_of


@dataclass(frozen=True)
class LoadedEnvironment:
    environment: Environment
    file: Path
    capabilities: Mapping[str, Capability]
    tasks: Mapping[str, TaskDefinition]
    taskset: list[tuple[str, dict[str, Any]]]
    """Each task's name and arguments, for an eval that is given no task file."""


def load_environment(path: str | Path) -> LoadedEnvironment:
    file = Path(path).resolve()
    try:
        source = file.read_bytes()
    except OSError as error:
        raise BadEnvironment(
            f"The environment file {path} cannot be read: {error.strerror}. "
            "`capd init DIR` writes one to start from."
        ) from None
    try:
        module = run_as_module(file, source)
        environment = _only_environment(module, path)
        taskset = _taskset(environment, vars(module).get("tasks"), path)
        environment._finish()
        _require_sandbox_for_bases(environment, file)
    except BadEnvironment:
        raise
    except (Exception, SystemExit) as error:
        raise BadEnvironment(f"{path} cannot be loaded: {blame.describe(error)}") from None
    return LoadedEnvironment(
        environment, file, environment._capabilities, environment._tasks, taskset
    )


def _only_environment(module: types.ModuleType, path: str | Path) -> Environment:
    if isinstance(named := vars(module).get("env"), Environment):
        return named
    found = {value for value in vars(module).values() if isinstance(value, Environment)}
    if len(found) != 1:
        raise BadEnvironment(
            f"{path} defines {len(found) or 'no'} environments. It needs a line such as: "
            'env = capd.Environment("name", [Shell()])'
        )
    return found.pop()


def _require_sandbox_for_bases(environment: Environment, file: Path) -> None:
    capabilities = environment._capabilities.values()
    for task in environment._tasks.values():
        if task.has_base and all(one.sandbox_needs(file.parent) is None for one in capabilities):
            raise BadEnvironment(
                f"The task {task.name} has a `prepare` or a rootfs, which are about a session's "
                "files. Add Shell() to the environment."
            )


def _taskset(
    environment: Environment, listed: object, path: str | Path
) -> list[tuple[str, dict[str, Any]]]:
    if listed is None or isinstance(listed, types.ModuleType):
        return [(name, {}) for name in environment._tasks]
    if not isinstance(listed, Iterable):
        raise BadEnvironment(f"`tasks` in {path} must be a list, such as [MyTask(n=1)].")
    names = {definition.cls: name for name, definition in reversed(environment._tasks.items())}
    taskset = []
    for task in listed:
        if not isinstance(task, Task) or type(task) not in names:
            raise BadEnvironment(
                f"`tasks` in {path} holds {task!r:.80}. Each item must be an instance, such as "
                "MyTask(n=1), of a class that has @env.task."
            )
        taskset.append((names[type(task)], args_of(task)))
    return taskset
