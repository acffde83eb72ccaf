"""What an episode's trace says that its agent did, as calls that can be made again."""

import base64
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from google.protobuf import descriptor_pool, message_factory
from google.protobuf.descriptor import Descriptor, FieldDescriptor, MethodDescriptor
from google.protobuf.message import Message

from capd.core import plugins
from capd.core.answer import Answer, Prompt
from capd.core.role import Role

_SESSION = "capd.v1.Session."
_STREAMS_IN = (".Upload", ".Exec")
_LABEL = 70
_REFUSAL_SECONDS = 0.001  # a call that came after the agent's turn never began


class Unreplayable(Exception):
    """Says why an episode cannot be played again."""


@dataclass(frozen=True)
class Action:
    """One of the agent's calls, as the trace has it."""

    number: int
    """From 1, in the order in which they began."""
    line: Mapping[str, Any]

    @property
    def name(self) -> str:
        """Such as Shell.Run."""
        return ".".join(self.line["method"].split(".")[-2:])

    @property
    def began(self) -> float:
        return float(self.line["time"])

    @property
    def ended(self) -> float:
        return self.began + float(self.line["duration"])

    @property
    def interrupted(self) -> bool:
        """It was given up, or the agent's turn ended during it."""
        error = self.line["error"] or {}
        graded = error.get("message", "").startswith("Grading has ended")
        return graded or error.get("kind") in ("Error", "OutOfTime")

    @property
    def method(self) -> MethodDescriptor:
        try:
            found: MethodDescriptor
            found = descriptor_pool.Default().FindMethodByName(self.line["method"])
        except KeyError:
            raise Unreplayable(f"the package that defines {self.name} is not installed") from None
        return found

    def requests(self) -> list[Message]:
        return [_message(self.method.input_type, one) for one in self.line["requests"]]

    def responses(self) -> list[Message]:
        return [_message(self.method.output_type, one) for one in self.line["responses"]]

    def __str__(self) -> str:
        request = self.line["requests"][0] if self.line["requests"] else {}
        command = request.get("command") or request.get("start", {}).get("command") or {}
        said = command.get("script") or " ".join(command.get("argv", ()))
        if "name" in request:
            said = f"{request['name']} {request.get('arguments_json', '')}"
        elif not said and not self.name.startswith("Robot."):
            shown = {key: value for key, value in request.items() if key != "data"}
            said = json.dumps(shown, default=lambda v: base64.b64encode(v).decode()) * bool(shown)
        return f"{self.name} {said:.{_LABEL}}{'...' * (len(said) > _LABEL)}".strip()


@dataclass
class Script:
    prompt: Prompt | None = None
    actions: list[Action] = field(default_factory=list)
    used: set[str] = field(default_factory=set)
    """The capabilities that the agent reached, itself or through a tool."""
    began: float = 0.0
    """When its turn began, on the clock of the actions."""
    ended: float | None = None
    answer: Answer = field(default_factory=Answer)


def read_script(trace: Iterable[Mapping[str, Any]]) -> Script:
    script, calls, messages, whole = Script(), [], [], False
    for line in trace:
        match line["type"]:
            case "gap":
                raise Unreplayable(f"its trace has a gap: {line['error']}")
            case "prompt":
                script.prompt = line["prompt"]
            case "message":
                messages.append(line["message"])
            case "answer":
                script.answer = Answer(line["text"], stop_reason=line["stop_reason"])
            case "grade" | "error":
                whole = True
            case "call" if line["method"] == f"{_SESSION}Start":
                script.began = line["time"] + line["duration"]
            case "call" if line["method"] == f"{_SESSION}Grade":
                script.ended = line["time"]
            case "call" if line["role"] == Role.AGENT and not line["in_clean_room"]:
                script.used.add(line["capability"])
                if not line["in_tool"] and _is_action(line):
                    calls.append(line)
    if not whole:
        raise Unreplayable("its trace has a gap: the file ends early")
    if script.prompt is None:
        raise Unreplayable("its task never started")
    script.used.discard("")
    script.answer.messages = messages
    calls.sort(key=lambda line: line["time"])
    script.actions = [Action(number, line) for number, line in enumerate(calls, 1)]
    return script


def _is_action(line: Mapping[str, Any]) -> bool:
    method, requests = line["method"], line["requests"]
    if method == f"{_SESSION}Tunnel":
        target = requests[0].get("target", "") if requests else ""
        # What went through a gateway is in the trace as calls of its own.
        if target.rpartition(":")[2] in plugins.installed("gateways"):
            return False
        if line["cut"] or any(frame.get("data") for frame in requests):
            to = f"port {target}" if target.isdecimal() else target or "the session"
            raise Unreplayable(f"it acted through a raw tunnel to {to}, whose bytes are no actions")
    too_late = Action(0, line).interrupted and line["duration"] < _REFUSAL_SECONDS
    if method.startswith(_SESSION) or too_late:
        return False
    if line["cut"] and (not requests or method.endswith(_STREAMS_IN)):
        raise Unreplayable(
            f"its trace has a gap: a call of {method} was left out for its size. A call keeps "
            "4 MiB, and a session Limits(trace_bytes=)"
        )
    return bool(requests)


def _message(kind: Descriptor, fields: Mapping[str, Any]) -> Message:
    cls = message_factory.GetMessageClass(kind)
    if set(fields) == {"protobuf"}:  # the runner did not know the message
        return cls.FromString(_as_bytes(fields["protobuf"]))
    known = kind.fields_by_name
    if unknown := set(fields) - set(known):
        raise Unreplayable(f"its trace is a newer capd's: {kind.name} has no {min(unknown)}")
    return cls(**{name: _value(known[name], value) for name, value in fields.items()})


def _value(of: FieldDescriptor, value: Any) -> Any:
    """A trace stores bytes that happen to be UTF-8, and numbers that are not finite, as text."""
    kind = of.message_type
    if isinstance(value, list):
        return [_value(of, item) for item in value]
    if kind and kind.GetOptions().map_entry:
        key = str if kind.fields_by_name["key"].type == of.TYPE_STRING else int
        return {key(k): _value(kind.fields_by_name["value"], v) for k, v in value.items()}
    if kind:
        return _message(kind, value)
    if of.type == of.TYPE_BYTES:
        return _as_bytes(value)
    return float(value) if of.type in (of.TYPE_DOUBLE, of.TYPE_FLOAT) else value


def _as_bytes(value: str | bytes) -> bytes:
    return value.encode() if isinstance(value, str) else value
