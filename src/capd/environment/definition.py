"""A task class with its settings, and the checks that `@env.task` makes of both."""

import os
import re
import string
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from capd.core import errors
from capd.core.capability import Capability
from capd.core.network import NetworkPolicy
from capd.environment.rows import RowTask, check_row
from capd.environment.task import Task, arguments_of, default_name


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
    prepare_timeout: float
    prepare_network: NetworkPolicy
    rootfs: str | None
    tools: tuple[str, ...] | None = None
    """The tools and capabilities that a row lists for its agent. None: all."""

    @property
    def solvable(self) -> bool:
        return self.cls.solve is not Task.solve

    @property
    def prepares(self) -> bool:
        return self.cls.prepare is not Task.prepare

    @property
    def has_base(self) -> bool:
        """Whether its sessions start from other files than the environment's."""
        return self.prepares or self.rootfs is not None

    def rootfs_for(self, args: Mapping[str, Any]) -> str | None:
        try:
            return self.rootfs and self.rootfs.format_map(args)
        except (LookupError, ValueError, TypeError, AttributeError) as error:
            raise errors.InvalidArgument(
                f"The arguments of {self.name} do not fit its rootfs={self.rootfs!r}: {error!r}."
            ) from None

    def for_args(self, args: Mapping[str, Any], capabilities: Mapping[str, Capability]) -> Self:
        """Its settings for these arguments: a row can narrow what its agent may use."""
        if not issubclass(self.cls, RowTask):
            return self
        check_row(self.cls, args)
        if (listed := args["tools"]) is None:
            return self
        from capd.capabilities.tools import Mcp, Tools

        offered = {name: capabilities[name] for name in self.capabilities}
        functions = [f for one in offered.values() if isinstance(one, Tools) for f in one.functions]
        unknown = [name for name in listed if name not in offered and name not in functions]
        # An MCP server's tools are not known until a session asks it.
        if unknown and not any(isinstance(one, Mcp) for one in offered.values()):
            raise errors.unknown("tool", unknown[0][:80], [*offered, *functions])
        granted = [
            name
            for name, one in offered.items()
            if name in listed or isinstance(one, Tools) or (unknown and isinstance(one, Mcp))
        ]
        return replace(self, capabilities=tuple(granted), tools=tuple(listed))


def checked_name(given: object, cls: type[Task]) -> str:
    name = default_name(cls) if given is None else given
    if not isinstance(name, str) or not re.fullmatch(r"\w[\w.-]*", name):
        raise errors.InvalidArgument(
            f"A task's name is made of letters, digits, '_', '.' and '-', not {name!r}."
        )
    return name


def checked_rootfs(rootfs: object, cls: type[Task]) -> str:
    text = os.fspath(rootfs) if isinstance(rootfs, os.PathLike) else rootfs
    if not isinstance(text, str) or not text or "\0" in text:
        raise errors.InvalidArgument(
            f'rootfs= takes a folder, a tar or "image:NAME", not {rootfs!r:.80}.'
        )
    names = arguments_of(cls).schema["properties"]
    for _, field, _, _ in string.Formatter().parse(text):
        if field is not None and (name := re.split(r"[.\[]", field)[0]) not in names:
            raise errors.unknown(f"argument for rootfs= of {cls.__name__}", name, names)
    return text


def check_task_class(cls: Any) -> None:
    if not (isinstance(cls, type) and issubclass(cls, Task)):
        raise errors.InvalidArgument(f"@env.task goes on a subclass of capd.Task, not {cls!r}.")
    for hook, signature in (("setup", "self, s"), ("grade", "self, s, answer")):
        if getattr(cls, hook) is getattr(Task, hook):
            raise errors.InvalidArgument(f"{cls.__name__} needs `async def {hook}({signature})`.")
    arguments_of(cls)
