"""How what a call gives now differs from what the trace says that it gave."""

import io
from collections.abc import Sequence
from typing import Any

from google.protobuf.message import Message

from capd.client.trace import _plain
from capd.core import errors
from capd.evals import likeness
from capd.evals.likeness import Likeness
from capd.evals.replaying.script import Action
from capd.protos import robot_pb2, shell_pb2

PICTURE = "the picture"
# Handles, times and what only says how a result travelled.
_INCIDENTAL = {"id", "pid", "modified", "offset", "shelved", "late", "overruns"}


def difference(
    action: Action, now: Sequence[Message], error: errors.Error | None, alike: Likeness
) -> str | None:
    was = action.line["error"]
    if (was and was["kind"]) != (error and errors.kind_of(error)):
        before = f"it failed with {was['kind']}" if was else "it succeeded"
        return f"{before}, then " + (f"failed: {error}" if error else "succeeded")
    recorded = action.responses()
    if was or action.line["cut"] or recorded == list(now):
        return None
    if action.method.server_streaming:
        return alike.values(_joined(recorded, action.name), _joined(now, action.name))
    if not recorded:
        return None
    one, other = recorded[0], now[0]
    if isinstance(one, robot_pb2.RobotStep) and isinstance(other, robot_pb2.RobotStep):
        return _steps(one, other, alike)
    if isinstance(one, robot_pb2.RobotObservation) and isinstance(other, type(one)):
        return alike.values(_parts(one), _parts(other))
    if isinstance(one, shell_pb2.FileContent) and one.large:  # its content was not kept
        return None
    pictures: tuple[list[Any], list[Any]] = [], []
    fields = _essence(_plain(one), pictures[0]), _essence(_plain(other), pictures[1])
    for name in {"exit_code", "is_error"} & {*fields[0], *fields[1]}:
        fields = {name: 0, **fields[0]}, {name: 0, **fields[1]}
    if how := alike.values(*fields):
        return how
    shown = (_pictures(*pair) for pair in zip(*pictures, strict=False))
    return next((f"{PICTURE}: {how}" for how in shown if how), None)


def _essence(value: Any, pictures: list[Any]) -> Any:
    if isinstance(value, list):
        return [_essence(item, pictures) for item in value]
    if not isinstance(value, dict):
        return value
    if {"format", "width", "data"} <= value.keys():
        pictures.append(value)
        return {"width": value["width"], "height": value.get("height")}
    return {key: _essence(item, pictures) for key, item in value.items() if key not in _INCIDENTAL}


def _joined(messages: Sequence[Message], method: str) -> dict[str, Any]:
    """A stream is cut into messages wherever the timing had it."""
    joined: dict[str, Any] = {}
    for fields in map(_plain, messages):
        if method.endswith(".ReadOutput"):
            fields = {"stderr" if fields.get("stderr") else "stdout": fields.get("data", b"")}
        elif method.endswith((".Download", ".ReadLargeFile")):  # a trace keeps no large content
            fields = {"entry": fields["entry"]} if "entry" in fields else {}
        for name, value in _essence(fields, []).items():
            joined.setdefault(name, []).append(value)
    return {
        name: b"".join(values) if isinstance(values[0], bytes) else values
        for name, values in joined.items()
    }


def _steps(one: robot_pb2.RobotStep, other: robot_pb2.RobotStep, alike: Likeness) -> str | None:
    states = [*zip(one.history[:-1], other.history[:-1], strict=False), (one, other)]
    for index, (was, now) in enumerate(states, 1):
        step = one.first_step + (one.steps if was is one else index)
        before, after = _parts(was.observation), _parts(now.observation)
        for part in before:
            if how := alike.values(before[part], after.get(part)):
                return f"{part!r} differs after step {step} of the robot: {how}"
    names = ("steps", "reward", "terminated", "truncated")
    ours, theirs = ({name: getattr(step, name) for name in names} for step in (one, other))
    return alike.values(ours, theirs)


def _parts(observation: robot_pb2.RobotObservation) -> dict[str, Any]:
    from capd.capabilities.robot import values

    return values.read_record(observation.parts)


def _pictures(one: dict[str, Any], other: dict[str, Any]) -> str | None:
    if one == other:
        return None
    try:
        from PIL import Image
    except ModuleNotFoundError:
        raise errors.missing_extra("browser", "Comparing screenshots") from None

    def colours(image: dict[str, Any]) -> bytes:
        if image["format"] == "raw":
            return bytes(image["data"])
        return Image.open(io.BytesIO(image["data"])).convert("RGB").tobytes()

    return likeness.pixels(colours(one), colours(other))
