import json

from openai.types.chat import completion_create_params
from openai.types.responses import response_create_params

from tests.agents.servers import rules
from tests.agents.servers.base import KEY, ScriptedServer, Use

_TOOLS_FOR = {
    "shell_call": {"shell"},
    "apply_patch_call": {"apply_patch"},
    "computer_call": {"computer", "computer_use_preview"},
}


def _text(arguments):
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


def _check_call(name, arguments):
    rules.check_name(name)
    assert isinstance(json.loads(arguments), dict), "a call's arguments are no object"


class ChatServer(ScriptedServer):
    model = "org/tiny:1b"
    prefix = "/v1"

    def check(self, request, path, headers):
        assert (path, headers["authorization"]) == ("/v1/chat/completions", f"Bearer {KEY}")
        # Servers of reasoning models add this one field, and want it back.
        plain = [{**message} for message in request["messages"]]
        thoughts = [message.pop("reasoning_content", None) for message in plain]
        params = completion_create_params.CompletionCreateParamsNonStreaming
        rules.conforms({**request, "messages": plain}, params)
        functions = [tool["function"] for tool in request.get("tools", ())]
        assert functions or "tools" not in request
        rules.check_unique([function["name"] for function in functions])
        for function in functions:
            rules.check_function(function["name"], function["parameters"])
        check_chat_history(plain)
        for message, thought in zip(plain, thoughts, strict=True):
            for call in message.get("tool_calls", ()):
                _check_call(**call["function"])
                assert self.issued.get(call["id"], thought) == thought, "reasoning was left out"
            for part in message["content"] if isinstance(message["content"], list) else ():
                if part["type"] == "image_url":
                    rules.check_data_url(part["image_url"]["url"])

    def render(self, reply, request):
        message = {"role": "assistant", "content": reply.text, "reasoning_content": reply.thinking}
        for use in reply.calls:
            self.issued[id := self.new_id("call")] = reply.thinking
            if isinstance(use, Use):
                function = {"name": use.name, "arguments": _text(use.arguments)}
                use = {"id": id, "type": "function", "function": function}
            message.setdefault("tool_calls", []).append(use)
        stop = {"length": "length", "refusal": "content_filter"}.get(reply.stop, "stop")
        usage = {"prompt_tokens": 10, "completion_tokens": 2}
        return {"choices": [{"message": message, "finish_reason": stop}], "usage": usage}

    @staticmethod
    def results(request):
        return [
            (message["tool_call_id"], json.dumps(text), text.startswith("Error"))
            for message in request["messages"]
            if message["role"] == "tool"
            for text in [message["content"]]
        ]


def check_chat_history(messages):
    """Each call is followed by its result, as text."""
    waiting = []
    for message in messages:
        if message["role"] == "tool":
            assert message["tool_call_id"] == waiting.pop(0)
            assert isinstance(message["content"], str)
        else:
            assert not waiting, "a call lacks its result"
            waiting = [call["id"] for call in message.get("tool_calls", ())]
            rules.check_unique(waiting)
    assert not waiting, "a call lacks its result"


class ResponsesServer(ScriptedServer):
    model = "gpt-5.5"
    prefix = "/v1"

    def check(self, request, path, headers):
        assert (path, headers["authorization"]) == ("/v1/responses", f"Bearer {KEY}")
        rules.conforms(request, response_create_params.ResponseCreateParamsNonStreaming)
        tools = request.get("tools", ())
        rules.check_unique([tool.get("name") or tool["type"] for tool in tools])
        for tool in tools:
            if tool["type"] == "function":
                rules.check_function(tool["name"], tool["parameters"])
            assert tool["type"] != "computer_use_preview" or request["truncation"] == "auto"
        items, waiting = request["input"], {}
        for at, item in enumerate(items):
            kind = item.get("type", "message")
            if kind.endswith("_call"):
                assert item["call_id"] not in waiting
                waiting[item["call_id"]] = item
                thought = self.issued.get(item["call_id"])
                assert not thought or thought in items[:at], "a call lacks its reasoning item"
                if kind == "function_call":
                    _check_call(item["name"], item["arguments"])
            elif kind.endswith("_output"):
                _check_output(item, waiting.pop(item["call_id"]))
            elif kind == "reasoning":
                assert request["store"] or item["encrypted_content"], "the item is not stored"
            elif item["role"] == "user":
                assert not waiting, "a call lacks its output"
            elif "id" in item:
                assert item["phase"] == self.issued[item["id"]], "a message lost its phase"
        assert not waiting, "a call lacks its output"

    def render(self, reply, request):
        summary = [{"type": "summary_text", "text": reply.thinking}]
        thought = {"type": "reasoning", "id": self.new_id("rs"), "summary": summary}
        thought["encrypted_content"] = self.new_id("sealed")
        items = [{**thought, "status": None}]
        if reply.text:
            self.issued[id := self.new_id("msg")] = "commentary" if reply.calls else "final_answer"
            content = [{"type": "output_text", "text": reply.text, "annotations": []}]
            said = {"type": "message", "role": "assistant", "content": content}
            items.append({**said, "id": id, "status": "completed", "phase": self.issued[id]})
        offered = {tool["type"] for tool in request.get("tools", ())}
        for use in reply.calls:
            self.issued[id := self.new_id("call")] = thought
            item = _item(use, offered)
            assert item["type"] == "function_call" or offered & _TOOLS_FOR[item["type"]]
            items.append({"id": self.new_id("item"), "call_id": id, "status": "completed", **item})
        reason = {"length": "max_output_tokens", "refusal": "content_filter"}.get(reply.stop)
        return {
            "status": "incomplete" if reason else "completed",
            "incomplete_details": reason and {"reason": reason},
            "error": None,
            "output": items,
            "usage": {"input_tokens": 10, "output_tokens": 2},
        }

    @staticmethod
    def results(request):
        return [
            (item["call_id"], text, bool(text.startswith('"Error') or '"exit_code": 1' in text))
            for item in request["input"]
            if item.get("type", "").endswith("_output")
            for text in [json.dumps(item["output"])]
        ]


def _item(use, offered):
    if not isinstance(use, Use):
        return use
    if use.name == "bash" and "shell" in offered:
        return {"type": "shell_call", "action": {"commands": [use.arguments["command"]]}}
    return {"type": "function_call", "name": use.name, "arguments": _text(use.arguments)}


def _check_output(output, call):
    assert output["type"] == f"{call['type']}_output"
    if call["type"] == "computer_call":
        rules.check_data_url(output["output"]["image_url"])
        acknowledged = output.get("acknowledged_safety_checks", [])
        assert acknowledged == call["pending_safety_checks"], "a safety check is not acknowledged"
    elif call["type"] == "shell_call":
        assert output.get("max_output_length") == call["action"].get("max_output_length")
    elif isinstance(output.get("output"), list):
        for part in output["output"]:
            if part["type"] == "input_image":
                rules.check_data_url(part["image_url"])
