"""OpenAI's Responses API, with its computer, shell and apply_patch tools."""

import json
import re
from typing import Any

from capd.core.answer import Message
from capd.harnesses import dialects
from capd.harnesses.agents import pictures
from capd.harnesses.agents.conversation import (
    Call,
    CallIds,
    Exchange,
    History,
    Result,
    Turn,
    arguments_text,
    object_or_empty,
    parts_of,
    split_system,
    text_of,
)
from capd.harnesses.agents.model import Offer, tokens
from capd.harnesses.agents.providers.openai_client import OpenAIModel
from capd.harnesses.agents.server import Response

_CALLS = ("function_call", "shell_call", "apply_patch_call", "computer_call")
_DOES_NOT_REASON = re.compile(r"gpt-[34]|chatgpt|-chat")
_NO_SHELL = re.compile(r"^(ft:)?(gpt-[34]|gpt-5($|-)|o[0-9]|chatgpt)|gpt-oss|-chat|-pro")
_NO_COMPUTER = re.compile(r"^gpt-5\.[1-3]($|-)|-nano")
_SCREEN_TOOLS = {"desktop": ("computer",), "browser": ("computer",)}


class ResponsesModel(OpenAIModel):
    harness = "openai"
    detailed_tools = ("shell",)

    @property
    def needs_screen_size(self) -> bool:
        return self._name.startswith("computer-use-preview")

    def native_tools(self) -> dict[str, tuple[str, ...]]:
        if self.needs_screen_size:
            return dict(_SCREEN_TOOLS)
        if _NO_SHELL.search(self._name):
            return {}
        screens = {} if _NO_COMPUTER.search(self._name) else _SCREEN_TOOLS
        return {"shell": ("shell", "apply_patch"), **screens}

    async def _post(self, history: History, offer: Offer) -> Response:
        system, opening = split_system(history.opening)
        items = [item for message in opening for item in _prompt_items(message)]
        for exchange in history.exchanges:
            items += [*exchange.turn.items, *_outputs(exchange)]
        settings = self._settings
        body = self._body(
            input=items,
            instructions=system,
            tools=[*self._native_specs(offer), *dialects.specs(offer.functions, "openai")],
            # Nothing is stored, so the model's reasoning travels with each request.
            store=False,
            include=None
            if _DOES_NOT_REASON.search(self._name)
            else ["reasoning.encrypted_content"],
            prompt_cache_key=offer.episode,
            truncation="auto" if self.needs_screen_size else None,
            temperature=settings.temperature,
            max_output_tokens=settings.max_tokens,
            reasoning=settings.effort and {"effort": settings.effort},
        )
        create = self._client.responses.with_raw_response.create
        return await self._response(create(model=self._name, extra_body=body))

    def _native_specs(self, offer: Offer) -> list[Message]:
        specs: list[Message] = []
        for kind in offer.native:
            if kind == "shell":
                specs.append({"type": "shell", "environment": {"type": "local"}})
                specs.append({"type": "apply_patch"})
            elif self.needs_screen_size:
                size = dict(zip(("display_width", "display_height"), offer.screen, strict=True))
                place = "browser" if kind == "browser" else "linux"
                specs.append({"type": "computer_use_preview", "environment": place, **size})
            else:
                specs.append({"type": "computer"})
        return specs

    def _read(self, reply: Any, offer: Offer, ids: CallIds) -> Turn:
        if reply.get("error"):
            failure = Response(500, json.dumps(reply["error"]))
            return Turn(stop_reason=self._server.stop_reason(failure))
        if reply.get("status") not in (None, "completed", "incomplete"):
            raise ValueError("the response did not finish")
        items, calls, thoughts, said = [], [], [], []
        for given in reply["output"]:
            item = {k: v for k, v in given.items() if v is not None and k != "created_by"}
            if item["type"] in _CALLS:
                calls.append(_call(item, ids))
            elif item["type"] == "reasoning":
                thoughts += [p["text"] for p in item.get("content") or item.get("summary", ())]
            elif item["type"] == "message":
                said.append(item)
            items.append(item)
        answers = [item for item in said if item.get("phase") == "final_answer"]
        parts = [part for item in answers or said for part in item["content"]]
        reason = "refused" if any(part["type"] == "refusal" for part in parts) else "done"
        if reply.get("status") == "incomplete":
            filtered = (reply.get("incomplete_details") or {}).get("reason") == "content_filter"
            reason = "refused" if filtered else "max_tokens"
        return Turn(
            "\n".join(part.get("text") or part.get("refusal") or "" for part in parts),
            "\n\n".join(thoughts),
            [] if reason == "refused" else calls,
            items,
            reason,
            tokens(reply.get("usage"), "input_tokens"),
            tokens(reply.get("usage"), "output_tokens"),
        )


def _call(item: Message, ids: CallIds) -> Call:
    """Also mends `item`, so that it can be sent back."""
    item["call_id"] = ids.take(item.get("call_id"))
    name = item["type"].removesuffix("_call")
    if name == "function":
        name, arguments = str(item.get("name", "")), arguments_text(item.get("arguments"))
        item["name"] = dialects.portable_name(name)
        item["arguments"] = arguments if object_or_empty(arguments) else "{}"
    elif name == "computer":
        actions = item.get("actions") or ([item["action"]] if "action" in item else [])
        arguments = json.dumps({"actions": actions})
    else:
        arguments = arguments_text(item.get("action" if name == "shell" else "operation"))
    checks = [
        str(check.get("message") or check.get("code") or check["id"])
        for check in item.get("pending_safety_checks", ())
    ]
    cut_off = item.get("status") == "incomplete"
    return Call(item["call_id"], name, arguments, item, checks, cut_off)


def _outputs(exchange: Exchange) -> list[Message]:
    outputs = [
        {"type": f"{r.call.item['type']}_output", "call_id": r.call.id, **_output(r)}
        for r in exchange.results
    ]
    # The computer's output has room for a screenshot alone.
    notes = [
        f"From computer ({result.call.id}): {result.labelled}"
        for result in exchange.results
        if result.call.item["type"] == "computer_call" and result.text
    ]
    return [*outputs, {"role": "user", "content": "\n".join(notes)}] if notes else outputs


def _output(result: Result) -> Message:
    item = result.call.item
    match item["type"]:
        case "computer_call":
            url = pictures.data_url(result.images[-1] if result.images else pictures.blank())
            output: Message = {"output": {"type": "computer_screenshot", "image_url": url}}
            checks = item.get("pending_safety_checks")
            return {**output, "acknowledged_safety_checks": checks} if checks else output
        case "shell_call":
            outcome = {"type": "exit", "exit_code": 1}
            refusal = [{"stdout": "", "stderr": result.labelled, "outcome": outcome}]
            output = {"output": result.details.get("output", refusal)}
            most = object_or_empty(result.call.arguments).get("max_output_length")
            return {**output, "max_output_length": most} if most else output
        case "apply_patch_call":
            return {"status": "failed" if result.is_error else "completed", "output": result.text}
    if not result.images:
        return {"output": result.labelled}
    parts = [{"type": "text", "text": result.labelled}, *map(pictures.message_part, result.images)]
    return {"output": [_input_part(part) for part in parts]}


def _prompt_items(message: Message) -> list[Message]:
    if message["role"] == "tool":
        id = message["tool_call_id"]
        return [{"type": "function_call_output", "call_id": id, "output": text_of(message)}]
    if message["role"] != "assistant":
        return [{"role": "user", "content": [_input_part(part) for part in parts_of(message)]}]
    calls = [
        {"type": "function_call", "call_id": call["id"], **call["function"]}
        for call in message.get("tool_calls") or ()
    ]
    text = text_of(message)
    return [{"role": "assistant", "content": text}, *calls] if text else calls


def _input_part(part: Message) -> Message:
    if part["type"] == "text":
        return {"type": "input_text", "text": part["text"]}
    return {"type": "input_image", "image_url": pictures.url_of(part), "detail": "auto"}
