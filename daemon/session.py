"""A session, on the daemon's side: its rights, its running calls and its end."""

import asyncio
import contextlib
import json
import secrets
import time
from collections.abc import Callable, Coroutine, Iterator, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

from capd.client.session import agent_view
from capd.core import errors
from capd.core.capability import Service
from capd.core.role import Role
from capd.core.saved import Saved
from capd.core.tokens import new_token
from capd.daemon.bases.held import Held
from capd.daemon.call import Call
from capd.daemon.host import Facilities
from capd.daemon.lifetime import Lifetime
from capd.daemon.network import open_network
from capd.daemon.notices import Notices
from capd.daemon.operator_desk import OperatorDesk
from capd.daemon.play import Play
from capd.daemon.replies import Replies
from capd.daemon.sandbox import SessionSandbox
from capd.daemon.trace import Trace
from capd.daemon.world import SessionWorld, close_quietly
from capd.harnesses.kit import Kit
from capd.protos import common_pb2
from capd.protos.daemon_pb2 import SessionInfo

if TYPE_CHECKING:
    from capd.daemon.checkpoints import Checkpoint

T = TypeVar("T")

_MAX_CALLS = 1024
_UNWIND_SECONDS = 5
_UNKNOWN_SECONDS = 120


class LiveSession:
    def __init__(
        self,
        facilities: Facilities,
        seed: int,
        lease: float,
        parent: "LiveSession | None" = None,
        *,
        preparing: bool = False,
    ) -> None:
        """With a `parent`, it is a clean room of that session. One that is `preparing` runs a
        task's `prepare`. Neither has an agent."""
        self.has_agent = not (parent or preparing)
        self.id = secrets.token_hex(8)
        self.agent_token = new_token() if self.has_agent else ""
        self.seed = seed
        self.lease = lease
        self.parent = parent
        self.facilities = facilities
        self.capabilities = tuple(facilities.openers) if self.has_agent else facilities.sandboxed
        self.network = facilities.loaded.environment.network
        self.base = Held()
        self.checkpoints: dict[str, Checkpoint] = {}
        self.branching = asyncio.Lock()
        """Held to take, use or drop a checkpoint."""
        self.rooms: set[LiveSession] = set()
        self.play: Play | None = None
        self.operator = OperatorDesk()
        self.kits: dict[tuple[Role, tuple[str, ...]], Kit] = {}
        self.stored = b""
        """What tools keep on the task, while no task has been started."""
        self.task_turn = asyncio.Lock()
        self.errands: set[str] = set()
        """The tickets of those that are running."""
        self.attaching = asyncio.Lock()
        self.replies = {role: Replies() for role in Role}
        self.trace: Trace = (
            parent.trace
            if parent
            else Trace(facilities.scratch / f"{self.id}.trace", facilities.limits.trace_bytes)
        )
        self.world = self._new_world()
        self.world.agent_has_acted = parent is not None and parent.world.agent_has_acted
        self.opened = self.last_used = time.monotonic()
        self.ended: errors.SessionClosed | None = None
        self._running: dict[Role, dict[asyncio.Task[Any], Call]] = {role: {} for role in Role}
        self._clock: asyncio.TimerHandle | None = None
        self._timing_out: asyncio.Task[None] | None = None
        self.notices = Notices(self)
        self.lifetime = Lifetime(self)

    @property
    def granted(self) -> tuple[str, ...]:
        return self.play.definition.capabilities if self.play else self.capabilities

    def info(self, role: Role) -> SessionInfo:
        info = SessionInfo(
            id=self.id,
            seed=self.seed,
            agent_token=self.agent_token,
            role=Role.CONTROLLER,
            lease=self.lease,
            age=time.monotonic() - self.opened,
            capabilities=[self.facilities.capabilities[name] for name in self.capabilities],
            granted=self.granted,
        )
        if play := self.play:
            info.MergeFrom(
                SessionInfo(
                    state=play.state,
                    task=play.definition.name,
                    args_json=json.dumps(play.args),
                    prompt_json=play.prompt_json,
                    timeout=play.timeout,
                    max_steps=play.max_steps,
                    steps=play.steps,
                    limit_reached=play.limit_reached,
                )
            )
        return agent_view(info) if role is Role.AGENT else info

    def require_play(self) -> Play:
        if self.play is None:
            raise errors.WrongState("No task has been started in this session. Call start first.")
        return self.play

    def renew(self) -> None:
        (self.parent or self).last_used = time.monotonic()

    @contextlib.contextmanager
    def kept_alive(self) -> Iterator[None]:
        """For a session that no client knows of yet, and so none renews."""
        self.last_used = time.monotonic() + _UNKNOWN_SECONDS
        try:
            yield
        finally:
            self.renew()

    def admit(self, call: Call) -> None:
        """Raises unless the call's rights allow it now."""
        if self.ended:
            raise errors.SessionClosed(str(self.ended))
        self.lifetime.admit(call)
        if call.role is Role.AGENT:
            self._admit_agent(call)
        elif self.errands and call.request_id.partition("-")[0] in self.errands:
            call.in_tool = True
        self.renew()

    async def service(self, call: Call) -> Service:
        """The capability that serves a call."""
        if call.capability in self.facilities.sandboxed:
            await self.enter_sandbox(call)
        return await self.world.service(call.capability)

    async def enter_sandbox(self, call: Call) -> None:
        """Returns when what comes first is ready for a call that reaches the sandbox."""
        for name in self.facilities.standing_by:
            await self.world.service(name)
        for name in self.facilities.first:
            if name == call.capability:
                return
            waits = not self.has_agent or self.facilities.loaded.capabilities[name].on_demand
            has_begun = self.world.has_started(name) or self.world.will_resume(name)
            if has_begun or (name in self.granted and not waits):
                await (await self.world.service(name)).ready()
        # A controller may act for its agent, so in the agent's turn every call counts.
        if call.role is Role.AGENT or (self.play and self.play.state == SessionInfo.STATE_STARTED):
            self.world.agent_has_acted = True

    async def check_world(self) -> None:
        """Raises if something that the task stands on has failed through a fault of ours."""
        for name in filter(
            self.world.has_started, self.facilities.first + self.facilities.physical
        ):
            await (await self.world.service(name)).ready()

    def running_calls(self) -> "dict[asyncio.Task[Any], Call]":
        return self._running[Role.CONTROLLER] | self._running[Role.AGENT]

    def run(self, call: Call, work: Coroutine[Any, Any, T]) -> "asyncio.Task[T]":
        """Serves a call in a task that the session can cancel."""
        running = self._running[call.role]
        if len(running) >= _MAX_CALLS:
            work.close()
            raise errors.LimitExceeded(f"A session serves at most {_MAX_CALLS} calls at once.")
        task = asyncio.create_task(work)
        running[task] = call
        task.add_done_callback(running.pop)
        return task

    async def interrupt(self, chosen: Callable[[Call], bool], reason: errors.Error) -> None:
        """Cancels calls, and waits for them to unwind."""
        tasks = []
        for running in self._running.values():
            for task, call in running.items():
                if chosen(call) and task is not asyncio.current_task():
                    tasks.append(task)
                    if call.interruption is None:  # a second cancel would cut its clean-up short
                        call.interruption = reason
                        task.cancel()
        if tasks:
            await asyncio.wait(tasks, timeout=_UNWIND_SECONDS)

    @property
    def time_left(self) -> float | None:
        """The agent's, while its clock runs."""
        if self.play is None or self.play.refusal or self._clock is None:
            return None
        return self._clock.when() - asyncio.get_running_loop().time()

    def resume(self, play: Play | None) -> None:
        """Takes up a task as a checkpoint has it."""
        if self._clock:
            self._clock.cancel()
        self.play, self._clock = play, None
        self.notices.clear()
        if play and play.time_left is not None:
            self.start_clock()

    async def move(
        self,
        base: Held,
        sandbox: SessionSandbox | None,
        saved: Mapping[str, Saved],
        *,
        agent_has_acted: bool,
    ) -> None:
        """Ends its world, and goes on in another. It takes over `base` and `sandbox`."""
        if self.ended:
            base.close()
            if sandbox:
                await sandbox.close()
            raise errors.SessionClosed(str(self.ended))
        before, self.world = self.world, self._new_world()
        self.world.agent_has_acted = agent_has_acted
        closing = self.world.succeed(before, sandbox, saved)
        if self.play and self.play.refusal and self.play.state != SessionInfo.STATE_STARTING:
            self.world.defer_stop()
        closing.add_done_callback(lambda _, held=self.base: held.close())  # type: ignore[misc]
        self.base = base
        await (self.world.sandbox() if sandbox else asyncio.shield(closing))

    def start_clock(self) -> None:
        play = self.require_play()
        self.notices.clear()

        def time_out() -> None:
            play.limit_reached = "timeout"
            play.refusal = errors.OutOfTime(
                f"The agent has used all {play.timeout:g} s of this task's time (timeout)."
            )
            self._timing_out = asyncio.create_task(
                close_quietly(f"the agent's work in session {self.id}", self._halt_agent(play))
            )

        left = play.timeout if play.time_left is None else play.time_left
        self._clock = asyncio.get_running_loop().call_later(left, time_out)

    async def stop_agent(self, refusal: errors.PermissionDenied) -> None:
        """Refuses the agent's calls from now on, and ends all that it has in motion."""
        play = self.require_play()
        play.refusal = refusal
        await self._stop_clock()
        await self._halt_agent(play)
        self.notices.clear()

    async def close_kits(self, *roles: Role) -> None:
        for key in [key for key in self.kits if key[0] in roles]:
            if kit := self.kits.pop(key, None):
                await close_quietly(f"the tools of session {self.id}", kit.close())

    async def close(self, reason: errors.SessionClosed) -> None:
        await self.interrupt(lambda call: True, reason)
        await self.lifetime.close()
        await self._stop_clock()
        await self.close_kits(*Role)
        await self.world.close()
        self.base.close()
        while self.checkpoints:
            await self.checkpoints.popitem()[1].close()
        if self.parent is None:
            with contextlib.suppress(OSError):
                await self.trace.remove()

    def _new_world(self) -> SessionWorld:
        opener = self._open_sandbox if self.facilities.sandboxes else None
        return SessionWorld(self.id, self.seed, self.facilities.openers, opener)

    async def _open_sandbox(self, made_ahead: SessionSandbox | None) -> SessionSandbox:
        sandbox = made_ahead or await self._make_sandbox()
        sandbox.fence.tell, self.notices.fence = self.notices.tell, sandbox.fence
        try:
            await open_network(sandbox, self.network, self.facilities.isolation)
        except BaseException:
            await sandbox.close()
            raise
        return sandbox

    async def _make_sandbox(self) -> SessionSandbox:
        if self.parent:
            return await (await self.parent.world.sandbox()).clean_room()
        assert self.facilities.sandboxes is not None
        return await self.facilities.sandboxes.create(self.base.base)

    async def _stop_clock(self) -> None:
        if self._clock:
            self._clock.cancel()
        if self._timing_out:
            await asyncio.shield(self._timing_out)

    async def _halt_agent(self, play: Play) -> None:
        assert play.refusal is not None
        await self.interrupt(lambda call: call.role is Role.AGENT or call.for_agent, play.refusal)
        keep = play.definition.keep_processes and play.state != SessionInfo.STATE_STARTING
        await self.world.stop_agent(kill=not keep)

    def _admit_agent(self, call: Call) -> None:
        play, route = self.play, call.route
        if route.access == common_pb2.ACCESS_CONTROLLER:
            raise errors.PermissionDenied(f"{route.name} needs the controller's token.")
        if play is None:
            return
        play.require_agent_rights()
        if route.access == common_pb2.ACCESS_AGENT_BEFORE_TASK:
            raise errors.PermissionDenied(
                f"An agent may not call {route.name} once the task has started."
            )
        if call.capability:
            self.require_granted(call.capability)

    def require_granted(self, capability: str) -> None:
        if capability not in self.granted:
            raise errors.PermissionDenied(
                f"The task does not grant the capability {capability!r}. "
                f"It grants: {', '.join(self.granted) or 'none'}."
            )
