"""Between messages and token ids, through a Hugging Face tokenizer's chat template."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from capd.core import errors
from capd.core.answer import Message
from capd.harnesses import dialects
from capd.harnesses.agents.conversation import (
    Call,
    CallIds,
    Result,
    arguments_text,
    object_or_empty,
    parts_of,
    text_of,
)
from capd.harnesses.base import Tool
from capd.rollouts import plain_calls

_MARK = "capd7f3a9c"
_ASKED: Message = {"role": "user", "content": "Go."}
_SAID: Message = {"role": "assistant", "content": _MARK}
_UNREADABLE = 'This call cannot be read. Write plain values, as in {}(name="text", count=3).'


class Template:
    """Only what the model did not write is ever tokenised, and each piece of that once."""

    def __init__(self, tokenizer: Any, stop: Iterable[int] = ()) -> None:
        self._tokenizer = tokenizer
        self._name = getattr(tokenizer, "name_or_path", "") or "This model"
        if not getattr(tokenizer, "chat_template", None):
            raise errors.Unsupported(
                f"{self._name} has no chat template, so it cannot hold a conversation. Choose an "
                "instruction-tuned model, or save a chat_template.jinja beside its tokenizer."
            )
        added = tokenizer.added_tokens_decoder
        special = [re.escape(token.content) for token in added.values() if token.special]
        self._special = re.compile("|".join(special) or "(?!)")
        after = self._encode(self._render([_ASKED, _SAID], prompt=False).partition(_MARK)[2])
        closing = [id for id in after if id in added and added[id].content.strip()][:1]
        self.stop = sorted({*stop, *closing, tokenizer.eos_token_id} - {None})
        """The tokens that end a reply."""
        self._native = bool(getattr(tokenizer, "response_template", None))
        self._has_system = self._shows([{"role": "system", "content": _MARK}, _ASKED])
        said = {"role": "assistant", "content": "Yes."}
        shows_tool = self._shows([_ASKED, said, {"role": "tool", "content": _MARK}])
        self._result_role = "tool" if shows_tool or self._native else "user"
        self.following([Result(Call("a" * 9, "tool", "{}"), "text")])  # fails now, if it would

    def opening(self, messages: Sequence[Message], tools: Sequence[Tool]) -> list[int]:
        shown = [self._shown(message, tools) for message in messages]
        if self._native:
            return self._encode(self._render(shown, dialects.specs(tools, "chat")))
        system = [shown.pop(0)["content"]] if shown and shown[0]["role"] == "system" else []
        system += [plain_calls.describe(tools)] if tools else []
        if system and self._has_system:
            shown.insert(0, {"role": "system", "content": "\n\n".join(system)})
        elif system:
            first = [shown.pop(0)["content"]] if shown and shown[0]["role"] == "user" else []
            shown.insert(0, {"role": "user", "content": "\n\n".join(system + first)})
        return self._encode(self._render(shown))

    def following(self, results: Sequence[Result]) -> list[int]:
        """What goes between a reply's last token and the next reply's first.

        A template may rewrite earlier turns, so the results are rendered after a stand-in.
        """
        said, answers = dict(_SAID), []
        for result in results:
            call = result.call
            named = {"name": call.name, "tool_call_id": call.id} if self._native else {}
            content = self._inert(result.labelled)
            answers.append({"role": self._result_role, "content": content, **named})
            if self._native:
                function = {"name": call.name, "arguments": {"value": _MARK}}
                item = {"id": call.id, "type": "function", "function": function}
                said |= {"content": "", "tool_calls": [*said.get("tool_calls", ()), item]}
        tail = self._render([_ASKED, said, *answers]).partition(_MARK)[2]
        ends = "|".join(re.escape(self._tokenizer.decode([id])) for id in self.stop)
        if not ends or not (end := re.search(ends, tail)):
            raise errors.Unsupported(
                f"The chat template of {self._name} ends a reply with no token of its own. "
                "Choose another model."
            )
        return self._encode(tail[end.end() :])

    def read(
        self, seen: Sequence[int], ids: Sequence[int], tools: Sequence[Tool], call_ids: CallIds
    ) -> tuple[str, str, list[Call]]:
        """A whole reply's text, reasoning and calls. One that cannot be parsed is all text."""
        text = self.text(ids)
        if not self._native:
            if not (found := plain_calls.read(text, tools)):
                return text, "", []
            text, name, args = found
            complaint = _UNREADABLE.format(name) if isinstance(args, str) else ""
            call = Call(call_ids.take(None), name, arguments_text(args), complaint=complaint)
            return text, "", [call]
        try:
            specs = dialects.specs(tools, "chat")
            said = self._tokenizer.parse_response(list(ids), prefix=list(seen), tools=specs)
            functions = [item.get("function", item) for item in said.get("tool_calls") or ()]
            calls = [
                Call(call_ids.take(None), str(one["name"]), arguments_text(one.get("arguments")))
                for one in functions
            ]
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
            return text, "", []
        thought = said.get("reasoning_content") or said.get("thinking") or ""
        return self._special.sub("", said.get("content") or "").strip(), thought, calls

    def text(self, ids: Sequence[int]) -> str:
        kept = [id for id in ids if id not in self.stop]
        return str(self._tokenizer.decode(kept, skip_special_tokens=True))

    def _shown(self, message: Message, tools: Sequence[Tool]) -> Message:
        if any(part["type"] != "text" for part in parts_of(message)):
            raise errors.Unsupported("This agent takes only text, and the prompt holds an image.")
        role = {"developer": "system", "tool": self._result_role}.get(message["role"])
        shown = {**message, "role": role or message["role"]}
        shown["content"] = self._inert(text_of(message))
        calls = []
        for item in shown.pop("tool_calls", None) or ():
            args = object_or_empty(arguments_text(item["function"].get("arguments")))
            calls.append({**item, "function": {**item["function"], "arguments": args}})
        if self._native:
            return {**shown, "tool_calls": calls} if calls else shown
        functions = (call["function"] for call in calls)
        lines = [plain_calls.write(one["name"], one["arguments"], tools) for one in functions]
        return {**shown, "content": "\n".join(filter(None, (shown["content"], *lines)))}

    def _inert(self, text: str) -> str:
        """A zero-width space keeps a tool's text from passing for the end of a turn."""
        return self._special.sub(lambda found: f"{found[0][0]}\u200b{found[0][1:]}", text)

    def _shows(self, messages: list[Message]) -> bool:
        try:
            return _MARK in self._render(messages)
        except errors.Unsupported:
            return False

    def _render(self, messages: list[Message], tools: Any = None, prompt: bool = True) -> str:
        try:
            text: str = self._tokenizer.apply_chat_template(
                messages, tools=tools or None, tokenize=False, add_generation_prompt=prompt
            )
        except Exception as error:  # a template is a program, and may raise anything
            raise errors.Unsupported(
                f"The chat template of {self._name} refuses this conversation: {error}"
            ) from None
        return text

    def _encode(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=False, verbose=False))
