import base64
import json
import re

from google.genai import types

from tests.agents.servers import rules
from tests.agents.servers.base import KEY, ScriptedServer

# As the SDK describes response_json_schema.
KEYWORDS = {
    *("$id", "$defs", "$ref", "$anchor", "type", "format", "title", "description", "enum"),
    *("items", "prefixItems", "minItems", "maxItems", "minimum", "maximum", "anyOf", "oneOf"),
    *("properties", "additionalProperties", "required", "propertyOrdering"),
}
_PREDEFINED = {
    *("click", "type", "scroll", "wait", "navigate", "go_back", "take_screenshot", "hotkey"),
    *("open_web_browser", "click_at", "type_text_at", "key_combination", "drag_and_drop"),
}
_FIELDS = {
    "contents": types.Content,
    "tools": types.Tool,
    "systemInstruction": types.Content,
    "generationConfig": types.GenerationConfig,
}


class GeminiServer(ScriptedServer):
    model = "gemini-3.5-flash"

    def check(self, request, path, headers):
        model = re.fullmatch(r"/v1beta/models/(.+):generateContent", path)[1]
        assert headers["x-goog-api-key"] == KEY
        typed = {
            name: [_FIELDS[name].model_validate_json(json.dumps(item)) for item in listed]
            for name, value in request.items()
            for listed in [value if isinstance(value, list) else [value]]
        }
        tools = typed.get("tools", ())
        computer = next((tool.computer_use for tool in tools if tool.computer_use), None)
        declared = [function for tool in tools for function in tool.function_declarations or ()]
        rules.check_unique([function.name for function in declared])
        for function in declared:
            assert not (computer and function.name in _PREDEFINED), "the name is predefined"
            check_declaration(function.name, function.parameters_json_schema)
        in_browser = bool(computer) and computer.environment == "ENVIRONMENT_BROWSER"
        contents, calls = request["contents"], []
        assert contents[-1]["role"] == "user"
        for content in contents:
            parts = content["parts"]
            assert parts, "a turn is empty"
            answers = [part["functionResponse"] for part in parts if "functionResponse" in part]
            for call, answer in zip(calls, answers, strict=True):
                _check_answer(answer, call, in_browser)
                assert "parts" not in answer or not re.match(r"gemini-2.5-(pro|flash)", model)
            for part in [*parts, *(part for answer in answers for part in answer.get("parts", ()))]:
                if blob := part.get("inlineData"):
                    rules.check_image(blob["mimeType"], blob["data"])
            calling = [part for part in parts if "functionCall" in part]
            calls = [part["functionCall"] for part in calling]
            assert not calling or calling[0].get("thoughtSignature"), "a signature is missing"
            for part in calling:
                if id := part["functionCall"].get("id"):
                    assert part.get("thoughtSignature") == self.issued[id], "a signature is wrong"

    def render(self, reply, request):
        parts = [{"text": reply.thinking, "thought": True}]
        parts += [{"text": reply.text}] if reply.text else []
        for at, use in enumerate(reply.calls):
            id = self.new_id("call")
            part = {"functionCall": {"id": id, "name": use.name, "args": use.arguments}}
            if at == 0:  # with bytes that the two alphabets of base64 spell differently
                part["thoughtSignature"] = base64.b64encode(b"\xfb\xff\xfe" + id.encode()).decode()
            self.issued[id] = part.get("thoughtSignature")
            parts.append(part)
        stop = {"length": "MAX_TOKENS", "refusal": "SAFETY"}.get(reply.stop, "STOP")
        usage = {"promptTokenCount": 10, "candidatesTokenCount": 1, "thoughtsTokenCount": 1}
        candidate = {"content": {"role": "model", "parts": parts}, "finishReason": stop}
        return {"candidates": [candidate], "usageMetadata": usage}

    @staticmethod
    def results(request):
        return [
            (answer["id"], json.dumps(answer["response"]), "error" in answer["response"])
            for content in request["contents"]
            for part in content["parts"]
            if (answer := part.get("functionResponse"))
        ]


def check_declaration(name, schema):
    rules.check_function(name, schema)
    assert re.match(r"[a-zA-Z_]", name)
    for part in rules.subschemas(schema):
        assert part.keys() <= KEYWORDS, f"unknown keywords: {part.keys() - KEYWORDS}"


def _check_answer(answer, call, in_browser):
    assert (answer.get("id"), answer["name"]) == (call.get("id"), call["name"])
    if "safety_decision" in call["args"]:
        assert answer["response"].get("safety_acknowledgement") == "true", "not acknowledged"
    if in_browser and call["name"] in _PREDEFINED:
        assert answer["response"].get("url"), "the page's URL is missing"
