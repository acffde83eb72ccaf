"""What the daemon has for as long as it runs."""

import socket
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from capd.core import json_text
from capd.core.capability import OpenService, Worker
from capd.core.limits import Limits
from capd.core.vault import Vault
from capd.daemon.sandbox import Sandboxes
from capd.daemon.workers.processes import Workers
from capd.environment.loading import LoadedEnvironment
from capd.protos import daemon_pb2

if TYPE_CHECKING:
    from capd.daemon.bases.library import Library
    from capd.daemon.workers.task_pool import TaskPool


@dataclass(frozen=True)
class CapabilityHost:
    """The `Host` of one capability."""

    capability: str
    folder: Path
    scratch: Path
    limits: Limits
    secrets: Vault
    workers: Workers
    isolated: bool

    async def start_worker(self, name: str, main: Callable[[Any, socket.socket], None]) -> Worker:
        return await self.workers.start(name, main, self.capability)


@dataclass(frozen=True)
class Facilities:
    """What sessions are made from."""

    loaded: LoadedEnvironment
    limits: Limits
    scratch: Path
    sandboxes: Sandboxes | None
    openers: Mapping[str, OpenService]
    task_pool: "TaskPool"

    def masked(self, text: str) -> str:
        """Without the environment's secrets, and fit for the wire."""
        return json_text.encodable(self.loaded.environment.secrets.mask(text))

    @property
    def isolation(self) -> str:
        return self.sandboxes.isolation if self.sandboxes else "unneeded"

    @cached_property
    def library(self) -> "Library | None":
        """None if no task has a base, or sandboxes have no layers."""
        if not (self.sandboxes and self.sandboxes.config.cache and self.sandboxes.user):
            return None
        from capd.daemon.bases.library import Library

        return Library(self.loaded, self.sandboxes)

    @cached_property
    def capabilities(self) -> dict[str, daemon_pb2.CapabilityInfo]:
        return {
            name: daemon_pb2.CapabilityInfo(
                name=name,
                kind=capability.kind,
                service=capability.descriptor.full_name,
                harnesses=capability.harnesses,
                endpoints=capability.endpoints,
                physical=capability.physical,
            )
            for name, capability in self.loaded.capabilities.items()
        }

    @cached_property
    def first(self) -> tuple[str, ...]:
        """The capabilities that must be ready before the others reach the sandbox."""
        return tuple(name for name, one in self.loaded.capabilities.items() if one.comes_first)

    @cached_property
    def standing_by(self) -> tuple[str, ...]:
        return tuple(name for name, one in self.loaded.capabilities.items() if one.stands_by)

    @cached_property
    def physical(self) -> tuple[str, ...]:
        """In the one order that every session takes them in, so that no two wait for each other."""
        return tuple(name for name, one in self.loaded.capabilities.items() if one.physical)

    @cached_property
    def sandboxed(self) -> tuple[str, ...]:
        """The capabilities that work in the sandbox."""
        return tuple(
            name
            for name, capability in self.loaded.capabilities.items()
            if capability.sandbox_needs(self.loaded.file.parent) is not None
        )
