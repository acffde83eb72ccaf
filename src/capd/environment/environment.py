"""An environment: capabilities, tasks and limits."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, TypeVar, overload

from capd.core import errors
from capd.core.capability import Capability
from capd.core.limits import Limits, require_positive
from capd.core.network import NetworkLike, NetworkPolicy
from capd.core.vault import Vault
from capd.environment.definition import (
    TaskDefinition,
    check_task_class,
    checked_name,
    checked_rootfs,
)
from capd.environment.rows import RowTask, check_reward
from capd.environment.task import Task
from capd.graders.checks import Check

if TYPE_CHECKING:
    from capd.capabilities.tools import Tools

TaskClass = TypeVar("TaskClass", bound=type[Task])
Function = TypeVar("Function", bound=Callable[..., Any])

ROW_TASK = "row"
"""The task that an environment with rewards gets, for rows that name no other."""


class Environment:
    """What one daemon serves."""

    def __init__(
        self,
        name: str,
        capabilities: Iterable[Capability] = (),
        *,
        limits: Limits | None = None,
        secrets: Iterable[str] | Mapping[str, str] = (),
        network: NetworkLike = "closed",
        isolation: Literal["namespaces", "landlock"] | None = None,
    ) -> None:
        """`secrets` names variables of the daemon's that no agent and no trace may show.

        `network` is what sessions may reach: "closed", "open" or a list of hosts.
        """
        if not isinstance(name, str) or not name.strip():
            raise errors.InvalidArgument(
                'An environment starts with its name: capd.Environment("name", [Shell()]).'
            )
        if not isinstance(limits, Limits | None):
            raise errors.InvalidArgument(f"limits= takes a capd.Limits(...), not {limits!r}.")
        if isolation not in (None, "namespaces", "landlock"):
            raise errors.InvalidArgument(
                f'isolation= is the weakest level to accept, "namespaces" or "landlock", '
                f"not {isolation!r:.80}."
            )
        self.isolation = isolation
        self.name = name
        self.limits = limits or Limits()
        self.network = NetworkPolicy.of(network)
        self._capabilities = _by_name(capabilities)
        self.secrets = Vault(secrets)
        self._tasks: dict[str, TaskDefinition] = {}
        self._granting_all: set[str] = set()
        self._rewards: dict[str, Check] = {}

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
        prepare_timeout: float = ...,
        prepare_network: NetworkLike = ...,
        rootfs: str | os.PathLike[str] | None = ...,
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
        prepare_timeout: float = 1800.0,
        prepare_network: NetworkLike = "open",
        rootfs: str | os.PathLike[str] | None = None,
    ) -> TaskClass | Callable[[TaskClass], TaskClass]:
        """Registers a task class, as `@env.task` or `@env.task(timeout=60)`.

        `timeout` and `max_steps` bound the agent, and `capabilities` are those that it may use
        (by default, all). With `keep_processes`, what the agent left running in the background,
        such as a server, is still there for the grader. `rootfs` takes the place of the daemon's
        system: a folder, a tar or "image:NAME", in which `{argument}` stands for an argument.
        """
        require_positive("A task's timeout", timeout)
        require_positive("A task's setup_timeout", setup_timeout)
        require_positive("A task's grade_timeout", grade_timeout)
        require_positive("A task's prepare_timeout", prepare_timeout)
        network = NetworkPolicy.of(prepare_network)
        if max_steps is not None:
            require_positive("A task's max_steps", max_steps, whole=True)
        granted = self._granted(capabilities)

        def register(cls: TaskClass) -> TaskClass:
            check_task_class(cls)
            task_name = checked_name(name, cls)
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
                prepare_timeout=prepare_timeout,
                prepare_network=network,
                rootfs=None if rootfs is None else checked_rootfs(rootfs, cls),
            )
            if capabilities is None:
                self._granting_all.add(task_name)
            if issubclass(cls, RowTask):
                cls.secrets, cls._rewards = self.secrets, self._rewards
            return cls

        return register if cls is None else register(cls)

    @overload
    def tool(self, function: Function, /, **settings: Any) -> Function: ...

    @overload
    def tool(
        self,
        /,
        *,
        name: str | None = ...,
        description: str | None = ...,
        timeout: float = ...,
        sandbox: bool = ...,
    ) -> Callable[[Function], Function]: ...

    def tool(  # type: ignore[misc]
        self,
        function: Function | None = None,
        /,
        *,
        name: str | None = None,
        description: str | None = None,
        timeout: float = 60.0,
        sandbox: bool = False,
    ) -> Function | Callable[[Function], Function]:
        """Offers a typed, documented function to the agent, as `@env.tool` or `@env.tool(...)`.

        It runs where task code does, and parameters of type `capd.Session` and `capd.Task` are
        filled in for it. With `sandbox`, the session's own Python runs it instead.
        """
        from capd.environment.tools import tool_of

        def register(function: Function) -> Function:
            tool = tool_of(function, name, description, timeout, sandbox)
            if self._tools().functions.setdefault(tool.name, tool) is not tool:
                raise errors.InvalidArgument(
                    f"Two tools are called {tool.name!r}. Rename one, or use @env.tool(name=...)."
                )
            return function

        return register if function is None else register(function)

    @overload
    def reward(self, function: Function, /, **settings: Any) -> Function: ...

    @overload
    def reward(
        self,
        /,
        *,
        name: str | None = ...,
        weight: float = ...,
        precondition: bool = ...,
        timeout: float | None = ...,
        if_late: float | None = ...,
    ) -> Callable[[Function], Function]: ...

    def reward(  # type: ignore[misc]
        self,
        function: Function | None = None,
        /,
        *,
        name: str | None = None,
        weight: float = 1.0,
        precondition: bool = False,
        timeout: float | None = None,
        if_late: float | None = None,
    ) -> Function | Callable[[Function], Function]:
        """Names a part of a grade, so that a task file's row can list it.

        The function takes any of `answer`, `messages`, `s` and `task`. See `Check` for the rest.
        """

        def register(function: Function) -> Function:
            check_reward(function)
            check = Check(
                function.__name__ if name is None else name,
                function,
                weight=weight,
                precondition=precondition,
                timeout=timeout,
                if_late=if_late,
            )
            if self._rewards.setdefault(check.name, check) is not check:
                raise errors.InvalidArgument(f"Two rewards are called {check.name!r}. Rename one.")
            return function

        return register if function is None else register(function)

    def _finish(self) -> None:
        """Its file has been read, so the tasks can be given what was defined below them."""
        if self._rewards and ROW_TASK not in self._tasks:
            row = type("Row", (RowTask,), {"__doc__": RowTask.__doc__})
            self.task(row, name=ROW_TASK, grade_timeout=600.0)
        for name in self._granting_all:
            self._tasks[name] = replace(self._tasks[name], capabilities=tuple(self._capabilities))

    def _tools(self) -> "Tools":
        from capd.capabilities.tools import Tools

        tools = self._capabilities.setdefault(Tools.kind, Tools())
        if not isinstance(tools, Tools):
            raise errors.InvalidArgument(
                "@env.tool needs the name 'tools'. Rename that capability."
            )
        return tools

    def _granted(self, capabilities: Iterable[str | Capability] | None) -> tuple[str, ...]:
        if capabilities is None:
            return tuple(self._capabilities)
        if isinstance(capabilities, str | Capability):
            capabilities = [capabilities]
        names = tuple(item.name if isinstance(item, Capability) else item for item in capabilities)
        for name in names:
            if name == "tools" and name not in self._capabilities:  # they may be defined below
                self._tools()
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
