"""An environment: capabilities, tasks and limits."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar, overload

from capd.core import errors
from capd.core.capability import Capability
from capd.core.limits import Limits, require_positive
from capd.environment.task import Task, arguments_of, default_name

TaskClass = TypeVar("TaskClass", bound=type[Task])


@dataclass(frozen=True)
class TaskDefinition:
    """A task class with the settings that it was registered under."""

    cls: type[Task]
    name: str
    timeout: float
    max_steps: int | None
    capabilities: tuple[str, ...]
    keep_processes: bool
    setup_timeout: float
    grade_timeout: float

    @property
    def solvable(self) -> bool:
        return self.cls.solve is not Task.solve


class Environment:
    """What one daemon serves."""

    def __init__(
        self, name: str, capabilities: Iterable[Capability] = (), *, limits: Limits | None = None
    ) -> None:
        if not isinstance(name, str) or not name.strip():
            raise errors.InvalidArgument(
                'An environment starts with its name: capd.Environment("name", [Shell()]).'
            )
        if not isinstance(limits, Limits | None):
            raise errors.InvalidArgument(f"limits= takes a capd.Limits(...), not {limits!r}.")
        self.name = name
        self.limits = limits or Limits()
        self._capabilities = _by_name(capabilities)
        self._tasks: dict[str, TaskDefinition] = {}

    @overload
    def task(self, cls: TaskClass, /, **settings: Any) -> TaskClass: ...

    @overload
    def task(
        self,
        /,
        *,
        name: str | None = ...,
        timeout: float = ...,
        max_steps: int | None = ...,
        capabilities: Iterable[str | Capability] | None = ...,
        keep_processes: bool = ...,
        setup_timeout: float = ...,
        grade_timeout: float = ...,
    ) -> Callable[[TaskClass], TaskClass]: ...

    def task(  # type: ignore[misc]
        self,
        cls: TaskClass | None = None,
        /,
        *,
        name: str | None = None,
        timeout: float = 1800.0,
        max_steps: int | None = None,
        capabilities: Iterable[str | Capability] | None = None,
        keep_processes: bool = False,
        setup_timeout: float = 300.0,
        grade_timeout: float = 120.0,
    ) -> TaskClass | Callable[[TaskClass], TaskClass]:
        """Registers a task class, as `@env.task` or `@env.task(timeout=60)`.

        `timeout` and `max_steps` bound the agent, and `capabilities` are those that it may use
        (by default, all). With `keep_processes`, what the agent left running in the background,
        such as a server, is still there for the grader.
        """
        require_positive("A task's timeout", timeout)
        require_positive("A task's setup_timeout", setup_timeout)
        require_positive("A task's grade_timeout", grade_timeout)
        if max_steps is not None:
            require_positive("A task's max_steps", max_steps, whole=True)
        granted = self._granted(capabilities)

        def register(cls: TaskClass) -> TaskClass:
            _check_task_class(cls)
            task_name = default_name(cls) if name is None else name
            if not isinstance(task_name, str) or not re.fullmatch(r"\w[\w.-]*", task_name):
                raise errors.InvalidArgument(
                    f"A task's name is made of letters, digits, '_', '.' and '-', not {name!r}."
                )
            if task_name in self._tasks:
                raise errors.InvalidArgument(
                    f"Two tasks are called {task_name!r}. Rename one, or use @env.task(name=...)."
                )
            self._tasks[task_name] = TaskDefinition(
                cls,
                task_name,
                timeout=timeout,
                max_steps=max_steps,
                capabilities=granted,
                keep_processes=keep_processes,
                setup_timeout=setup_timeout,
                grade_timeout=grade_timeout,
            )
            return cls

        return register if cls is None else register(cls)

    def _granted(self, capabilities: Iterable[str | Capability] | None) -> tuple[str, ...]:
        if capabilities is None:
            return tuple(self._capabilities)
        if isinstance(capabilities, str | Capability):
            capabilities = [capabilities]
        names = tuple(item.name if isinstance(item, Capability) else item for item in capabilities)
        for name in names:
            if name not in self._capabilities:
                raise errors.unknown("capability", name, self._capabilities)
        return names


def _by_name(capabilities: Iterable[Capability]) -> dict[str, Capability]:
    if not isinstance(capabilities, Iterable):
        raise errors.InvalidArgument("An environment's capabilities are a list: [Shell()].")
    named: dict[str, Capability] = {}
    for capability in capabilities:
        if not isinstance(capability, Capability):
            raise errors.InvalidArgument(
                f"{capability!r} is not a capability. Write it with its brackets, as in Shell()."
            )
        if named.setdefault(capability.name, capability) is not capability:
            raise errors.InvalidArgument(
                f"Two capabilities are called {capability.name!r}. Tell them apart with name=."
            )
    return named


def _check_task_class(cls: Any) -> None:
    if not (isinstance(cls, type) and issubclass(cls, Task)):
        raise errors.InvalidArgument(f"@env.task goes on a subclass of capd.Task, not {cls!r}.")
    for hook, signature in (("setup", "self, s"), ("grade", "self, s, answer")):
        if getattr(cls, hook) is getattr(Task, hook):
            raise errors.InvalidArgument(f"{cls.__name__} needs `async def {hook}({signature})`.")
    arguments_of(cls)
