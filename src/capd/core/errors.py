"""Every error that capd raises. A message says what was wrong and what to do."""

from collections.abc import Iterable
from typing import ClassVar


class Error(Exception):
    """The root of capd's errors."""

    _status: ClassVar[str] = "UNKNOWN"  # the gRPC status that carries it


class InvalidArgument(Error, ValueError):
    """A call's arguments are wrong. Nothing was done."""

    _status = "INVALID_ARGUMENT"


class NotFound(Error, LookupError):
    """No task, capability, process, tool or agent has that name."""

    _status = "NOT_FOUND"


class SessionClosed(NotFound):
    """The session has ended, or never existed."""


class Unauthenticated(Error, PermissionError):
    """The token is missing or unknown."""

    _status = "UNAUTHENTICATED"


class PermissionDenied(Error, PermissionError):
    """The token does not allow this call."""

    _status = "PERMISSION_DENIED"


class OutOfSteps(PermissionDenied):
    """The agent has used the task's `max_steps`."""


class OutOfTime(PermissionDenied):
    """The agent has used the task's `timeout`."""


class WrongState(Error, RuntimeError):
    """The call is valid, but not now: grading before a task has started, for example."""

    _status = "FAILED_PRECONDITION"


class LimitExceeded(Error):
    """A stated limit was reached."""

    _status = "RESOURCE_EXHAUSTED"


class DaemonFull(LimitExceeded):
    """The daemon has as many sessions as it allows. Try again when one has closed."""


class FileError(Error, OSError):
    """A path in a session is not what the call needs: a folder, unreadable, too large.

    The agent controls those files, so a grader that lets this escape scores the episode 0.
    """

    _status = "FAILED_PRECONDITION"


class FileNotFound(FileError, FileNotFoundError):
    """A path in a session does not exist."""

    _status = "NOT_FOUND"


class Timeout(Error, TimeoutError):
    """A wait passed its deadline."""

    _status = "DEADLINE_EXCEEDED"


class Unavailable(Error, ConnectionError):
    """The daemon, or a server that an agent depends on, cannot be reached."""

    _status = "UNAVAILABLE"


class Draining(Unavailable):
    """The daemon is about to stop, and opens no more sessions. Those that are open go on."""


class Crashed(Error):
    """A part of the session, such as its sandbox or its simulator, has died."""

    _status = "ABORTED"


class Restarting(Crashed):
    """The browser or the desktop has died, and the next call gets a fresh one.

    An agent can cause that and can carry on after it, so a tool gives it as a result.
    """


class OutOfMemory(Restarting):
    """The browser or the desktop has died in a session that passed its memory limit.

    That is the agent's doing, so an agent that lets this escape is graded.
    """


class PageError(Error):
    """A web page did not do what the call needs: it did not load, it threw, or a dialog blocks it.

    The agent controls the browser, so a grader that lets this escape scores the episode 0.
    """

    _status = "FAILED_PRECONDITION"


class PageTimeout(PageError, Timeout):
    """A web page did not load or respond in time."""

    _status = "DEADLINE_EXCEEDED"


class Wrecked(Error):
    """Something that the agent could reach, such as an app, has failed since the agent acted.

    No agent may dodge a zero that way, so a grader that lets this escape scores the episode 0.
    """

    _status = "FAILED_PRECONDITION"


class TaskError(Error):
    """A task's `setup`, `grade` or `solve` raised, hung or returned something unusable."""

    _status = "ABORTED"


class BadEnvironment(Error):
    """An environment file cannot be loaded or served as it is written."""

    _status = "FAILED_PRECONDITION"


class Unsupported(Error):
    """This machine lacks something: a package, a program, or the right to make namespaces."""

    _status = "FAILED_PRECONDITION"


class InternalError(Error):
    """A fault in capd itself. The daemon's log has the traceback."""

    _status = "INTERNAL"


_KINDS: dict[str, type[Error]] = {
    name: value
    for name, value in list(globals().items())
    if isinstance(value, type) and issubclass(value, Error)
}


def kind_of(error: Error) -> str:
    """The name under which an error travels. A subclass from elsewhere takes its ancestor's."""
    return next(cls.__name__ for cls in type(error).__mro__ if _KINDS.get(cls.__name__) is cls)


def from_kind(kind: str, message: str) -> Error:
    return _KINDS.get(kind, Error)(message)


def unknown(what: str, name: object, known: Iterable[str]) -> NotFound:
    """The error for a name that is none of `known`, with the nearest one."""
    import difflib

    names = sorted(known)
    if isinstance(name, str):
        name = name[:200]  # the search for a near one takes seconds on a huge name
    near = difflib.get_close_matches(str(name), names, n=1)
    hint = f" Did you mean {near[0]!r}?" if near else ""
    listed = ", ".join(names[:30]) + (", ..." if len(names) > 30 else "")
    return NotFound(f"There is no {what} {name!r}.{hint} Available: {listed or 'none'}.")


def missing_extra(extra: str, needed_for: str) -> Unsupported:
    from capd.core.extras import install_line

    return Unsupported(
        f"{needed_for} needs the {extra!r} extra, capd[{extra}]. Install it: {install_line(extra)}"
    )


def require_extra(extra: str, needed_for: str, *modules: str) -> None:
    """Raises `missing_extra` unless the modules are installed. It imports none of them."""
    from importlib.util import find_spec

    if not all(map(find_spec, modules)):
        raise missing_extra(extra, needed_for)
