"""Anthropic's Messages API, with its bash, editor, computer and browser tools."""

import json
import re
from typing import Any

import anthropic

from capd.core import errors
from capd.core.answer import Message
from capd.harnesses import dialects
from capd.harnesses.agents import pictures
from capd.harnesses.agents.conversation import (
    Call,
    CallIds,
    History,
    Result,
    Turn,
    object_or_empty,
    parts_of,
    split_system,
)
from capd.harnesses.agents.model import Model, Offer, Settings, tokens
from capd.harnesses.agents.server import Response, Server

_MAX_TOKENS = 16_384
_EDITOR = "str_replace_based_edit_tool"
_CACHED = {"cache_control": {"type": "ephemeral"}}
# Models before the toolsets, and the computer tool that each was trained on.
_OLDER_COMPUTERS = (
    (r"claude-(opus-4-[5-9]|sonnet-4-[6-9])", "computer_20251124", "computer-use-2025-11-24"),
    (r"claude-[a-z]+-4", "computer_20250124", "computer-use-2025-01-24"),
)
_SKIP_NOTICES = {  # the API's own wording
    "browser": "Not executed: an earlier action in this turn failed.",
    "computer": "Not executed: an earlier computer action in this turn failed.",
}
_TAB_MEMBERS = ("new_tab", "list_tabs", "switch_tab", "close_tab")
_STOP_REASONS = {
    "max_tokens": "max_tokens",
    "refusal": "refused",
    "model_context_window_exceeded": "context_full",
    "schema_enforcement_failed": "bad_reply",
}


class MessagesModel(Model):
    harness = "anthropic"
    detailed_tools = ("browser",)

    def __init__(self, name: str, server: Server, settings: Settings) -> None:
        super().__init__(name, server, settings)
        if settings.temperature is not None:
            raise errors.InvalidArgument(
                "Anthropic's current API has no temperature. For an older model that takes one, "
                """use --agent-arg extra_body='{"temperature": 0.5}'."""
            )
        self._older = next((row[1:] for row in _OLDER_COMPUTERS if re.search(row[0], name)), None)
        seconds = settings.request_timeout
        self._client = anthropic.AsyncAnthropic(
            base_url=server.url, api_key=server.key, max_retries=0
        )
        self._timeout = anthropic.Timeout(seconds, connect=min(seconds, 10))

    @property
    def needs_screen_size(self) -> bool:
        return self._older is not None

    def native_tools(self) -> dict[str, tuple[str, ...]]:
        if "claude-3" in self._name:
            return {}
        tools = {"shell": ("bash", _EDITOR), "desktop": ("computer",)}
        return tools if self._older else {**tools, "browser": ("browser",)}

    async def _post(self, history: History, offer: Offer) -> Response:
        system, opening = split_system(history.opening)
        messages = [_prompt_message(message) for message in opening]
        for exchange in history.exchanges:
            messages.append({"role": "assistant", "content": list(exchange.turn.items)})
            messages.append({"role": "user", "content": list(map(_result, exchange.results))})
        # One mark writes the cache, and the one before finds it however long the last turn was.
        for message in [m for m in messages if m["role"] == "user"][-2:]:
            message["content"][-1] |= _CACHED
        tools = [*self._native_specs(offer), *dialects.specs(offer.functions, "anthropic")]
        if tools:  # shared by every episode
            tools[-1] |= _CACHED
        effort = self._settings.effort
        body = self._body(
            messages=messages,
            system=system and [{"type": "text", "text": system, **_CACHED}],
            tools=tools,
            output_config=effort and {"effort": effort},
        )
        betas = [self._older[1]] if self._older and "desktop" in offer.native else []
        if history.edited and not self._older and _let_thinking_go(body, history):
            betas.append("thinking-binding-controls-2026-08-01")
        try:
            # In extra_body, the conversation skips the SDK's slow walk over its types.
            response = await self._client.messages.with_raw_response.create(
                model=self._name,
                max_tokens=self._settings.max_tokens or _MAX_TOKENS,
                messages=[],
                extra_body=body,
                extra_headers={"anthropic-beta": ",".join(betas)} if betas else None,
                timeout=self._timeout,
            )
        except anthropic.APIStatusError as error:
            return Response(error.status_code, error.response.text, error.response.headers)
        except anthropic.APIConnectionError as error:
            raise self._server.silent(error) from None
        return Response(200, (await response.http_response.aread()).decode(errors="replace"))

    def _native_specs(self, offer: Offer) -> list[Message]:
        specs: list[Message] = []
        for kind in offer.native:
            if kind == "shell":
                specs.append({"type": "bash_20250124", "name": "bash"})
                specs.append({"type": "text_editor_20250728", "name": _EDITOR})
            elif kind == "browser":
                specs.append({"type": "browser_toolset_20260801"})
            elif self._older:
                version, (width, height) = self._older[0], offer.screen
                size = {"display_width_px": width, "display_height_px": height}
                zoom = {"enable_zoom": True} if version == "computer_20251124" else {}
                specs.append({"type": version, "name": "computer", **size, **zoom})
            else:
                specs.append({"type": "computer_toolset_20260801"})
        return specs

    def _read(self, reply: Any, offer: Offer, ids: CallIds) -> Turn:
        reason = _STOP_REASONS.get(reply.get("stop_reason"), "done")
        blocks = [
            {name: value for name, value in block.items() if value is not None}
            for block in reply["content"]
            if block["type"] != "text" or block["text"].strip()  # a blank one cannot be sent back
        ]
        calls = [
            _call(block, ids, cut_off=reason == "max_tokens" and block is blocks[-1])
            for block in blocks
            if block["type"] == "tool_use" and reason in ("done", "max_tokens")
        ]
        cached = ("cache_read_input_tokens", "cache_creation_input_tokens")
        return Turn(
            "".join(block["text"] for block in blocks if block["type"] == "text"),
            "\n\n".join(block["thinking"] for block in blocks if block.get("thinking")),
            calls,
            blocks,
            reason,
            tokens(reply.get("usage"), "input_tokens", *cached),
            tokens(reply.get("usage"), "output_tokens"),
        )

    async def aclose(self) -> None:
        await self._client.close()


def _let_thinking_go(body: Message, history: History) -> bool:
    """Thinking is signed together with all that came before it. After an edit there, the API
    refuses the request unless it may drop those blocks."""
    kinds = {block["type"] for exchange in history.exchanges for block in exchange.turn.items}
    thinking = body.get("thinking") or {"type": "adaptive"}
    if not kinds & {"thinking", "redacted_thinking"}:
        return False
    if thinking.get("type") not in ("adaptive", "enabled"):
        return False
    body["thinking"] = {**thinking, "block_binding": {"prefix_mismatch_behavior": "drop_block"}}
    return True


def _call(block: Message, ids: CallIds, cut_off: bool) -> Call:
    """Also mends `block`, so that it can be sent back. A toolset is one tool with an `action`."""
    name, given = str(block.get("name", "")), block.get("input", {})
    block["id"] = ids.take(block.get("id"))
    block["name"] = dialects.portable_name(name)
    block["input"] = object_or_empty(json.dumps(given))
    skip_notice = ""
    if toolset := block.get("toolset_name"):
        given = {**given, "action": name} if isinstance(given, dict) else given
        name, skip_notice = str(toolset), _SKIP_NOTICES.get(toolset, "")
    return Call(block["id"], name, json.dumps(given), block, (), cut_off, skip_notice)


def _result(result: Result) -> Message:
    item = result.call.item
    block: Message = {"type": "tool_result", "tool_use_id": result.call.id}
    if toolset := item.get("toolset_name"):
        block["toolset_name"] = toolset
    if result.is_error:  # it may hold only text, and not none
        text = result.text if result.text.strip() else "It failed."
        return {**block, "is_error": True, "content": [{"type": "text", "text": text}]}
    content = [_block(pictures.message_part(image)) for image in result.images]
    if result.text.strip() or not content:
        content.insert(0, {"type": "text", "text": result.labelled})
    if toolset == "browser" and "tabs" in result.details:
        state = {"type": "browser_state", "tabs": result.details["tabs"]}
        content = [state] if item["name"] in _TAB_MEMBERS else [*content, state]
    return {**block, "content": content}


def _prompt_message(message: Message) -> Message:
    blocks = [_block(part) for part in parts_of(message)]
    if message["role"] == "tool":
        blocks = [
            {"type": "tool_result", "tool_use_id": message["tool_call_id"], "content": blocks}
        ]
    for call in message.get("tool_calls") or ():
        name, given = call["function"]["name"], object_or_empty(call["function"]["arguments"])
        blocks.append({"type": "tool_use", "id": call["id"], "name": name, "input": given})
    return {"role": "assistant" if message["role"] == "assistant" else "user", "content": blocks}


def _block(part: Message) -> Message:
    if part["type"] == "text":
        return {"type": "text", "text": part["text"]}
    source = {"type": "url", "url": (url := pictures.url_of(part))}
    if held := pictures.inline(url):
        source = {"type": "base64", "media_type": held[0], "data": held[1]}
    return {"type": "image", "source": source}
