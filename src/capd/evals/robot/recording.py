"""What an episode's trace says of one robot: the actions that it took, and the states it showed."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from capd.capabilities.robot import values
from capd.core import errors
from capd.core.role import Role
from capd.evals.traces import method_of
from capd.protos import robot_pb2 as pb

_Line: TypeAlias = Mapping[str, Any]
_REFUSALS = ("InvalidArgument", "LimitExceeded", "NotFound", "OutOfSteps", "WrongState")


@dataclass
class Recording:
    actions: list[Any] = field(default_factory=list)
    """A late step of the live clock repeats the action before it."""
    states: dict[int, dict[str, Any]] = field(default_factory=dict)
    """Observations without their frames, by how many of the actions came before them."""


def read(trace: Iterable[_Line], robot: str, set_up_steps: int) -> Recording:
    recording = Recording()
    actions = recording.actions
    interrupted: list[Any] = []  # of a call that was cancelled, which does not say how far it came

    def catch_up(steps: int) -> None:
        while len(actions) < steps - set_up_steps and (interrupted or actions):
            actions.append(interrupted.pop(0) if interrupted else actions[-1])
        interrupted.clear()

    motions, final_state = _agents_turn(trace, robot)
    late = 0
    for line in _as_played(motions):
        sent = _actions(method_of(line), _as_fields(line["requests"][0]))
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
    # Late steps may have come before a cancelled call or after it, so then it is left out.
    if not (interrupted and final_state.get("late", 0) > late):
        catch_up(final_state.get("steps", 0))
    return recording


def _agents_turn(trace: Iterable[_Line], robot: str) -> tuple[list[_Line], _Line]:
    """The agent's calls that may have moved the robot, and the state that the grader found."""
    motions: list[_Line] = []
    for line in trace:
        if line["type"] == "gap":
            raise errors.WrongState(f"its trace is incomplete ({line['error']})")
        if line["type"] != "call" or line["capability"] != robot:
            continue
        moves = method_of(line) in ("Step", "Play")
        if line["role"] == Role.AGENT or line["in_tool"]:
            if moves and (line["error"] or {}).get("kind") not in _REFUSALS:
                if line["cut"]:
                    raise errors.WrongState("its trace was cut short, by Limits(trace_bytes=)")
                motions.append(line)
        elif motions and method_of(line) == "State" and line["responses"]:
            return motions, line["responses"][0]
        elif motions and (moves or method_of(line) == "Reset"):
            break
    return motions, {}


def _as_played(motions: list[_Line]) -> list[_Line]:
    """A trace lists calls as they ended, and one with no frames to send can overtake another."""
    answered = [line for line in motions if not line["error"]]
    in_turn = iter(sorted(answered, key=lambda line: line["responses"][0].get("first_step", 0)))
    begun = sorted(motions, key=lambda line: line["time"])
    return [line if line["error"] else next(in_turn) for line in begun]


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
