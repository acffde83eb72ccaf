"""What the daemon has refused or stopped in a session, on its way to the agent and the trace.

A program sees only a 403 or a SIGKILL. So the reason is added to the next response that has a
field `notes`, or to the error that comes in its place, whichever capability gives it.
"""

import re
import signal
import time
from collections.abc import Awaitable
from typing import TYPE_CHECKING, Any, TypeVar

from capd.core import errors
from capd.core.limits import Limits, in_units
from capd.core.role import Role
from capd.daemon.sandbox.fence import Fence
from capd.protos.shell_pb2 import ExecOutput, RunResult

if TYPE_CHECKING:
    from capd.daemon.session import LiveSession

T = TypeVar("T")

_MOST_WAITING = 8
_MOST_TRACED = 1000  # of one subject
_REPEAT_SECONDS = 1.0
_SLOW_SECONDS = 0.005  # a command that took less, and went well, is not worth a check
_CHATTER_SECONDS = 0.05
_CLUE_BYTES = 4096
_EXPLAINED = (errors.PageError, errors.Restarting, errors.Wrecked)
# The kernel keeps no count of these refusals, and a program often tidies up before it exits.
_CLUES = {
    "disk": re.compile(rb"No space left on device|no space left on device"),
    "file": re.compile(rb"File too large|File size limit exceeded"),
    "processes": re.compile(
        rb"[Cc]annot fork|can't start new thread|"
        rb"(?:fork|pthread_create)(?s:.{0,200})Resource temporarily unavailable"
    ),
    "network": re.compile(
        rb"Could not resolve host|Temporary failure (?:in name resolution|resolving)|EAI_AGAIN|"
        rb"Network is unreachable|ERR_(?:NAME_NOT_RESOLVED|NAME_RESOLUTION_FAILED|"
        rb"INTERNET_DISCONNECTED|ADDRESS_UNREACHABLE)"
    ),
}
_CLOSED = "The network policy is closed: the session reaches its own localhost, and nothing else."
_NOT_DIRECTLY = (
    "The network policy lets nothing out but through the HTTP proxy in $https_proxy, which "
    "resolves names itself. Direct connections, DNS, UDP and ping do not pass."
)


class Notices:
    def __init__(self, session: "LiveSession") -> None:
        self.fence: Fence | None = None
        """That of the session's sandbox, once it has one."""
        self._session = session
        self._waiting: dict[Role, dict[str, str]] = {}  # the subject of each text
        self._dropped: dict[Role, int] = {}
        self._traced: dict[str, int] = {}
        self._latest = "", 0.0
        self._checked = 0.0
        self._last_kill = ""

    def tell(self, subject: str, error: errors.Error) -> str:
        """For each role's next result, and the trace. Returns the text, without any secret."""
        text = self._session.facilities.masked(str(error))
        for role in Role:
            waiting = self._waiting.setdefault(role, {})
            # A flood of refused hosts must not crowd a limit out.
            if text in waiting or list(waiting.values()).count(subject) < _MOST_WAITING:
                waiting[text] = subject
            else:
                self._dropped[role] = self._dropped.get(role, 0) + 1
        if subject == "memory":
            self._last_kill = text
        self._trace(subject, error, text)
        return text

    def clear(self) -> None:
        """Setup, the agent and the grader each hear only of their own time."""
        self._waiting.clear()
        self._dropped.clear()
        self._last_kill = ""

    async def require_no_kill(self) -> None:
        """A world that lost a process before the agent's turn is not the task's to be graded on."""
        if self.fence:
            await self.fence.check()
        if self._last_kill:
            raise errors.TaskError(f"The task's setup needs more memory. {self._last_kill}")

    async def explain(self, serving: Awaitable[T], role: Role) -> T:
        """Awaits a call in the sandbox, and adds what its caller has yet to hear."""
        began = time.monotonic()
        try:
            response = await serving
        except _EXPLAINED as error:
            await self._look_into(str(error).encode(errors="replace"), role, ("network",))
            kind, notes = type(error), self._take(role)
            if isinstance(error, errors.Restarting) and self._last_kill:
                kind = errors.OutOfMemory
                if self._last_kill not in notes:
                    notes.append(f"Earlier: {self._last_kill}")
            if notes:
                raise kind(" ".join([str(error), *notes])) from None
            raise
        if isinstance(response, RunResult):
            failed = response.exit_code != 0
            if failed or response.stderr or time.monotonic() - began > _SLOW_SECONDS:
                said = _ends(response.stderr) + (_ends(response.stdout) if failed else b"")
                if response.exit_code == 128 + signal.SIGXFSZ:
                    said += b"File too large"
                await self._look_into(said, role, tuple(_CLUES))
        self._add_to(response, role)
        return response

    async def explain_part(self, response: object, role: Role) -> None:
        """The same for one message of a stream."""
        if isinstance(response, ExecOutput):
            is_due = response.stderr and time.monotonic() - self._checked > _CHATTER_SECONDS
            if is_due or response.HasField("exit_code"):
                await self._look_into(_ends(response.stderr), role, tuple(_CLUES))
        self._add_to(response, role)

    def _add_to(self, response: Any, role: Role) -> None:
        if role in self._waiting and hasattr(getattr(response, "notes", None), "extend"):
            response.notes.extend(self._take(role))

    async def _look_into(self, said: bytes, role: Role, subjects: tuple[str, ...]) -> None:
        if self.fence is None:
            return
        await self.fence.check()
        self._checked = time.monotonic()
        told = set(self._waiting.get(role, {}).values())
        for clue in subjects:
            subject = "disk" if clue == "file" else clue
            if subject in told or clue not in self.fence.kept or not _CLUES[clue].search(said):
                continue
            if subject == "network":
                why = _NOT_DIRECTLY if self.fence.variables else _CLOSED
                self.tell(subject, errors.PermissionDenied(why))
            else:
                self.tell(subject, errors.LimitExceeded(_suspicion(clue, self.fence.limits)))

    def _take(self, role: Role) -> list[str]:
        notes = list(self._waiting.pop(role, ()))
        if dropped := self._dropped.pop(role, 0):
            notes.append(f"There were {dropped} more such refusals.")
        return notes

    def _trace(self, subject: str, error: errors.Error, text: str) -> None:
        now = time.monotonic()
        if text == self._latest[0] and now - self._latest[1] < _REPEAT_SECONDS:
            return
        self._latest = text, now
        count = self._traced[subject] = self._traced.get(subject, 0) + 1
        if count == _MOST_TRACED:
            text += " Later notices of this kind are left out of the trace."
        if count <= _MOST_TRACED:
            session = self._session
            session.trace.record_notice(subject, type(error)(text), session.parent is not None)


def _suspicion(clue: str, limits: Limits) -> str:
    """It claims no more than is known: the words may come from a log, or from /dev/full."""
    size = f"{in_units(limits.disk_bytes)}, Limits(disk_bytes=)"
    if clue == "file":
        return f"A file can have at most {size}."
    if clue == "disk":
        return f"If a write was refused: the session has a disk limit of {size}."
    return (
        f"If a fork was refused: the session has a limit of {limits.processes} processes and "
        "threads, Limits(processes=)."
    )


def _ends(output: bytes) -> bytes:
    return output if len(output) < 2 * _CLUE_BYTES else output[:_CLUE_BYTES] + output[-_CLUE_BYTES:]
