"""What has passed between a model and the tools, in no provider's shape."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from capd.core import errors, json_text
from capd.core.answer import Message
from capd.core.image import Image
from capd.harnesses.agents import pictures

_CHARACTERS_PER_TOKEN = 3  # few, so that an estimate errs on the large side
_TOKENS_PER_IMAGE = 1600
_TRIM_TO = 0.7  # every trim costs the provider's cache, so it makes room for several turns


@dataclass(frozen=True)
class Call:
    """A model's request to run one of the kit's tools."""

    id: str
    name: str
    arguments: str
    """JSON text, if the model wrote it well."""
    item: Message = field(default_factory=dict)
    """The provider's own form of it, which says how to answer."""
    safety_checks: Sequence[str] = ()
    """What the provider wants confirmed before it runs."""
    cut_off: bool = False
    skip_notice: str = ""
    """If set, it is not run after a failed call of the same tool, and is answered with this."""
    complaint: str = ""
    """If set, it could not be read. It is not run, and is answered with this."""


@dataclass(frozen=True)
class Sample:
    """The tokens of one reply, as they were sampled."""

    ids: Sequence[int]
    logprobs: Sequence[float]


@dataclass(frozen=True)
class Turn:
    """A model's reply."""

    text: str = ""
    reasoning: str = ""
    calls: Sequence[Call] = ()
    items: Sequence[Message] = ()
    """The reply as it goes back to the provider, with its signatures."""
    stop_reason: str = "done"
    """Why the episode ends, if it calls no tool."""
    input_tokens: int = 0
    output_tokens: int = 0
    seen: Sequence[int] = ()
    """The token ids that `sample` followed."""
    sample: Sample | None = None

    def message(self) -> Message:
        message: Message = {"role": "assistant", "content": self.text}
        if self.reasoning:
            message["reasoning"] = self.reasoning
        if self.calls:
            message["content"] = self.text or None
            message["tool_calls"] = [
                {
                    "id": call.id,
                    "type": "function",
                    "function": {"name": call.name, "arguments": call.arguments},
                    **({"safety_checks": list(call.safety_checks)} if call.safety_checks else {}),
                }
                for call in self.calls
            ]
        return message


@dataclass
class Result:
    """What a call is answered with."""

    call: Call
    text: str
    is_error: bool = False
    images: Sequence[Image] = ()
    details: dict[str, Any] = field(default_factory=dict)
    """What a provider's own tool reports in fields of their own."""

    @property
    def labelled(self) -> str:
        """The text, for a format that has no flag for errors and no room for silence."""
        text = self.text if self.text.strip() else "(image)" if self.images else "(no output)"
        return f"Error: {text}" if self.is_error else text


@dataclass(frozen=True)
class Exchange:
    turn: Turn
    results: list[Result]
    """One for each call, in order."""

    def result_messages(self) -> list[Message]:
        messages: list[Message] = []
        shown: list[Message] = []
        for result in self.results:
            call = result.call
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result.labelled})
            if result.images:
                shown.append({"type": "text", "text": f"From {call.name} ({call.id}):"})
                shown += map(pictures.message_part, result.images)
        # A tool's own message can hold only text.
        return [*messages, {"role": "user", "content": shown}] if shown else messages

    def estimated_tokens(self) -> int:
        texts = sum(len(result.text) for result in self.results)
        images = sum(len(result.images) for result in self.results)
        said = self.turn.output_tokens or len(json.dumps(self.turn.items)) // _CHARACTERS_PER_TOKEN
        return said + texts // _CHARACTERS_PER_TOKEN + images * _TOKENS_PER_IMAGE


class History:
    """What the model is sent. It loses only whole exchanges, so no call is ever left unanswered."""

    def __init__(self, prompt: Sequence[Message]) -> None:
        self._prompt = list(prompt)
        self._dropped = 0
        self.exchanges: list[Exchange] = []
        self.edited = False
        """Something that was sent has since been changed or dropped."""

    @property
    def opening(self) -> list[Message]:
        if not self._dropped:
            return self._prompt
        notice = f"[Your first {self._dropped} turns were removed, to fit the context window.]"
        return [*self._prompt, {"role": "user", "content": notice}]

    @property
    def turns(self) -> int:
        return self._dropped + len(self.exchanges)

    def prune_images(self, keep: int) -> None:
        """Waits until there are twice as many, so that most requests extend a cached one."""
        count = sum(len(r.images) for exchange in self.exchanges for r in exchange.results)
        if count <= 2 * keep:
            return
        for result in (r for exchange in self.exchanges[:-1] for r in exchange.results):
            if result.images and count - len(result.images) >= keep:
                count -= len(result.images)
                result.text, result.images = f"{result.text}\n[Old image removed.]".lstrip(), ()
                self.edited = True

    def trim(self, most_tokens: int) -> None:
        """Drops the oldest exchanges if the next request would pass `most_tokens`."""
        last = self.exchanges[-1]
        counted = last.turn.input_tokens or sum(e.estimated_tokens() for e in self.exchanges[:-1])
        size = counted + last.estimated_tokens()
        if size > most_tokens:
            while size > most_tokens * _TRIM_TO and len(self.exchanges) > 1:
                size -= self.exchanges.pop(0).estimated_tokens()
                self._dropped += 1
                self.edited = True


class CallIds:
    """Gives each call of an episode an id of its own. Some servers repeat them, or send none."""

    def __init__(self, history: History) -> None:
        self._turn = history.turns
        self._taken = {call.id for exchange in history.exchanges for call in exchange.turn.calls}

    def take(self, given: object) -> str:
        id = str(given or "")
        if not id or id in self._taken:
            id = f"call_{self._turn}_{len(self._taken)}"
        self._taken.add(id)
        return id


def arguments_text(arguments: object) -> str:
    return (
        arguments
        if isinstance(arguments, str)
        else json.dumps({} if arguments is None else arguments)
    )


def object_or_empty(arguments: str) -> dict[str, Any]:
    """Servers refuse a history with a malformed call, which would turn a mistake into an error."""
    try:
        return json_text.loads_object(arguments, "Arguments")
    except errors.InvalidArgument:
        return {}


def parts_of(message: Message) -> list[Message]:
    """A prompt's message as text parts, none of them blank, and image parts."""
    content = message.get("content") or []
    parts = [{"type": "text", "text": content}] if isinstance(content, str) else content
    for part in parts:
        if not isinstance(part, dict) or part.get("type") not in ("text", "image_url"):
            raise errors.Unsupported(
                f"This agent's prompt can hold text and image_url parts, not {part!r:.80}."
            )
    return [part for part in parts if part["type"] != "text" or part["text"].strip()]


def text_of(message: Message) -> str:
    return "\n".join(part["text"] for part in parts_of(message) if part["type"] == "text")


def split_system(messages: Sequence[Message]) -> tuple[str, list[Message]]:
    """The system prompt, and the rest with at least one thing said by the user."""
    system = [m for m in messages if m["role"] in ("system", "developer")]
    rest = [m for m in messages if m not in system]
    rest = [m for m in rest if parts_of(m) or m.get("tool_calls") or m["role"] == "tool"]
    if not rest or rest[-1]["role"] == "assistant":
        rest.append({"role": "user", "content": "Go on." if rest else "Begin."})
    return "\n\n".join(filter(None, map(text_of, system))), rest
