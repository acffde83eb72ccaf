"""The one loop between a model and a session's tools."""

import asyncio
import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from capd.client.session import Session
from capd.core import json_text
from capd.core.answer import Answer, Prompt
from capd.core.image import Image
from capd.harnesses.agents import pictures
from capd.harnesses.agents.base import TRANSCRIPT, Transcript
from capd.harnesses.agents.choosing import choose_harnesses
from capd.harnesses.agents.conversation import Call, Exchange, History, Result, object_or_empty
from capd.harnesses.agents.model import Offer, Speaker
from capd.harnesses.attaching import attach
from capd.harnesses.computer.shown import ShownScreen
from capd.harnesses.kit import Kit
from capd.harnesses.native.screens import SCREENS
from capd.harnesses.shell.text import clipped

_MOST_IMAGES = 10  # in one result
_CUT_OFF = "Not run: the reply reached its token limit within this call. Send a shorter one."


@dataclass(frozen=True)
class ToolLoop:
    """An agent that asks a model, runs the tools that it calls, and asks again."""

    model: Speaker
    system: str | None
    harnesses: Sequence[str]
    native_tools: bool
    max_turns: int
    episode_tokens: int | None
    context_tokens: int | None
    tool_output_chars: int
    images: bool
    keep_images: int
    acknowledge_safety: bool

    async def __call__(self, session: Session, prompt: Prompt) -> Answer:
        transcript = TRANSCRIPT.get(None) or Transcript()
        transcript.begin(self.system, prompt)
        history = History(transcript.messages)
        trained = self.model.native_tools() if self.native_tools else {}
        usable = {k: tools for k, tools in trained.items() if self.images or k not in SCREENS}
        names, native = choose_harnesses(session, self.harnesses, self.model.harness, usable)
        native_tools = {name for kind in native for name in usable[kind]}
        detailed = native_tools.intersection(self.model.detailed_tools)
        async with attach(session, *names) as kit:
            transcript.tools = kit.specs("chat")
            functions = [tool for tool in kit.tools if tool.name not in native_tools]
            offer = Offer(session.id, functions, list(native))
            for kind in native.keys() & SCREENS if self.model.needs_screen_size else ():
                shown = await ShownScreen.of(session[native[kind]])
                offer = dataclasses.replace(offer, screen=(shown.width, shown.height))
            for _ in range(self.max_turns):
                if self.episode_tokens and transcript.tokens >= self.episode_tokens:
                    return transcript.answer("", "episode_tokens")
                turn = await self.model.ask(history, offer, transcript)
                if turn.items:
                    transcript.messages.append(turn.message())
                if not turn.calls:
                    return transcript.answer(turn.text, turn.stop_reason)
                unrun = [Result(call, "the episode ended.", is_error=True) for call in turn.calls]
                exchange = Exchange(turn, unrun)
                try:
                    allowed = await self._run_calls(exchange.results, kit, detailed)
                finally:  # every call gets a result, even if the episode ends among them
                    transcript.messages += exchange.result_messages()
                if not allowed:
                    return transcript.answer("", "safety_check")
                history.exchanges.append(exchange)
                history.prune_images(self.keep_images)
                if self.context_tokens:
                    history.trim(self.context_tokens)
        return transcript.answer("", "max_turns")

    async def _run_calls(self, results: list[Result], kit: Kit, detailed: set[str]) -> bool:
        """In order, since calls share one world. False if a safety check stops the episode."""
        failed: set[str] = set()
        for index, call in enumerate(result.call for result in list(results)):
            if call.safety_checks and not self.acknowledge_safety:
                return False
            if call.complaint:
                results[index] = Result(call, call.complaint, True)
            elif call.cut_off or (call.skip_notice and call.name in failed):
                results[index] = Result(call, _CUT_OFF if call.cut_off else call.skip_notice, True)
            else:
                results[index] = await self._run(call, kit, call.name in detailed)
            if results[index].is_error:
                failed.add(call.name)
        return True

    async def _run(self, call: Call, kit: Kit, detailed: bool) -> Result:
        given = await kit.call(call.name, call.arguments)
        details = object_or_empty(given.text) if detailed else {}  # the kit's complaints are text
        text = json_text.encodable(details.pop("text", given.text))
        images, notes = await self._shown(given.images)
        text = "\n".join(filter(None, (self._limited(text), *notes)))
        return Result(call, text, given.is_error, images, self._limited(details))

    async def _shown(self, given: Sequence[Image]) -> tuple[list[Image], list[str]]:
        """The images that the model gets, and a note for each thing that was changed."""
        if given and not self.images:
            return [], ["[Images are not shown to you.]"]
        images, notes = [], []
        for image in given[:_MOST_IMAGES]:
            if not (shown := await asyncio.to_thread(pictures.sendable, image)):
                notes.append("[An image is damaged, and is not shown.]")
                continue
            images.append(shown)
            if shown.data != image.data and shown.width < image.width:
                notes.append(f"[An image is scaled down to {shown.width} x {shown.height}.]")
        if len(given) > _MOST_IMAGES:
            notes.append(f"[Only {_MOST_IMAGES} of {len(given)} images are shown.]")
        return images, notes

    def _limited(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {
                key: self._limited(item) if key in ("output", "stdout", "stderr") else item
                for key, item in value.items()
            }
        if isinstance(value, list):
            return [self._limited(item) for item in value]
        return clipped(value, self.tool_output_chars) if isinstance(value, str) else value
