"""A grade from parts that are each scored under their own time limit."""

import asyncio
import contextlib
import inspect
import signal
import threading
from collections.abc import AsyncIterator, Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any

from capd.core import blame, errors
from capd.core.grade import Grade, Part, agents_doing
from capd.core.limits import require_positive


@dataclass(frozen=True)
class Check:
    """A part yet to be scored. `function()`, plain or async, gives a number or a `Grade`.

    Passing `timeout` is a fault of the grader, unless `if_late` gives the score for that.
    """

    name: str
    function: Callable[..., Any]
    _: KW_ONLY
    weight: float = 1.0
    precondition: bool = False
    timeout: float | None = None
    if_late: float | None = None

    def __post_init__(self) -> None:
        self._part(0 if self.if_late is None else self.if_late)
        if not callable(self.function):
            raise errors.InvalidArgument(
                f"The check {self.name!r} takes a function, as in `lambda: exact(answer, '5')`."
            )
        if self.timeout is not None:
            require_positive(f"The timeout of {self.name!r}", self.timeout)

    def _part(self, score: float, reason: str = "") -> Part:
        return Part(
            self.name, score, weight=self.weight, reason=reason, precondition=self.precondition
        )


class _Late(BaseException):
    """Not an Exception, so that the check's own `except` does not swallow it."""


async def combine(*checks: Check) -> Grade:
    """Scores the checks in turn, preconditions first. After one that fails, none is run."""
    parts: dict[int, Part] = {}
    failed = ""
    for index, check in sorted(enumerate(checks), key=lambda pair: not pair[1].precondition):
        if failed:
            parts[index] = check._part(0, f"Not scored, since {failed!r} failed.")
            continue
        parts[index] = await _score(check)
        if check.precondition and parts[index].score <= 0:
            failed = check.name
    reason = f"The precondition {failed!r} failed." if failed else ""
    return Grade(parts=[part for _, part in sorted(parts.items())], reason=reason)


async def _score(check: Check) -> Part:
    try:
        async with _limited(check.timeout):
            value = check.function()
            value = await value if inspect.isawaitable(value) else value
        if isinstance(value, Grade):
            return check._part(value.reward, value.reason)
        return check._part(value)
    except _Late:
        late = f"timed out after {check.timeout:g} s"
        if check.if_late is None:
            raise errors.TaskError(f"failed: its part {check.name!r} {late}.") from None
        return check._part(check.if_late, f"It {late}.")
    except Exception as error:
        if cause := agents_doing(error):
            return check._part(0, str(cause))
        raise errors.TaskError(
            f"failed: its part {check.name!r} raised {blame.describe(error)}"
        ) from None


@contextlib.asynccontextmanager
async def _limited(seconds: float | None) -> AsyncIterator[None]:
    """Raises `_Late` in time. A cancellation ends a wait, and a signal ends code that blocks."""
    task = asyncio.current_task()

    def interrupt(*_: object) -> None:
        if asyncio.current_task() is task:
            raise _Late

    with contextlib.ExitStack() as stack:
        if seconds is not None and threading.current_thread() is threading.main_thread():
            stack.callback(signal.signal, signal.SIGALRM, signal.signal(signal.SIGALRM, interrupt))
            stack.callback(signal.setitimer, signal.ITIMER_REAL, 0)
            signal.setitimer(signal.ITIMER_REAL, seconds + 0.1, 0.5)
        try:
            async with asyncio.timeout(seconds) as waiting:
                yield
        except TimeoutError:
            if waiting.expired():
                raise _Late from None
            raise
