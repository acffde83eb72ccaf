"""One call of a trace, in words. A method that is not known here shows its fields."""

import contextlib
import json
import shlex
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from capd.evals.traces import method_of
from capd.viewer.content import Content, Json, brief, fields_text, text_of
from capd.viewer.stored import Blob, Line

MOVES = ("Step", "Play")
_LONG_ARGUMENT = 120


@dataclass
class _Words:
    title: str
    summary: str = ""
    blocks: list[Json] = field(default_factory=list)
    badges: list[str] = field(default_factory=list)
    failed: bool = False


def is_tool(call: Line) -> bool:
    return method_of(call) in ("CallTool", "Invoke")


def describe(call: Line, content: Content) -> Json:
    requests, responses = call.get("requests") or [{}], call.get("responses") or [{}]
    words = _TELLERS.get(method_of(call), _any_call)(call, requests[0], responses[-1], content)
    if ".Notice." in call["method"]:  # no call: the daemon refused or stopped something
        words.title = f"notice: {words.title}"
    for note in responses[-1].get("notes", []):
        words.blocks += content.block("prose", note)
    if error := call.get("error"):
        words.blocks += content.block("error", error.get("message"))
        words.badges.append(str(error.get("kind", "Error")))
    for flag, badge in (("cut", "cut in the trace"), ("in_clean_room", "clean room")):
        words.badges += [badge] if call.get(flag) else []
    images = [*responses[-1].get("images", []), responses[-1].get("screenshot", {})]
    return vars(words) | {
        "kind": "step",
        "failed": words.failed or bool(error),
        "capability": str(call.get("capability", "")),
        "role": str(call.get("role", "")),
        "time": float(call["time"]),
        "duration": float(call["duration"]),
        "pictures": [picture for image in images if (picture := content.image(image))],
        "fields": fields_text({key: call.get(key) for key in ("method", "requests", "responses")}),
    }


def tool_arguments(arguments: object, content: Content) -> tuple[str, list[Json]]:
    """A line of the short arguments, and a block for each long one."""
    parsed = arguments
    if isinstance(arguments, str | Blob):
        with contextlib.suppress(ValueError, RecursionError):
            parsed = json.loads(text_of(arguments) or "{}")
    if not isinstance(parsed, dict):
        return "", content.block("code", arguments, "arguments")
    short, blocks = {}, []
    for name, value in parsed.items():
        text = text_of(value)
        if name == "command" and isinstance(value, str) and "path" not in parsed:
            blocks += content.block("command", value)
        elif len(text) > _LONG_ARGUMENT or "\n" in text.rstrip():
            blocks += content.block("code", text, name)
        else:
            short[name] = value
    return brief(short), blocks


def _tool(call: Line, request: Json, response: Json, content: Content) -> _Words:
    summary, blocks = tool_arguments(request.get("arguments_json", ""), content)
    blocks += content.block("output", response.get("text"))
    name = brief(request.get("name", "tool"))
    return _Words(name, summary, blocks, failed=bool(response.get("is_error")))


def _command(request: Json, content: Content) -> list[Json]:
    command = request.get("command", {})
    argv = shlex.join(map(text_of, command.get("argv", [])))
    return content.block("command", command.get("script", argv))


def _run(call: Line, request: Json, response: Json, content: Content) -> _Words:
    blocks = _command(request, content) + content.block("code", request.get("stdin"), "stdin")
    blocks += content.block("output", response.get("stdout"))
    blocks += content.block("output", response.get("stderr"), "stderr")
    code = response.get("exit_code", 0)
    badges = [flag.replace("_", " ") for flag in ("timed_out", "truncated") if response.get(flag)]
    badges += [f"exit {code}"] if code else []
    folder = request.get("command", {}).get("cwd")
    return _Words(
        _spaced(call), f"in {brief(folder)}" if folder else "", blocks, badges, bool(code)
    )


def _stream(call: Line, request: Json, response: Json, content: Content) -> _Words:
    parts = [part.get(key) for part in call["responses"] for key in ("stdout", "stderr", "data")]
    printed = {"stdout": "".join(text_of(part) for part in parts if part)}
    return _run(call, request.get("start", {}), response | printed | {"stderr": ""}, content)


def _file(call: Line, request: Json, response: Json, content: Content) -> _Words:
    path = request.get("path", {})
    data = content.block("code", request.get("data") or response.get("data"))
    return _Words(_spaced(call), brief(path.get("text", path.get("raw", ""))), data)


def _act(call: Line, request: Json, response: Json, content: Content) -> _Words:
    actions = [pair for action in request.get("actions", []) for pair in action.items()]
    if len(actions) == 1:
        return _Words(actions[0][0].replace("_", " "), brief(_details(*actions[0])))
    return _Words("act", brief(", ".join(f"{kind} {_details(kind, how)}" for kind, how in actions)))


def _details(kind: str, how: Any) -> str:
    def at(point: Json) -> str:
        return f"({point.get('x', 0):g}, {point.get('y', 0):g})"

    if not isinstance(how, dict):
        return json.dumps(text_of(how), ensure_ascii=False) if kind == "type" else text_of(how)
    if kind == "move":
        return at(how)
    usual = {"button": "left", "count": 1, "repeat": 1}
    rest = {key: value for key, value in how.items() if usual.get(key) != value}
    path = [rest.pop("at")] if "at" in rest else rest.pop("path", [])
    return " ".join(filter(None, (" → ".join(map(at, path)), rest.pop("keys", ""), brief(rest))))


def _motion(call: Line, request: Json, response: Json, content: Content) -> _Words:
    ends = [end for end in ("terminated", "truncated") if response.get(end)]
    return _Words("move", motion_summary([call]), badges=ends)


def motion_summary(calls: list[Line]) -> str:
    answers = [response for call in calls for response in call.get("responses", [])]
    steps = sum(answer.get("steps", 0) for answer in answers)
    text = f"{steps:,} step{'s' * (steps != 1)}"
    text += f" in {len(calls):,} calls" if len(calls) > 1 else ""
    reward = sum(answer.get("reward", 0) for answer in answers)
    return text + (f", reward {reward:g}" if reward else "")


def _script(call: Line, request: Json, response: Json, content: Content) -> _Words:
    blocks = content.block("code", request.get("script"))
    return _Words("evaluate", "", blocks + content.block("output", response.get("value_json")))


def _any_call(call: Line, request: Json, response: Json, content: Content) -> _Words:
    blocks = content.block("output", response.get("text"))
    for tab in response.get("tabs", []):
        if tab.get("active"):
            blocks += content.block("prose", f"{brief(tab.get('title', ''))} · {brief(tab['url'])}")
    asked = {key: value for key, value in request.items() if value != {} and key != "shelf"}
    return _Words(_spaced(call), brief(asked), blocks)


def _spaced(call: Line) -> str:
    return "".join(f" {c.lower()}" if c.isupper() else c for c in method_of(call)).strip()


_TELLERS: dict[str, Callable[[Line, Json, Json, Content], _Words]] = {
    **dict.fromkeys(("CallTool", "Invoke"), _tool),
    **dict.fromkeys(("Run", "Spawn", "WaitProcess"), _run),
    **dict.fromkeys(("Exec", "ReadOutput"), _stream),
    **dict.fromkeys(("ReadFile", "WriteFile"), _file),
    **dict.fromkeys(MOVES, _motion),
    "Act": _act,
    "Evaluate": _script,
}
