"""What a daemon says about itself and its sessions.

A first call needs none of these, and each takes a millisecond to define, so they load on use.
"""

import json
from dataclasses import dataclass, fields
from typing import Any, Self

from capd.core.answer import Prompt
from capd.core.limits import Limits
from capd.protos import daemon_pb2


@dataclass(frozen=True)
class CapabilityInfo:
    name: str
    kind: str
    service: str
    harnesses: tuple[str, ...]
    endpoints: dict[str, str]
    physical: bool = False
    """It is one real thing, such as an arm."""

    @classmethod
    def _from_wire(cls, info: daemon_pb2.CapabilityInfo) -> Self:
        harnesses, endpoints = tuple(info.harnesses), dict(info.endpoints)
        return cls(info.name, info.kind, info.service, harnesses, endpoints, info.physical)


@dataclass(frozen=True)
class TaskInfo:
    name: str
    description: str
    schema: dict[str, Any]
    """The JSON Schema of its arguments."""
    timeout: float
    max_steps: int | None
    capabilities: tuple[str, ...]
    solvable: bool
    prepares: bool = False

    @classmethod
    def _from_wire(cls, info: daemon_pb2.TaskInfo) -> Self:
        return cls(
            info.name,
            info.description,
            json.loads(info.schema_json),
            info.timeout,
            info.max_steps or None,
            tuple(info.capabilities),
            info.solvable,
            info.prepares,
        )


@dataclass(frozen=True)
class TaskRow:
    """A task with its arguments: one line of a task file."""

    task: str
    args: dict[str, Any]


@dataclass(frozen=True)
class Manifest:
    name: str
    version: str
    isolation: str
    capabilities: dict[str, CapabilityInfo]
    tasks: dict[str, TaskInfo]
    taskset: list[TaskRow]
    """What an eval plays when it is given no task file."""
    limits: Limits
    memory_cap: str | None
    """What holds sessions to their memory: cgroup-v1, cgroup-v2 or watchdog."""
    network: str | list[str]
    """closed, open or the allowed hosts. Without isolation it is unrestricted."""

    @classmethod
    def _from_wire(cls, manifest: daemon_pb2.Manifest) -> Self:
        limits: dict[str, Any] = {
            field.name: (int if field.type is int else float)(manifest.limits[field.name])
            for field in fields(Limits)
            if field.name in manifest.limits
        }
        return cls(
            manifest.name,
            manifest.version,
            manifest.isolation,
            {info.name: CapabilityInfo._from_wire(info) for info in manifest.capabilities},
            {info.name: TaskInfo._from_wire(info) for info in manifest.tasks},
            [TaskRow(row.task, json.loads(row.args_json)) for row in manifest.taskset],
            Limits(**limits),
            manifest.memory_cap or None,
            list(manifest.allowed_hosts) or manifest.network,
        )


@dataclass(frozen=True)
class SessionInfo:
    id: str
    state: str
    """open, starting, started, grading, graded or failed."""
    task: str | None
    args: dict[str, Any] | None
    """With their defaults filled in. None for an agent."""
    prompt: Prompt | None
    timeout: float | None
    max_steps: int | None
    steps: int
    limit_reached: str | None
    """timeout, max_steps or lifetime, once the daemon has stopped the agent there."""
    age: float
    """Seconds since it opened."""

    @classmethod
    def _from_wire(cls, info: daemon_pb2.SessionInfo) -> Self:
        return cls(
            info.id,
            daemon_pb2.SessionInfo.State.Name(info.state).removeprefix("STATE_").lower(),
            info.task or None,
            json.loads(info.args_json or "null"),
            json.loads(info.prompt_json or "null"),
            info.timeout or None,
            info.max_steps or None,
            info.steps,
            info.limit_reached or None,
            info.age,
        )
