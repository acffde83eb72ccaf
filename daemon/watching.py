"""What the router tells of its calls, when the log or the metrics want to know."""

import logging

from google.protobuf.message import Message

from capd.core import errors
from capd.daemon.call import Call
from capd.protos.daemon_pb2 import GradeResponse

_START, _GRADE = "capd.v1.Session.Start", "capd.v1.Session.Grade"
_NOTHING_WAS_DONE = (
    errors.PermissionDenied,
    errors.WrongState,
    errors.InvalidArgument,
    errors.NotFound,
)
_log = logging.getLogger("capd")


class Watcher:
    """Logs episodes and, at the debug level, every call. Never what a call held, nor its error's
    text, which may quote that."""

    def refused(self, method: str, error: errors.Error) -> None:
        """A call was turned away for its token, its session or its method."""
        kind = errors.kind_of(error)
        level = logging.INFO if isinstance(error, errors.Unauthenticated) else logging.DEBUG
        fields = {"event": "refused", "method": method, "error": kind}
        _log.log(level, "%s was refused: %s.", method, kind, extra=fields)

    def ended(
        self, call: Call, seconds: float, response: Message | None, error: errors.Error | None
    ) -> None:
        outcome = episode_outcome(call, error)
        if not _log.isEnabledFor(logging.INFO if outcome else logging.DEBUG):
            return
        fields: dict[str, object] = {"seconds": round(seconds, 6)}
        failure = ""
        if error:
            fields["error"] = errors.kind_of(error)
            failure = f": {fields['error']}"
        if not outcome:
            fields |= {"event": "call", "method": call.route.name, "role": str(call.role)}
            told = f"{call.route.name}, by the {call.role}, took {seconds:.3f} s{failure}."
            _log.debug("%s", told, extra=fields)
            return
        play = call.session.require_play()
        fields |= {"event": outcome, "task": play.definition.name, "steps": play.steps}
        if isinstance(response, GradeResponse):
            fields["reward"] = response.reward
            failure = f", reward {response.reward:g}"
        told = f"{play.definition.name}: {outcome.replace('_', ' ')}{failure}."
        _log.info("%s", told, extra=fields)


def episode_outcome(call: Call, error: errors.Error | None) -> str:
    """What a call meant for an episode, if anything."""
    name = call.route.name
    if (
        name not in (_START, _GRADE)
        or isinstance(error, _NOTHING_WAS_DONE)
        or not call.session.play
    ):
        return ""
    if name == _START:
        return "setup_failed" if error else "started"
    return "grading_failed" if error else "graded"
