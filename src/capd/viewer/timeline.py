"""A trace's lines as the items of a timeline: messages, steps, folded phases and notes."""

import contextlib
from dataclasses import dataclass, field

from capd.viewer import calls, conversation
from capd.viewer.calls import MOVES
from capd.viewer.content import Content, Json, brief, fields_text, text_of
from capd.viewer.screens import Screens
from capd.viewer.stored import Line

ODD_SHAPES = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)
"""What a line raises that is not as this version of capd writes it."""

_PHASES = {"capd.v1.Session.Start": "Set-up", "capd.v1.Session.Grade": "Grading"}
_MOST_INNER = 200


@dataclass
class _Node:
    line: Line
    inner: list["_Node"] = field(default_factory=list)


def timeline(lines: list[Line], content: Content) -> list[Json]:
    """Everything but the grade."""
    kinds = ("tools", "prompt", "message", "answer", "rest")
    by_type: dict[str, list[Line]] = {kind: [] for kind in kinds}
    for line in lines:
        if (kind := str(line.get("type"))) not in ("grade", "error"):
            by_type.get(kind, by_type["rest"]).append(line)
    items = steps(by_type["rest"], content)
    phases = [item.get("title") if item["kind"] == "phase" else None for item in items]
    begins = phases.index("Set-up") + 1 if "Set-up" in phases else 0
    ends = phases.index("Grading", begins) if "Grading" in phases[begins:] else len(items)

    messages = [line.get("message") for line in by_type["message"]]
    turn = conversation.weave(items[begins:ends], messages, content)
    spoken = [item["blocks"] for item in turn if item["kind"] == "message"]
    opening = steps(by_type["tools"], content)
    for line in by_type["prompt"]:
        prompt = line.get("prompt")
        for message in prompt if isinstance(prompt, list) else [{"content": prompt}]:
            item = conversation.said(message, content, "" if isinstance(prompt, list) else "prompt")
            opening += [item] if item["blocks"] not in spoken else []
    for line in by_type["answer"]:
        answer = conversation.said({"content": line.get("text")}, content, "answer")
        last = turn[-1] if turn else {}
        if last.get("role") == "assistant" and last["blocks"][-1:] == answer["blocks"]:
            last["role"] = "answer"
        elif answer["blocks"]:
            turn.append(answer)
    return items[:begins] + opening + turn + items[ends:]


def steps(lines: list[Line], content: Content) -> list[Json]:
    """Calls, with those that were made for another inside it, and lines of unknown types."""
    screens = Screens()
    return [_item(node, content, screens) for node in _nested(lines)]


def _nested(lines: list[Line]) -> list[_Node]:
    """A call is listed when it ends, and so after those that served it."""
    nodes: list[_Node] = []
    for line in lines:
        node = _Node(line)
        if not _is_call(line):
            nodes.append(node)
            continue
        if line["method"] == "capd.v1.Session.Solve" and not line.get("error"):
            continue  # its calls are the agent's, and its result is the answer
        if line["method"] in _PHASES or calls.is_tool(line):
            node.inner = _claim(nodes, line)
        if nodes and _is_robots(line, *MOVES, "Observe") and _is_robots(nodes[-1].line, *MOVES):
            run = nodes[-1]
            if all(run.line.get(key) == line.get(key) for key in ("capability", "role")):
                run.inner += [node] if run.inner else [_Node(run.line), node]
                continue
        nodes.append(node)
    return nodes


def _claim(nodes: list[_Node], owner: Line) -> list[_Node]:
    """Takes the calls that served `owner` off the end of `nodes`."""
    mine: list[_Node] = []
    others: list[_Node] = []
    while nodes:
        line = nodes[-1].line
        if _is_call(line) and line["time"] + line["duration"] < owner["time"]:
            break
        within = _is_call(line) and line["time"] >= owner["time"]
        serves = line.get("role") == "controller" if owner["method"] in _PHASES else False
        (mine if within and (serves or line.get("in_tool")) else others).append(nodes.pop())
    nodes += reversed(others)
    return mine[::-1]


def _is_call(line: Line) -> bool:
    timed = all(isinstance(line.get(key), int | float) for key in ("time", "duration"))
    return line.get("type") == "call" and timed and isinstance(line.get("method"), str)


def _is_robots(line: Line, *methods: str) -> bool:
    """A policy makes thousands of these in a row, and the plots tell them better."""
    fits = line.get("method") in [f"capd.v1.Robot.{method}" for method in methods]
    return fits and _is_call(line) and not line.get("error") and not line.get("in_tool")


def _item(node: _Node, content: Content, screens: Screens | None) -> Json:
    try:
        return _step(node, content, screens) if _is_call(node.line) else _note(node.line, content)
    except ODD_SHAPES:
        return _note(node.line, content)


def _step(node: _Node, content: Content, screens: Screens | None) -> Json:
    line, inner = node.line, node.inner
    step = calls.describe(line, content)
    step["minor"] = bool(line.get("in_tool")) and screens is not None
    if screens:
        step["pictures"] = screens.follow([*_leaves(inner), line], step["pictures"])
    if inner:
        step["inner"] = [_item(one, content, None) for one in inner[:_MOST_INNER]]
        step["calls"] = len(inner)
    if line["method"] in _PHASES:
        step |= {"kind": "phase", "title": _PHASES[line["method"]], "summary": "", "pictures": []}
        step["blocks"] = [block for block in step["blocks"] if block["style"] == "error"]
    elif calls.is_tool(line):
        arguments = (line.get("requests") or [{}])[0].get("arguments_json", "")
        step["asked"] = conversation.asked_with(arguments, content)
        used = [one["capability"] for one in step.get("inner", []) if one.get("capability")]
        step["capability"] = step["capability"] or (used[-1] if used else "")
    elif inner:
        last = inner[-1].line
        step["summary"] = calls.motion_summary([one.line for one in inner])
        step["duration"] = last["time"] + last["duration"] - line["time"]
        moved = [one.line for one in inner if _is_robots(one.line, *MOVES)]
        step["badges"] = calls.describe(moved[-1], content)["badges"]
    return step


def _leaves(nodes: list[_Node]) -> list[Line]:
    return [line for node in nodes for line in (*_leaves(node.inner), node.line)]


def _note(line: Line, content: Content) -> Json:
    kind = text_of(line.get("type", "line"))[:80]
    rest = {key: value for key, value in line.items() if key != "type"}
    note: Json = {"kind": "note", "title": kind.replace("_", " "), "blocks": []}
    if isinstance(rest.get("time"), int | float):
        note["time"] = rest.pop("time")
    if kind == "gap":
        return note | {"failed": True, "blocks": content.block("error", line.get("error"))}
    try:
        return note | {"summary": brief(_gist(kind, rest)), "fields": fields_text(line)}
    except RecursionError:
        return note | {"summary": "(too deeply nested to show)"}


def _gist(kind: str, fields: Line) -> object:
    with contextlib.suppress(*ODD_SHAPES):
        if kind == "tools":
            return ", ".join(tool.get("function", tool)["name"] for tool in fields["tools"])
        if kind == "tokens":
            return f"{len(fields['ids']):,} ids, of which {sum(fields['mask']):,} were sampled"
    return fields
