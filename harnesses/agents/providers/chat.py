"""Chat Completions, on any server that speaks it."""

from typing import Any

from capd.core import errors
from capd.core.answer import Message
from capd.harnesses import dialects
from capd.harnesses.agents.base import Transcript
from capd.harnesses.agents.conversation import (
    Call,
    CallIds,
    History,
    Sample,
    Turn,
    arguments_text,
    object_or_empty,
)
from capd.harnesses.agents.model import Offer, riding_out, tokens
from capd.harnesses.agents.providers.openai_client import OpenAIModel
from capd.harnesses.agents.server import Response
from capd.harnesses.agents.token_ids import checked_ids, checked_sample

_STOP_REASONS = {"length": "max_tokens", "content_filter": "refused"}
_REASONING = ("reasoning_content", "reasoning", "reasoning_details")
_TOKEN_IDS = {"return_token_ids": True, "logprobs": True}


class ChatModel(OpenAIModel):
    async def _post(self, history: History, offer: Offer) -> Response:
        messages = list(history.opening)
        for exchange in history.exchanges:
            messages += [*exchange.turn.items, *exchange.result_messages()]
        # The hosted API has renamed the limit, and other servers ignore the new name.
        limit = "max_completion_tokens" if self._server.hosted else "max_tokens"
        body = self._body(
            messages=messages,
            tools=dialects.specs(offer.functions, "chat"),
            temperature=self._settings.temperature,
            reasoning_effort=self._settings.effort,
            **{limit: self._settings.max_tokens},
            **(_TOKEN_IDS if self._settings.token_ids else {}),
        )
        return await self._send(body)

    async def check(self) -> None:
        async def probe() -> None:
            body = self._body(messages=[{"role": "user", "content": "Hi."}], **_TOKEN_IDS)
            turn = self._turn(await self._send(body | {"max_tokens": 1}), Offer(""), History([]))
            if not turn.sample:
                raise errors.Unavailable(f"The model's server refused a trial: {turn.stop_reason}.")

        if self._settings.token_ids:
            await riding_out(probe, min(self._settings.retries, 2), Transcript())

    async def _send(self, body: dict[str, Any]) -> Response:
        # In extra_body, the conversation skips the SDK's slow walk over its types.
        create = self._client.chat.completions.with_raw_response.create
        return await self._response(create(model=self._name, messages=[], extra_body=body))

    def _read(self, reply: Any, offer: Offer, ids: CallIds) -> Turn:
        choice = reply["choices"][0]
        said = choice["message"]
        if choice.get("finish_reason") == "error":
            raise ValueError("a gateway reports its upstream's failure")
        text = said.get("content") or said.get("refusal") or ""
        if not isinstance(text, str):
            text = "".join(part["text"] for part in text if part.get("type") == "text")
        thoughts = {name: said[name] for name in _REASONING if said.get(name)}
        calls = [_call(item, ids) for item in said.get("tool_calls") or ()]
        message = {"role": "assistant", "content": text, **thoughts}
        if calls:
            message |= {"content": text or None, "tool_calls": [call.item for call in calls]}
        reason = _STOP_REASONS.get(choice.get("finish_reason"), "done")
        return Turn(
            text,
            next((thought for thought in thoughts.values() if isinstance(thought, str)), ""),
            calls,
            [message],
            "refused" if said.get("refusal") else reason,
            tokens(reply.get("usage"), "prompt_tokens"),
            tokens(reply.get("usage"), "completion_tokens"),
            *(_sampled(reply) if self._settings.token_ids else ((), None)),
        )


def _sampled(reply: Any) -> tuple[list[int], Sample]:
    choice = reply["choices"][0]
    logprobs = [token["logprob"] for token in (choice.get("logprobs") or {}).get("content") or ()]
    sample = checked_sample(choice.get("token_ids"), logprobs)
    return checked_ids(reply.get("prompt_token_ids")), sample


def _call(item: Message, ids: CallIds) -> Call:
    """Other fields, such as a signature, go back as they came."""
    id, function = ids.take(item.get("id")), item.get("function") or {}
    name, arguments = str(function.get("name") or ""), arguments_text(function.get("arguments"))
    sendable = {
        "name": dialects.portable_name(name),
        "arguments": arguments if object_or_empty(arguments) else "{}",
    }
    return Call(id, name, arguments, {**item, "id": id, "type": "function", "function": sendable})
