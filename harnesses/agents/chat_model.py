"""One turn of Chat Completions, on the openai SDK."""

import contextlib
import email.utils
import json
import re
import time
from collections.abc import Mapping, Sequence
from typing import Any, cast

import openai

from capd.core import errors, json_text
from capd.core.answer import Message
from capd.harnesses.agents.loop import Outage, Turn
from capd.harnesses.kit import Kit

# Refusals that the model brought on itself. Servers share no code for them, only wording.
_OWN_DOING = {
    "context_full": re.compile(
        r"context_length_exceeded|exceed_context_size|maximum (context|model) length|"
        r"context (length|window|size)\b.{0,60}\b(exceed|only)|"
        r"(exceed|longer than|overflow).{0,60}\bcontext[ _](length|window|size|limit)|"
        r"(prompt|input) is too long|string_above_max_length|input token count.{0,40}exceeds",
        re.IGNORECASE,
    ),
    "refused": re.compile(r"content_filter|content_policy_violation|invalid_prompt"),
    "bad_reply": re.compile(r"tool_use_failed|(failed to parse|error parsing) tool call", re.I),
}
_STOP_REASONS = {"length": "max_tokens", "content_filter": "refused"}
_REASONING = ("reasoning_content", "reasoning", "reasoning_details")
_SURROGATE = re.compile("[\ud800-\udfff]")


class ChatModel:
    def __init__(self, client: openai.AsyncOpenAI, model: str, body: Mapping[str, Any]) -> None:
        self._client = client
        self._create = client.chat.completions.with_raw_response.create
        self._model = model
        self._body = body
        self._server = f"The model's server at {client.base_url.netloc.decode()}"

    async def reply(self, messages: Sequence[Message], kit: Kit) -> Turn:
        # In extra_body, the conversation skips the SDK's slow walk over its types.
        body = {**self._body, "messages": [_sendable(message) for message in messages]}
        if tools := kit.specs("chat"):
            body["tools"] = tools
        try:
            response = await self._create(model=self._model, messages=[], extra_body=body)
        except openai.APIStatusError as error:
            return self._refused(error)
        except openai.APIConnectionError as error:
            cause = str(error.__cause__ or "") or error.message
            raise Outage(f"{self._server} did not answer: {self._quote(cause)}.") from None
        # The SDK does not check a reply, and servers stray from its types.
        try:
            return _turn(json.loads(response.text), len(messages))
        except (ValueError, LookupError, TypeError, AttributeError):
            raise Outage(
                f"{self._server} sent no chat completion, but: {self._quote(response.text)}."
            ) from None

    def _refused(self, error: openai.APIStatusError) -> Turn:
        status, text = error.status_code, error.response.text
        if status == 413:
            return Turn(None, "context_full")
        if status in (400, 422, 500):
            for reason, wording in _OWN_DOING.items():
                if wording.search(text):
                    return Turn(None, reason)
        said = f"{self._server} answered {status}: {self._quote(text)}."
        if status in (401, 403):
            raise errors.Unauthenticated(f"{said} Check OPENAI_API_KEY.")
        if status == 404:
            raise errors.Unavailable(f"{said} Check the model's name, and the /v1 in base_url.")
        if (status < 500 and status not in (408, 409, 429)) or error.code == "insufficient_quota":
            raise errors.Unavailable(said)
        outage = Outage(said)
        outage.retry_after = _seconds_until(error.response.headers.get("retry-after", ""))
        raise outage

    def _quote(self, text: str) -> str:
        """Some servers repeat the key in their complaint."""
        if len(self._client.api_key) >= 8:
            text = text.replace(self._client.api_key, "<secret>")
        return " ".join(text.split())[:500].rstrip(".")


def _seconds_until(retry_after: str) -> float | None:
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", retry_after):
        return float(retry_after)
    with contextlib.suppress(ValueError):
        return max(email.utils.parsedate_to_datetime(retry_after).timestamp() - time.time(), 0)
    return None


def _turn(completion: Any, position: int) -> Turn:
    choice = completion["choices"][0]
    said = choice["message"]
    if choice.get("finish_reason") == "error":
        raise ValueError("a gateway reports its upstream's failure")
    content = said.get("content") or said.get("refusal") or ""
    if not isinstance(content, str):
        content = "".join(part["text"] for part in content if part.get("type") == "text")
    message: Message = {"role": "assistant", "content": content}
    message |= {name: said[name] for name in _REASONING if said.get(name)}
    if calls := said.get("tool_calls"):
        message["content"] = content or None
        message["tool_calls"] = _tool_calls(calls, position)
    reason = "refused" if said.get("refusal") else _STOP_REASONS.get(choice.get("finish_reason"))
    usage = completion.get("usage") or {}
    return Turn(
        cast(Message, _encodable(message)),
        reason or "done",
        max(int(usage.get("prompt_tokens") or 0), 0),
        max(int(usage.get("completion_tokens") or 0), 0),
    )


def _tool_calls(calls: list[Message], position: int) -> list[Message]:
    """Each with an id of its own and its arguments as text. Other fields go back as they came."""
    by_id: dict[str, Message] = {}
    for index, call in enumerate(calls):
        function = call.get("function") or {}
        arguments = function.get("arguments")
        if not isinstance(arguments, str):
            arguments = "{}" if arguments is None else json.dumps(arguments)
        id = str(call.get("id") or "")
        if not id or id in by_id:
            id = f"call_{position}_{index}"
        function = {"name": str(function.get("name") or ""), "arguments": arguments}
        by_id[id] = {**call, "id": id, "type": "function", "function": function}
    return list(by_id.values())


def _encodable(value: Any) -> Any:
    """A model can write half of a surrogate pair, which no request can carry back."""
    if isinstance(value, dict):
        return {key: _encodable(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_encodable(item) for item in value]
    return _SURROGATE.sub("\ufffd", value) if isinstance(value, str) else value


def _sendable(message: Message) -> Message:
    """Servers refuse a history with a malformed call, which would turn a mistake into an error."""
    if not message.get("tool_calls"):
        return message
    calls = []
    for call in message["tool_calls"]:
        name, arguments = call["function"]["name"], call["function"]["arguments"]
        try:
            json_text.loads_object(arguments, "Arguments")
        except errors.InvalidArgument:
            arguments = ""
        function = {
            "name": re.sub(r"[^a-zA-Z0-9_-]", "_", name)[:64] or "_",
            "arguments": arguments if arguments.strip() else "{}",
        }
        calls.append({**call, "function": function})
    return {**message, "tool_calls": calls}
