"""Each provider's own shell tools and habits, and the strictness of its stand-in."""

import copy
import json

import pytest

from tests.agents.servers import Fails, Raw, Reply, Use, shell

EDITOR = "str_replace_based_edit_tool"
_OLD, _NEW = "echo $(($1 - $2))", "echo $(($1 + $2))"
_PATCH = {"type": "update_file", "path": "add.sh", "diff": f"@@\n-{_OLD}\n+{_NEW}\n"}
_EDIT = Use("edit", {"path": "add.sh", "old_string": _OLD, "new_string": _NEW})
_MENDS = {
    "anthropic": Use(
        EDITOR, {"command": "str_replace", "path": "add.sh", "old_str": _OLD, "new_str": _NEW}
    ),
    "openai": {"type": "apply_patch_call", "operation": _PATCH},
    "gemini": _EDIT,
    "chat": _EDIT,
}


def offered(request):
    return [tool.get("name") or tool["type"] for tool in request["tools"]]


@pytest.mark.parametrize("kind", _MENDS)
async def test_a_shell_task_is_solved_with_one_step_for_each_call(play, kind):
    def answer(request):
        return Reply("42" if "42" in json.dumps(request).rpartition("20 22")[2] else "?")

    script = Reply(shell("cat add.sh")), Reply(_MENDS[kind], shell("sh add.sh 20 22")), answer
    played = await play(kind, *script, task="mend")
    assert (*played.ending, played.episode.steps) == (1, "done", 3)
    calls = [line for line in played.trace if line["type"] == "call" and not line["in_tool"]]
    assert sum(line["method"].endswith("CallTool") for line in calls) == 3


@pytest.mark.parametrize(
    ("agent", "args", "first"),
    [
        ("anthropic:claude-opus-4-6", {}, ["bash", EDITOR]),
        ("anthropic", {"harness": "shell"}, ["bash", EDITOR]),
        ("anthropic", {"native_tools": False}, ["bash", "read", "write"]),
        ("openai:gpt-5.1-codex", {}, ["shell", "apply_patch"]),
        ("openai:gpt-4.1", {}, ["bash", "read", "write"]),
        ("openai:gpt-5-mini", {}, ["bash", "read", "write"]),
    ],
)
async def test_a_model_gets_the_tools_that_it_was_trained_on(play, agent, args, first):
    played = await play(agent, Reply("3"), **args)
    assert played.ending == (1, "done")
    assert offered(played.server.requests[0])[: len(first)] == first


async def test_claudes_requests_extend_a_cached_prefix(play):
    played = await play("anthropic", *[Reply(shell("true"))] * 2, Reply("3"), system="Hello.")
    last = played.server.requests[-1]
    marked = ["cache_control" in message["content"][-1] for message in last["messages"]]
    assert marked == [False, False, True, False, True]
    assert "cache_control" in last["tools"][-1]
    assert "thinking" not in last


async def test_a_call_that_was_cut_off_is_not_run(play):
    cut = Reply(shell("touch out"), shell("rm out"), stop="length")
    played = await play("anthropic", cut, Reply("Done."), task="touch")
    assert played.ending == (1, "done")
    assert "token limit" in played.results[1]


async def test_openais_shell_reports_each_commands_outcome(play):
    commands = ["echo a; echo b >&2; exit 3", "echo begun; sleep 30", "seq 9999", "echo \0"]
    action = {"commands": commands, "timeout_ms": 1500, "max_output_length": 1000}
    calls = [{"type": "shell_call", "action": given} for given in (action, {"commands": []})]
    played = await play("openai", Reply(*calls), Reply("3"))
    assert played.ending == (1, "done")
    (failed, slow, long, unrunnable), (refused,) = (
        item["output"] for item in played.server.requests[1]["input"][-2:]
    )
    assert failed == {"stdout": "a\n", "stderr": "b\n", "outcome": {"type": "exit", "exit_code": 3}}
    assert (slow["stdout"], slow["outcome"]) == ("begun\n", {"type": "timeout"})
    assert len(long["stdout"]) < 300
    assert unrunnable["outcome"]["exit_code"] == 2
    assert "commands" in refused["stderr"]


async def test_a_thought_signature_goes_back_on_its_part_as_it_came(play):
    played = await play("gemini", Reply(shell("true"), _EDIT), Reply("3"))
    _, first, second = played.server.requests[1]["contents"][1]["parts"]
    assert first["thoughtSignature"] == played.server.issued["call_0"] == "+//+Y2FsbF8w"
    assert second == {"functionCall": {"id": "call_1", "name": "edit", "args": _EDIT.arguments}}


async def test_calls_without_ids_or_with_the_same_one_are_told_apart(play):
    same = {"id": "same", "function": {"name": "bash", "arguments": {"command": "touch out"}}}
    played = await play("chat", Reply(same, same, {"id": "bare"}, {}), Reply(""), task="touch")
    assert played.ending == (1, "done")
    assert [result.startswith("Error") for result in played.results] == [False, False, True, True]


@pytest.mark.parametrize(
    ("kind", "reply", "reason"),
    [
        ("chat", Fails(400, "Too long.", code="context_length_exceeded"), "context_full"),
        ("chat", Fails(400, "This model's maximum context length is 8 tokens."), "context_full"),
        ("chat", Fails(500, "Failed to parse tool call arguments as JSON"), "bad_reply"),
        ("chat", Fails(400, "Flagged.", code="content_filter"), "refused"),
        ("openai", Raw(200, {"status": "failed", "error": {"code": "invalid_prompt"}}), "refused"),
        ("gemini", Raw(200, {"promptFeedback": {"blockReason": "SAFETY"}}), "refused"),
        (
            "gemini",
            Raw(200, {"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}]}),
            "bad_reply",
        ),
        (
            "anthropic",
            Raw(200, {"content": [], "stop_reason": "model_context_window_exceeded"}),
            "context_full",
        ),
    ],
)
async def test_what_the_model_brought_on_itself_is_graded(play, kind, reply, reason):
    assert (await play(kind, reply)).ending == (0, reason)


_SPOILERS = {
    "anthropic": [
        lambda r: r.update(temperature=1),
        lambda r: r.pop("max_tokens"),
        lambda r: r["tools"][0].update(name="sh"),
        lambda r: r["messages"][0]["content"][0].update(text="Another prompt."),
        lambda r: r["messages"][1]["content"].pop(0),
        lambda r: r["messages"][1]["content"][0].update(signature="forged"),
        lambda r: r["messages"][1]["content"][1].update(input=[1]),
        lambda r: r["messages"][2]["content"].pop(),
        lambda r: r["messages"][2]["content"][0].update(toolset_name="computer"),
        lambda r: r["messages"][2]["content"][0]["content"][0].update(text=" "),
        lambda r: r["messages"].pop(1),
    ],
    "openai": [
        lambda r: r.update(max_tokens=1),
        lambda r: r["input"].pop(1),
        lambda r: r["input"][1].pop("encrypted_content"),
        lambda r: r["input"].pop(2),
        lambda r: r["input"].pop(),
        lambda r: r["input"][-1].update(output="text"),
        lambda r: r["input"][-1]["output"][0].pop("outcome"),
    ],
    "gemini": [
        lambda r: r.update(temperature=1),
        lambda r: r["contents"][1]["parts"][1].pop("thoughtSignature"),
        lambda r: r["contents"][1]["parts"][1].update(thoughtSignature="-__-Y2FsbF8w"),
        lambda r: r["contents"][1]["parts"][1]["functionCall"].update(args=[1]),
        lambda r: r["contents"][2]["parts"].pop(),
        lambda r: r["contents"][2]["parts"][0].update(unheard_of=1),
        lambda r: r["contents"][2]["parts"].append(
            {"inlineData": {"mimeType": "image/png", "data": "AAAA"}}
        ),
    ],
    "chat": [
        lambda r: r.update(max_output_tokens=1),
        lambda r: r["tools"][0]["function"].update(name="a.b"),
        lambda r: r["tools"][0]["function"]["parameters"]["properties"].update(a={"$ref": "#/x"}),
        lambda r: r["messages"][1].pop("reasoning_content"),
        lambda r: r["messages"][1]["tool_calls"][0]["function"].update(arguments="[1]"),
        lambda r: r["messages"].pop(),
        lambda r: r["messages"].pop(1),
    ],
}


@pytest.mark.parametrize("kind", _SPOILERS)
async def test_the_scripted_server_refuses_what_the_provider_forbids(play, kind):
    server = (await play(kind, Reply(shell("true"), shell("true")), Reply("3"))).server
    assert server.refusal(server.requests[1], *server.heads[1]) is None
    for number, spoil in enumerate(_SPOILERS[kind]):
        spoil(request := copy.deepcopy(server.requests[1]))
        assert server.refusal(request, *server.heads[1]), f"spoiler {number} got through"
