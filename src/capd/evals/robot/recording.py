"""What an episode's trace says of one robot: the actions that it took, and the states it showed."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from capd.capabilities.robot import values
from capd.core import errors
from capd.core.role import Role
from capd.protos import robot_pb2 as pb

_REFUSALS = ("InvalidArgument", "LimitExceeded", "NotFound", "OutOfSteps", "WrongState")


@dataclass
class Recording:
    actions: list[Any] = field(default_factory=list)
    """A late step of the live clock repeats the action before it."""
    states: dict[int, dict[str, Any]] = field(default_factory=dict)
    """Observations without their frames, by how many of the actions came before them."""


def read(trace: Iterable[Mapping[str, Any]], robot: str, set_up_steps: int) -> Recording:
    recording = Recording()
    actions = recording.actions
    interrupted: list[Any] = []  # of a call that was cancelled, which does not say how far it came

    def catch_up(steps: int) -> None:
        while len(actions) < steps - set_up_steps and (interrupted or actions):
            actions.append(interrupted.pop(0) if interrupted else actions[-1])
        interrupted.clear()

    graded, late = False, 0
    for line in trace:
        if line["type"] == "gap":
            raise errors.WrongState(f"its trace is incomplete ({line['error']})")
        if line["type"] != "call" or line["capability"] != robot or graded:
            continue
        method = line["method"].rpartition(".")[2]
        if line["role"] != Role.AGENT and not line["in_tool"]:
            if method == "State" and line["responses"] and (actions or interrupted):
                state = line["responses"][0]
                # Late steps may have come before a cancelled call or after it. It is left out.
                if not (interrupted and state.get("late", 0) > late):
                    catch_up(state.get("steps", 0))
            graded = bool(actions) and method in ("Step", "Play", "Reset")  # by the grader
        elif method in ("Step", "Play") and (line["error"] or {}).get("kind") not in _REFUSALS:
            if line["cut"]:
                raise errors.WrongState("its trace was cut, at Limits(trace_bytes=) or a huge call")
            sent = _actions(method, _as_fields(line["requests"][0]))
            if line["error"]:
                interrupted += sent
                continue
            step = pb.RobotStep(**_as_fields(line["responses"][0]))
            catch_up(step.first_step)
            late += step.late
            for index, entry in enumerate(step.history[:-1], len(actions) + 1):
                recording.states[index] = values.read_record(entry.observation.parts)
            actions += sent[: step.steps]
            recording.states[len(actions)] = values.read_record(step.observation.parts)
    return recording


def _actions(method: str, request: dict[str, Any]) -> list[Any]:
    if method == "Step":
        return [values.read(pb.RobotStepRequest(**request).action)]
    return list(values.read(pb.RobotPlayRequest(**request).actions))


def _as_fields(value: Any, name: str = "") -> Any:
    """A trace stores bytes that happen to be UTF-8, and numbers that are not finite, as text."""
    if isinstance(value, dict):
        return {key: _as_fields(item, key) for key, item in value.items()}
    if isinstance(value, list):
        return [_as_fields(item) for item in value]
    if isinstance(value, str) and name in ("data", "number"):
        return value.encode() if name == "data" else float(value)
    return value
