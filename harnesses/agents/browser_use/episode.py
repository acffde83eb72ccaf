"""One episode of browser-use: what its process asks for, and the record of its steps."""

import contextlib
import json
from dataclasses import dataclass, field
from typing import Any, NoReturn

from capd.capabilities.browser import BrowserClient
from capd.core import errors
from capd.core.answer import Answer, Message
from capd.harnesses.agents.base import Transcript
from capd.harnesses.agents.conversation import Call, Exchange, History, Result, Turn
from capd.harnesses.agents.model import Model, Offer
from capd.harnesses.base import Tool

_REPLY = "Gives your reply. Call it exactly once."
_ENDINGS = ("context_full", "refused")


@dataclass
class Episode:
    id: str
    model: Model
    browser: BrowserClient
    transcript: Transcript
    job: dict[str, Any]
    most_tokens: int | None
    _asked: bool = False
    _steps: int = 0
    _unanswered: Turn = field(default_factory=Turn)

    async def serve(self, request: dict[str, Any]) -> object:
        """The reply for the process, or the episode's answer if it is over."""
        match request["kind"]:
            case "job":
                return self.job
            case "model":
                return await self._ask_model(request["messages"], request["schema"])
            case "step":
                await self._begin_step(request)
            case "results":
                self._steps += 1
                self.record_results(request["results"])
            case _:
                return self.answer(request["done"], request["answer"])
        return None

    def record_results(self, given: list[dict[str, Any]]) -> None:
        turn, self._unanswered = self._unanswered, Turn()
        results = [Result(call, "Not run.", is_error=True) for call in turn.calls]
        for at, (call, result) in enumerate(zip(turn.calls, given, strict=False)):
            results[at] = Result(call, result["text"] or "", result["failed"])
        self.transcript.messages += Exchange(turn, results).result_messages()
        if not turn.calls:  # the step failed before it had actions
            failures = [f"Error: {result['text']}" for result in given if result["failed"]]
            self.transcript.messages += [{"role": "user", "content": text} for text in failures]

    async def _ask_model(self, messages: list[Message], schema: Message | None) -> str:
        if self.most_tokens and self.transcript.tokens >= self.most_tokens:
            return self.transcript.answer("", "episode_tokens")
        self._asked = True
        # Every provider can call a tool, and each has other limits on a schema for its text.
        tools = [Tool("reply", _REPLY, schema, _never_run)] if schema else []
        history = History([_plain(message) for message in messages])
        turn = await self.model.ask(history, Offer(self.id, tools), self.transcript)
        if turn.stop_reason in _ENDINGS:
            return self.transcript.answer("", turn.stop_reason)
        if turn.calls:
            return turn.calls[0].arguments
        start, end = turn.text.find("{"), turn.text.rfind("}")
        return turn.text[start : end + 1] if schema and 0 <= start < end else turn.text

    async def _begin_step(self, step: dict[str, Any]) -> None:
        named = [item for action in step["actions"] for item in action.items()]
        calls = [
            Call(f"step_{self._steps}_{at}", name, json.dumps(arguments))
            for at, (name, arguments) in enumerate(named)
        ]
        self._unanswered = Turn(step["text"], step["reasoning"], calls)
        self.transcript.messages.append(self._unanswered.message())
        if any(call.name != "done" for call in calls):
            # CDP passes the daemon by. This counts the step, and puts its screen in the trace.
            with contextlib.suppress(errors.PageError, errors.Restarting):
                await self.browser.act([], screenshot=True)

    def answer(self, done: bool, text: str) -> Answer:
        if not self._asked:
            last = self.transcript.messages[-1]["content"]
            raise errors.Crashed(f"browser-use gave up before it asked the model. {last!s:.500}")
        if done:
            return self.transcript.answer(text, "done")
        spent = self._steps >= self.job["max_turns"]
        return self.transcript.answer("", "max_turns" if spent else "gave_up")


def _plain(message: Message) -> Message:
    """Without the library's own fields, which a provider would refuse."""
    if not isinstance(message["content"], list):
        return message
    parts = [
        {"type": "image_url", "image_url": {"url": part["image_url"]["url"]}}
        if part["type"] == "image_url"
        else {"type": "text", "text": part.get("text") or part.get("refusal", "")}
        for part in message["content"]
    ]
    return {**message, "content": parts}


async def _never_run(args: dict[str, Any]) -> NoReturn:
    raise AssertionError("its arguments go to browser-use")
