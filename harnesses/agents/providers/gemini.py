"""The Gemini API, with its computer use tool."""

import json
import mimetypes
import os
import re
from typing import Any

import httpx2
from google import genai
from google.genai import errors as genai_errors
from google.genai import types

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
    text_of,
)
from capd.harnesses.agents.model import Model, Offer, Settings, tokens
from capd.harnesses.agents.server import Response, Server
from capd.harnesses.native.gemini_computer import FUNCTIONS

_TEXT_RESULTS = re.compile(r"gemini-[12]\.(?!.*computer-use)")  # and no computer use either
_BROWSER_ONLY = re.compile(r"gemini-(2\.5-computer-use|3-|3\.1-)")
_NO_COMPUTER = re.compile(r"gemma|-lite|-image")
_RENAMED = "tool_"  # before a function whose name the computer has taken
_UNSIGNED = "skip_thought_signature_validator"  # the API's word for a call that no model made
_STOP_REASONS: dict[Any, str] = {
    **dict.fromkeys((None, "STOP", "FINISH_REASON_UNSPECIFIED"), "done"),
    **dict.fromkeys(("MAX_TOKENS", "CONTINUATION"), "max_tokens"),
    **dict.fromkeys(
        (
            *("MALFORMED_FUNCTION_CALL", "MALFORMED_RESPONSE"),
            *("UNEXPECTED_TOOL_CALL", "TOO_MANY_TOOL_CALLS"),
        ),
        "bad_reply",
    ),
}
_NOT_THE_MODELS = ("OTHER", "MISSING_THOUGHT_SIGNATURE", "PUP_LIMITED_DISABLED")


class GeminiModel(Model):
    harness = "gemini"
    detailed_tools = ("computer",)

    def __init__(self, name: str, server: Server, settings: Settings) -> None:
        super().__init__(name, server, settings)
        # Left to itself, the SDK picks among three HTTP libraries, each with its own errors.
        self._http = httpx2.AsyncClient()
        options = types.HttpOptions(
            base_url=server.url,
            # The SDK's default, v1, lacks the -latest aliases. If it is set, it reads this itself.
            api_version=None if os.environ.get("GOOGLE_GENAI_API_VERSION") else "v1beta",
            timeout=max(round(settings.request_timeout * 1000), 1),
            httpx_async_client=self._http,
        )
        self._client = genai.Client(vertexai=False, api_key=server.key, http_options=options)

    def native_tools(self) -> dict[str, tuple[str, ...]]:
        if _TEXT_RESULTS.search(self._name) or _NO_COMPUTER.search(self._name):
            return {}
        kinds = ("browser",) if _BROWSER_ONLY.search(self._name) else ("desktop", "browser")
        return dict.fromkeys(kinds, ("computer",))

    async def _post(self, history: History, offer: Offer) -> Response:
        system, opening = split_system(history.opening)
        contents = _prompt_contents(opening)
        for exchange in history.exchanges:
            contents.append({"role": "model", "parts": list(exchange.turn.items)})
            contents.append({"role": "user", "parts": self._answers(exchange.results)})
        settings = self._settings
        thinking = settings.effort and {
            "thinkingLevel": settings.effort.upper(),
            "includeThoughts": True,
        }
        # In extra_body, a signature goes back as the very text that came.
        body = self._body(
            contents=contents, generationConfig=thinking and {"thinkingConfig": thinking}
        )
        config = types.GenerateContentConfig(
            system_instruction=system or None,
            tools=[*_tools(offer)] or None,
            temperature=settings.temperature,
            max_output_tokens=settings.max_tokens,
            automatic_function_calling=types.AutomaticFunctionCallingConfig(disable=True),
            should_return_http_response=True,
            http_options=types.HttpOptions(extra_body=body),
        )
        try:
            generate = self._client.aio.models.generate_content
            response = await generate(model=self._name, contents="-", config=config)
        except genai_errors.APIError as error:
            headers = getattr(error.response, "headers", {})
            return Response(error.code, json.dumps(error.details), headers)
        except httpx2.RequestError as error:
            raise self._server.silent(error) from None
        raw = response.sdk_http_response
        return Response(200, (raw.body if raw else None) or "")

    def _answers(self, results: list[Result]) -> list[Message]:
        answers, beside = [], []
        for result in results:
            call = result.call.item
            response = {"error" if result.is_error else "output": result.text, **result.details}
            if result.call.safety_checks:
                response["safety_acknowledgement"] = "true"
            answer: Message = {key: call[key] for key in ("id", "name") if key in call}
            images = [_part(pictures.message_part(image)) for image in result.images]
            if _TEXT_RESULTS.search(self._name):
                beside += images
            elif images:
                answer["parts"] = images
            answers.append({"functionResponse": {**answer, "response": response}})
        return answers + beside

    def _read(self, reply: Any, offer: Offer, ids: CallIds) -> Turn:
        usage = reply.get("usageMetadata")
        spent = tokens(usage, "promptTokenCount", "toolUsePromptTokenCount")
        if not reply.get("candidates") and reply["promptFeedback"]["blockReason"]:
            return Turn(stop_reason="refused", input_tokens=spent)
        candidate = reply["candidates"][0]
        if (finish := candidate.get("finishReason")) in _NOT_THE_MODELS:
            raise ValueError("the server stopped the model")
        reason = _STOP_REASONS.get(finish, "refused")
        parts = (candidate.get("content") or {}).get("parts") or []
        calls = [
            _call(part["functionCall"], offer, ids)
            for part in parts
            if "functionCall" in part and reason != "refused"
        ]
        return Turn(
            "".join(part.get("text", "") for part in parts if not part.get("thought")),
            "\n\n".join(part.get("text", "") for part in parts if part.get("thought")),
            calls,
            parts,
            reason,
            spent,
            tokens(usage, "candidatesTokenCount", "thoughtsTokenCount"),
        )

    async def aclose(self) -> None:
        await self._http.aclose()
        self._client.close()


def _tools(offer: Offer) -> list[types.Tool]:
    tools = [
        types.Tool(computer_use=types.ComputerUse(environment=types.Environment(environment)))
        for environment in (f"ENVIRONMENT_{kind.upper()}" for kind in offer.native)
    ]
    specs = dialects.specs(offer.functions, "gemini")
    for spec in specs:
        if offer.native and spec["name"] in FUNCTIONS:
            spec["name"] = _RENAMED + spec["name"]
    declarations = [types.FunctionDeclaration(**spec) for spec in specs]
    return [*tools, types.Tool(function_declarations=declarations)] if specs else tools


def _call(call: Message, offer: Offer, ids: CallIds) -> Call:
    """Also mends `call`, so that it can be sent back. The computer is one tool with an `action`."""
    id, name, given = ids.take(call.get("id")), str(call.get("name") or ""), call.get("args")
    call["name"] = dialects.portable_name(name)
    if given is not None:
        call["args"] = object_or_empty(json.dumps(given))
    given, checks = {} if given is None else given, []
    if isinstance(given, dict) and isinstance(decision := given.get("safety_decision"), dict):
        checks.append(str(decision.get("explanation") or decision.get("decision")))
        given = {key: value for key, value in given.items() if key != "safety_decision"}
    if offer.native and name in FUNCTIONS:
        name, given = "computer", {**given, "action": name} if isinstance(given, dict) else given
    elif offer.native and name.removeprefix(_RENAMED) in FUNCTIONS:
        name = name.removeprefix(_RENAMED)
    return Call(id, name, json.dumps(given), call, checks)


def _prompt_contents(messages: list[Message]) -> list[Message]:
    contents: list[Message] = []
    names: dict[str, str] = {}
    for message in messages:
        parts = [_part(part) for part in parts_of(message)]
        if message["role"] == "tool":
            name, response = names.get(message["tool_call_id"]), {"output": text_of(message)}
            parts = [{"functionResponse": {"name": name, "response": response}}]
        for call in message.get("tool_calls") or ():
            name = names[call["id"]] = call["function"]["name"]
            made = {"name": name, "args": object_or_empty(call["function"]["arguments"])}
            parts.append({"functionCall": made, "thoughtSignature": _UNSIGNED})
        role = "model" if message["role"] == "assistant" else "user"
        if contents and contents[-1]["role"] == role:
            contents[-1]["parts"] += parts
        else:
            contents.append({"role": role, "parts": parts})
    return contents


def _part(part: Message) -> Message:
    if part["type"] == "text":
        return {"text": part["text"]}
    if held := pictures.inline(url := pictures.url_of(part)):
        return {"inlineData": {"mimeType": held[0], "data": held[1]}}
    return {"fileData": {"fileUri": url, "mimeType": mimetypes.guess_type(url)[0] or "image/png"}}
