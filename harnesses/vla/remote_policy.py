"""The `vla` agent. The protocol has no reset, so each episode has a connection of its own."""

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncIterator, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from numpy.typing import NDArray
from websockets import State

from capd.capabilities.robot.client import Observation
from capd.capabilities.robot.spaces import Choices
from capd.client.records import Manifest
from capd.client.session import Session
from capd.core import errors
from capd.core.answer import Answer, Prompt
from capd.harnesses.agents.base import TRANSCRIPT, Transcript
from capd.harnesses.agents.robots import instruction, require_robots, robot_of, steps_left
from capd.harnesses.vla import mapping
from capd.harnesses.vla.connection import Connection, Refused, Server
from capd.harnesses.vla.driving import drive
from capd.harnesses.vla.timeline import Timeline
from capd.harnesses.vla.translator import NotFinite, Translator

log = logging.getLogger("capd.evals")

_STALL_SECONDS = 1.0
_STALL_FACTOR = 3  # times the episode's slowest answer


@dataclass
class RemotePolicy:
    server: Server
    declared: dict[str, Any]
    replan: int | None
    ensemble: float | None
    robot: str | None
    files: list[Path]
    max_parallel: int | None = None
    _first: Connection | None = None
    _warned_of_units: bool = False

    @contextlib.asynccontextmanager
    async def ready(self) -> AsyncIterator[None]:
        """Finds a wrong address or key before the run. The first episode takes this connection."""
        try:
            self._first = await self.server.connect()
        except Refused:
            raise
        except errors.Unavailable:
            pass  # it may recover, and each episode that it fails says why
        try:
            if self._first:
                mapping.combine(self._first.declared.get("mapping", {}), self.declared)
                self.max_parallel = _count(self._first, "parallel")
            yield
        finally:
            if self._first:
                await self._first.aclose()

    def check_tasks(self, manifest: Manifest, tasks: Iterable[str]) -> None:
        require_robots(manifest, tasks, self.robot, "vla")

    async def __call__(self, session: Session, prompt: Prompt) -> Answer:
        robot = robot_of(session, self.robot)
        spec, max_steps, text = await robot.spec(), await steps_left(session), instruction(prompt)
        if self.ensemble is not None and isinstance(spec.action, Choices):
            raise errors.InvalidArgument(
                f"An ensemble averages actions, and those of {spec.name} are choices. Use replan."
            )
        watch = _Watch(self.server)
        with watch.waiting():
            connection = await self._connect()
        async with contextlib.aclosing(connection):
            wanted = mapping.combine(connection.declared.get("mapping", {}), self.declared)
            translator = Translator(wanted, spec)

            async def plan(observation: Observation) -> NDArray[Any]:
                message = await asyncio.to_thread(translator.observation, observation, text)
                with watch.waiting():
                    reply = await connection.infer(message)
                watch.answered = True
                chunk = translator.chunk(reply)
                self._warn_of_units(translator, chunk)
                return chunk

            usual = _count(connection, "replan") if self.ensemble is None else 1
            try:
                return await drive(
                    robot,
                    plan,
                    Timeline(self.ensemble),
                    cameras=translator.cameras,
                    replan=self.replan or usual,
                    max_steps=max_steps,
                    live_hz=spec.control_hz if spec.clock == "live" else None,
                )
            except NotFinite as error:
                return Answer(f"{error} None of that chunk was played.", stop_reason="mistake")

    def _warn_of_units(self, translator: Translator, chunk: NDArray[Any]) -> None:
        if not self._warned_of_units and (value := translator.far_out_of_bounds(chunk)):
            self._warned_of_units = True
            log.warning(
                "The policy asked for %s. Such actions are clamped. If its units are not the "
                "robot's, declare them with --agent-arg mapping=FILE: see docs/policies.md.",
                value,
            )

    async def _connect(self) -> Connection:
        first, self._first = self._first, None
        return first if first and first.socket.state is State.OPEN else await self.server.connect()


class _Watch:
    """Tells a slow policy from a stalled server, for when the task's time runs out in a wait.

    The first is graded as it stands. The second is an error.
    """

    def __init__(self, server: Server) -> None:
        self._server = server
        self._transcript = TRANSCRIPT.get(Transcript())
        self._slowest = 0.0
        self.answered = False

    @contextlib.contextmanager
    def waiting(self) -> Iterator[None]:
        began = time.monotonic()
        try:
            yield
        except asyncio.CancelledError:
            waited = time.monotonic() - began
            if not self.answered or waited > max(_STALL_SECONDS, _STALL_FACTOR * self._slowest):
                stall = self._server.fault(f"stalled: it had not answered after {waited:.1f} s.")
                self._transcript.outage = str(stall)
            raise
        self._slowest = max(self._slowest, time.monotonic() - began)


def _count(connection: Connection, name: str) -> int | None:
    value = connection.declared.get(name)
    if value is None or (isinstance(value, int) and value > 0):
        return value
    raise errors.InvalidArgument(
        f"The policy server's {name} must be a whole number above 0, not {value!r:.80}."
    )
