import hashlib
import json
import re

from anthropic.types import message_create_params
from anthropic.types.beta import message_create_params as beta_params

from tests.agents.servers import rules
from tests.agents.servers.base import KEY, ScriptedServer

_BETAS = {
    "computer_20250124": "computer-use-2025-01-24",
    "computer_20251124": "computer-use-2025-11-24",
}
_TAB_MEMBERS = ("new_tab", "list_tabs", "switch_tab", "close_tab")


class MessagesServer(ScriptedServer):
    model = "claude-sonnet-5-5"

    def check(self, request, path, headers):
        assert (path, headers["authorization"]) == ("/v1/messages", f"Bearer {KEY}")
        betas = headers.get("anthropic-beta", "").split(",")
        params = beta_params if any(betas) else message_create_params
        rules.conforms(request, params.MessageCreateParamsNonStreaming)
        assert json.dumps(request).count('"cache_control"') <= 4, "too many cache marks"
        older = bool(re.search(r"claude-[a-z]+-4", request["model"]))
        tools = request.get("tools", [])
        rules.check_unique([tool.get("name") or tool["type"] for tool in tools])
        for tool in tools:
            if (kind := tool.get("type", "custom")) == "custom":
                rules.check_function(tool["name"], tool["input_schema"])
            assert kind not in _BETAS or (older and _BETAS[kind] in betas), f"{kind} is not known"
            assert not (older and "toolset" in kind), "this model has no toolsets"
        binding = request.get("thinking", {}).get("block_binding")
        assert not binding or "thinking-binding-controls-2026-08-01" in betas
        bound = not older and binding != {"prefix_mismatch_behavior": "drop_block"}
        self._check_messages(request["messages"], bound)

    def _check_messages(self, messages, bound):
        assert messages[0]["role"] == messages[-1]["role"] == "user"
        waiting, seen = {}, []
        for at, message in enumerate(messages):
            blocks = message["content"]
            assert blocks, "a message is empty"
            for block in blocks[: len(waiting)]:
                _check_result(block, waiting.pop(block["tool_use_id"]))
            assert not waiting, "a call lacks its result"
            for block in blocks:
                _check_content(block)
                if block["type"] == "tool_result":
                    seen.remove(block["tool_use_id"])
                elif block["type"] == "tool_use":
                    rules.check_name(block["name"])
                    waiting[block["id"]] = block
                    seen.append(block["id"])
                    if thought := self.issued.get(block["id"]):
                        assert blocks[0] == thought[0], "thinking was changed or left out"
                        assert not bound or thought[1] == _digest(messages[:at]), "prefix changed"
        uses = [b["id"] for m in messages for b in m["content"] if b["type"] == "tool_use"]
        rules.check_unique(uses)

    def render(self, reply, request):
        signature = self.new_id("signature")
        thought = {"type": "thinking", "thinking": reply.thinking, "signature": signature}
        blocks = [thought, {"type": "text", "text": reply.text, "citations": None}]
        for use in reply.calls:
            id = self.new_id("toolu")
            self.issued[id] = thought, _digest(request["messages"])
            block = {"type": "tool_use", "id": id, "name": use.name, "input": use.arguments}
            blocks.append(block | {"toolset_name": use.toolset, "caller": {"type": "direct"}})
        stop = {"length": "max_tokens", "refusal": "refusal"}.get(reply.stop)
        cached = {"cache_read_input_tokens": 6, "cache_creation_input_tokens": 3}
        return {
            "type": "message",
            "role": "assistant",
            "content": blocks,
            "stop_reason": stop or ("tool_use" if reply.calls else "end_turn"),
            "usage": {"input_tokens": 1, **cached, "output_tokens": 2},
        }

    @staticmethod
    def results(request):
        """Each as (id, text, whether it is an error)."""
        return [
            (block["tool_use_id"], json.dumps(block["content"]), block.get("is_error", False))
            for message in request["messages"]
            for block in message["content"]
            if block["type"] == "tool_result"
        ]


def _digest(messages):
    text = json.dumps(messages).replace(', "cache_control": {"type": "ephemeral"}', "")
    return hashlib.sha256(text.encode()).hexdigest()


def _check_content(block, in_toolset=False):
    if block["type"] == "text":
        assert block["text"].strip(), "a text block is blank"
    elif block["type"] == "image":
        width, height = rules.check_image(block["source"]["media_type"], block["source"]["data"])
        assert max(width, height) <= (1568 if in_toolset else 2000), "an image is too large"
        assert not in_toolset or width * height <= 1_150_000, "a screenshot is too large"
    elif block["type"] == "tool_result":
        for inner in block["content"]:
            _check_content(inner, "toolset_name" in block)


def _check_result(result, use):
    assert result.get("toolset_name") == use.get("toolset_name"), "toolset_name is not echoed"
    kinds = [block["type"] for block in result["content"]]
    if result.get("is_error"):
        assert set(kinds) == {"text"}, "an error holds text, and only text"
    elif use.get("toolset_name") == "browser" and use["name"] in _TAB_MEMBERS:
        assert kinds == ["browser_state"]
    assert kinds.count("browser_state") <= (use.get("toolset_name") == "browser")
    for state in (block for block in result["content"] if block["type"] == "browser_state"):
        assert sum(tab.get("active", False) for tab in state["tabs"]) == 1
        for tab in state["tabs"]:
            assert all(re.fullmatch(r"[^\0-\x1f]{0,4096}", tab[key]) for key in ("title", "url"))
