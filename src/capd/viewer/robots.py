"""Plots of a robot's episode: the targets that it was sent, and where it was seen to be."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from capd.capabilities.robot import values
from capd.core import errors
from capd.evals.robot import recording
from capd.evals.traces import method_of
from capd.protos import robot_pb2 as pb
from capd.viewer.calls import MOVES
from capd.viewer.content import Json
from capd.viewer.stored import Line, with_blobs
from capd.viewer.timeline import ODD_SHAPES

_MOST_PLOTS = 24
_MOST_POINTS = 1000


def motion(lines: list[Line], robot: str) -> Json | None:
    """None if the agent never moved this robot."""
    own = [line for line in lines if line.get("type") == "call" and line.get("capability") == robot]
    try:
        return _motion(own, robot)
    except (errors.Error, *ODD_SHAPES) as error:
        return {"name": robot, "steps": 0, "plots": [], "problem": f"There are no plots: {error}"}


def _motion(lines: list[Line], robot: str) -> Json | None:
    moves = (
        at
        for at, line in enumerate(lines)
        if method_of(line) in MOVES and line["responses"]
        if line["role"] == "agent" or line["in_tool"]
    )
    if (first := next(moves, None)) is None:
        return None
    lines = with_blobs(lines)
    began = lines[first]["responses"][0]
    recorded = recording.read(lines, robot, began.get("first_step", 0) - began.get("late", 0))
    states = dict(sorted((_start(lines[:first]) | recorded.states).items()))
    specs = [
        line["responses"][0] for line in lines if method_of(line) == "Spec" and line["responses"]
    ]
    spec = specs[-1] if specs else {}
    spaces = {part.get("name"): part.get("space", {}) for part in spec.get("observation", [])}

    plots = _plots("action", spec.get("action", {}), "target", dict(enumerate(recorded.actions, 1)))
    for part in dict.fromkeys(name for state in states.values() for name in state):
        series = {step: state[part] for step, state in states.items() if part in state}
        seen = _plots(str(part), spaces.get(part, {}), "measured", series)
        same = [(p["name"], p["unit"]) for p in plots] == [(p["name"], p["unit"]) for p in seen]
        if part == "joints" and (same or (not spec and len(seen) == len(plots))):
            plots = [target | measured for target, measured in zip(plots, seen, strict=True)]
        else:
            plots += seen
    return {
        "name": robot,
        "steps": len(recorded.actions),
        "rate": float(spec.get("control_hz", 0)) or None,
        "plots": plots[:_MOST_PLOTS],
        "problem": f"These are {_MOST_PLOTS} of its plots." if len(plots) > _MOST_PLOTS else "",
    }


def _start(before: list[Line]) -> dict[int, dict[str, Any]]:
    """The last observation before the agent's first action."""
    for line in reversed(before):
        for response in line["responses"] if method_of(line) != "Spec" else ():
            if parts := response.get("observation", response).get("parts"):
                return {0: values.read_record(pb.RobotRecord(**recording._as_fields(parts)))}
    return {}


def _plots(name: str, space: Json, kind: str, series: Mapping[int, Any]) -> list[Json]:
    """One for each number in the series' values, as steps and values."""
    steps = list(series)
    kept = steps[:-1][:: -(-len(steps) // _MOST_POINTS) or 1] + steps[-1:]
    rows = {step: list(_numbers(series[step]))[: _MOST_PLOTS + 1] for step in kept}
    count = min(map(len, rows.values()), default=0)
    box = space.get("box", {})
    names, units = ([*map(str, box.get(key, []))] for key in ("names", "units"))
    if name not in ("action", "joints"):
        names = [f"{name} {element}" for element in names]
    return [
        {
            "name": names[at] if at < len(names) else f"{name}[{at}]" if count > 1 else name,
            "unit": units[at] if at < len(units) else "",
            kind: [(step, round(row[at], 6)) for step, row in rows.items() if np.isfinite(row[at])],
        }
        for at in range(count)
    ]


def _numbers(value: Any) -> Iterator[float]:
    if isinstance(value, dict | list | tuple):
        for member in value.values() if isinstance(value, dict) else value:
            yield from _numbers(member)
    elif isinstance(value, np.ndarray | np.generic | int | float) and np.ndim(value) < 3:
        yield from map(float, np.ravel(value)[: _MOST_PLOTS + 1])
