"""The loop between a model and a session's tools. A provider only translates one turn."""

import asyncio
import base64
import itertools
import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from capd.client.session import Session
from capd.core import errors
from capd.core.answer import Answer, Message, Prompt
from capd.core.image import Image
from capd.harnesses.agents.base import TRANSCRIPT, Transcript
from capd.harnesses.attaching import attach
from capd.harnesses.kit import Kit

_LONGEST_BACKOFF = 8.0
_LONGEST_RETRY_AFTER = 120.0


@dataclass(frozen=True)
class Turn:
    """A model's reply."""

    message: Message | None
    """None if the model could not reply, for a reason that is its own."""
    stop_reason: str = "done"
    """Why the episode ends, if the message calls no tool."""
    input_tokens: int = 0
    output_tokens: int = 0


class Outage(errors.Unavailable):
    """A failure of the model's server that may pass."""

    retry_after: float | None = None


class Model(Protocol):
    async def reply(self, messages: Sequence[Message], kit: Kit) -> Turn:
        """One request. Raises `Outage` if it is worth sending again."""


@dataclass(frozen=True)
class ToolLoop:
    """An agent that asks a model, runs the tools that it calls, and asks again."""

    model: Model
    system: str | None
    harnesses: Sequence[str]
    max_turns: int
    retries: int
    images: bool

    async def __call__(self, session: Session, prompt: Prompt) -> Answer:
        transcript = TRANSCRIPT.get(None) or Transcript()
        messages = transcript.messages
        if self.system:
            messages.append({"role": "system", "content": self.system})
        messages += [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
        async with attach(session, *self.harnesses) as kit:
            for _ in range(self.max_turns):
                turn = await self._ask(transcript, kit)
                transcript.input_tokens += turn.input_tokens
                transcript.output_tokens += turn.output_tokens
                if turn.message is None:
                    return transcript.answer("", turn.stop_reason)
                messages.append(turn.message)
                if not turn.message.get("tool_calls"):
                    return transcript.answer(turn.message["content"] or "", turn.stop_reason)
                await self._run_tools(turn.message["tool_calls"], kit, messages)
        return transcript.answer("", "max_turns")

    async def _ask(self, transcript: Transcript, kit: Kit) -> Turn:
        attempts = itertools.count()
        while True:
            try:
                turn = await self.model.reply(transcript.messages, kit)
            except Outage as outage:
                transcript.outage = str(outage)
                if (attempt := next(attempts)) >= self.retries:
                    raise errors.Unavailable(f"{outage} Tries: {attempt + 1}.") from None
                backoff = min(0.5 * 2 ** min(attempt, 10), _LONGEST_BACKOFF)
                asked = min(outage.retry_after or 0, _LONGEST_RETRY_AFTER)
                await asyncio.sleep(asked or backoff * random.uniform(0.75, 1))
            else:
                transcript.outage = None
                return turn

    async def _run_tools(self, calls: list[Message], kit: Kit, messages: list[Message]) -> None:
        """Every call gets a result, even if the episode ends among them."""
        results = [
            {"role": "tool", "tool_call_id": call["id"], "content": "Error: the episode ended."}
            for call in calls
        ]
        messages += results
        pictures: list[Message] = []
        for call, message in zip(calls, results, strict=True):
            name = call["function"]["name"]
            result = await kit.call(name, call["function"]["arguments"])
            text = result.text or ("See the images below." if result.images else "(no output)")
            if result.images and self.images:
                pictures.append({"type": "text", "text": f"From {name} ({call['id']}):"})
                pictures += map(_image_part, result.images)
            elif result.images:
                text = f"{result.text}\n(Images are not shown to you.)".lstrip()
            message["content"] = f"Error: {text}" if result.is_error else text
        if pictures:  # a tool's own message can hold only text
            messages.append({"role": "user", "content": pictures})


def _image_part(image: Image) -> Message:
    url = f"data:{image.media_type};base64,{base64.b64encode(image.data).decode()}"
    return {"type": "image_url", "image_url": {"url": url}}
