"""Whose fault an exception from an agent is. Only what the agent did in its world is graded."""

import enum
import traceback

from capd.core import blame, errors


class Fault(enum.IntEnum):
    """Of several exceptions at once, the highest decides."""

    MISTAKE = 0
    """The session refused something that the agent asked for."""
    BUG = 1
    """In the agent's code, or in the task's `solve`."""
    OUTAGE = 2
    """capd failed, or a server that the agent depends on."""


_REFUSALS = (
    errors.FileError,
    errors.InvalidArgument,
    errors.LimitExceeded,
    errors.NotFound,
    errors.PageError,
    errors.PermissionDenied,
    errors.Wrecked,
    errors.WrongState,
)
_SESSION_CALLS = ("capd.client.", "capd.capabilities.", "capd.harnesses.kit")
_SETTING_UP = "capd.harnesses.attaching"


def fault_of(error: BaseException) -> Fault:
    if isinstance(error, BaseExceptionGroup):
        return max(map(fault_of, error.exceptions))
    if isinstance(error, errors.OutOfSteps | errors.OutOfTime | errors.OutOfMemory):
        return Fault.MISTAKE
    if isinstance(error, errors.TaskError) or not isinstance(error, errors.Error):
        return Fault.BUG
    if isinstance(error, errors.SessionClosed | errors.DaemonFull):
        return Fault.OUTAGE
    frames = traceback.walk_tb(error.__traceback__)
    modules = [str(frame.f_globals.get("__name__")) for frame, _ in frames]
    if isinstance(error, errors.Timeout):
        # One from the daemon ends a wait that the agent chose. The client's own means silence.
        if isinstance(error.__context__, TimeoutError) and modules[-1] == "capd.client.connection":
            return Fault.OUTAGE
    elif not isinstance(error, _REFUSALS):
        return Fault.OUTAGE
    in_a_call = any(module.startswith(_SESSION_CALLS) for module in modules)
    return Fault.MISTAKE if in_a_call and _SETTING_UP not in modules else Fault.BUG


def explain(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = max(error.exceptions, key=fault_of)
    if isinstance(error, errors.TaskError) or fault_of(error) is Fault.OUTAGE:
        return f"{type(error).__name__}: {error}"  # where the runner was called from is no help
    return blame.describe(error)
