"""What every provider's agent does alike, on its real SDK."""

import base64
import io
import json

import PIL.Image
import pytest

from tests.agents.servers import HANG, SERVERS, Fails, Raw, Reply, Use, shell
from tests.agents.servers.openai import check_chat_history
from tests.agents.world import images_in

pytestmark = pytest.mark.parametrize("kind", SERVERS)

_FULL = {
    "anthropic": "prompt is too long: 200082 tokens > 200000 maximum",
    "chat": "the request exceeds the available context size",
    "gemini": "The input token count (1200000) exceeds the maximum number of tokens allowed.",
    "openai": "Your input exceeds the context window of this model.",
}


def picture(format, size=(40, 30)):
    PIL.Image.new("RGB", size, "teal").save(data := io.BytesIO(), format)
    return data.getvalue()


def written(path, data):
    return shell(f"echo {base64.b64encode(data).decode()} | base64 -d > {path}")


async def test_the_conversation_has_one_shape_with_thinking_apart(play, kind):
    look = Reply("I will count.", shell("wc -l < notes.txt"), thinking="Use wc.")
    played = await play(kind, look, Reply("3"), system="Be brief.", max_tokens=99, effort="low")
    assert played.ending == (1, "done")
    assert (played.episode.input_tokens, played.episode.output_tokens) == (20, 4)
    system, _, calling, result, answer = played.messages
    assert system == {"role": "system", "content": "Be brief."}
    assert calling.keys() == {"role", "content", "reasoning", "tool_calls"}
    assert (calling["content"], calling["reasoning"]) == ("I will count.", "Use wc.")
    assert result["tool_call_id"] == calling["tool_calls"][0]["id"]
    assert answer == {"role": "assistant", "content": "3", "reasoning": "Let me see."}
    sent = json.dumps(played.server.requests[0]).lower()
    assert all(words in sent for words in ("be brief.", ": 99", '"low"'))


async def test_parallel_calls_are_each_answered_and_trimming_keeps_them_paired(play, kind):
    raising = Use("divide", {"by": 0})
    three = Reply(Use("divide", {"by": 4}), raising, shell("printf %600s | tr ' ' x; touch out"))
    played = await play(kind, *[three] * 4, Reply("Done."), task="touch", context_tokens=100)
    assert played.ending == (1, "done")
    first, *_, last = map(played.server.results, played.server.requests[1:])
    ids = [call["id"] for call in played.messages[1]["tool_calls"]]
    assert [(id, failed) for id, _, failed in first] == list(zip(ids, [0, 1, 0], strict=True))
    assert "0.25" in first[0][1]
    assert len(last) == 3
    assert "3 turns were removed" in json.dumps(played.server.requests[-1])
    assert len(played.results) == 12


async def test_malformed_calls_get_error_results_and_the_rest_run(play, kind):
    wrong = [Use("bash", '{"command": "ls'), Use("bash", [1]), Use("no such\ntool")]
    wrong.append(Use("bash", {"command": "touch \ud800", "timeout": float("nan")}))
    script = Reply("\ud83d", *wrong, shell("touch out")), Reply("")
    played = await play(kind, *script, task="touch", native_tools=kind != "openai")
    assert played.ending == (1, "done")
    results = played.server.results(played.server.requests[1])
    assert [failed for _, _, failed in results] == [True] * 4 + [False]


async def test_an_image_is_labelled_by_its_bytes_and_a_damaged_one_is_held_back(play, kind):
    png = picture("PNG")
    files = {"a.png": picture("JPEG"), "b.png": png, "wide.png": picture("PNG", (4000, 100))}
    files["damaged.png"] = png[:45] + bytes(len(png) - 57) + png[-12:]
    writes = [written(path, data) for path, data in files.items()]
    reads = [Use("read", {"path": path}) for path in files]
    played = await play(kind, Reply(*writes, *reads), Reply("3"), native_tools=False)
    assert played.ending == (1, "done")
    sent = [(image.format, image.width) for image in images_in(played.server.requests[1])]
    assert sent == [("JPEG", 40), ("PNG", 40), ("PNG", 2000)]
    assert "scaled down to 2000 x 50" in played.results[-2]
    assert "damaged" in played.results[-1].splitlines()[-1]


async def test_old_images_are_pruned_in_batches_and_stay_in_the_conversation(play, kind):
    look = Reply(Use("read", {"path": "a.png"}))
    script = Reply(written("a.png", picture("PNG"))), *[look] * 6, Reply("3")
    played = await play(kind, *script, native_tools=False, keep_images=2)
    assert played.ending == (1, "done")
    assert [len(images_in(request)) for request in played.server.requests[2:]] == [1, 2, 3, 4, 2, 3]
    assert len(images_in(played.messages)) == 6


async def test_a_text_only_model_is_sent_no_image(play, kind):
    look = Reply(written("a.png", picture("PNG")), Use("read", {"path": "a.png"}))
    played = await play(kind, look, Reply("3"), native_tools=False, images=False)
    assert not images_in(played.server.requests[1])
    assert "not shown" in played.results[1]


async def test_long_output_is_cut_in_the_middle(play, kind):
    played = await play(kind, Reply(shell("seq 5000")), Reply("3"), tool_output_chars=200)
    ((_, text, _),) = played.server.results(played.server.requests[1])
    assert len(text) < 450
    assert all(words in text for words in (r"1\n2\n", "cut", r"\n5000"))


async def test_a_prompt_may_hold_images_and_earlier_calls(play, kind):
    url = f"data:image/png;base64,{base64.b64encode(picture('PNG')).decode()}"
    call = {"id": "earlier", "type": "function", "function": {"name": "ls", "arguments": "{}"}}
    earlier = [
        {"role": "system", "content": "Mind the example."},
        {"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "earlier", "content": "nothing"},
        {"role": "assistant", "content": "It is empty."},
    ]
    task = {"task": "touch", "args": {"earlier": earlier}}
    played = await play(kind, Reply(shell("touch out")), Reply("Done."), task=task)
    assert played.ending == (1, "done")
    assert len(images_in(played.server.requests[0])) == 1
    assert played.messages[:5] == earlier


@pytest.mark.parametrize(
    ("reply", "limits", "reason"),
    [
        (None, {}, "context_full"),
        (Reply("I was about to", stop="length"), {}, "max_tokens"),
        (Reply(stop="refusal"), {}, "refused"),
        (Reply(shell("true")), {"max_turns": 3}, "max_turns"),
        (Reply(shell("true")), {"episode_tokens": 24}, "episode_tokens"),
        (Reply(*[shell("true")] * 3), {"max_steps": 2}, "max_steps"),
    ],
)
async def test_a_stop_is_graded_with_the_conversation_so_far(play, kind, reply, limits, reason):
    script = Reply(shell("touch out")), reply or Fails(400, _FULL[kind])
    played = await play(kind, *script, task="touch", **limits)
    assert played.ending == (1, reason)
    assert [message["role"] for message in played.messages[:3]] == ["user", "assistant", "tool"]
    assert len(played.server.requests) == limits.get("max_turns", 2)
    check_chat_history(played.messages)


async def test_a_passing_outage_is_ridden_out(play, kind):
    played = await play(kind, Fails(429, "Slow down."), Fails(529, "Overloaded."), Reply("3"))
    assert played.ending == (1, "done")


@pytest.mark.parametrize(
    ("reply", "args", "tries", "words"),
    [
        (Fails(500, "context deadline exceeded"), {"retries": 2}, 3, "answered 500"),
        (Fails(401, "Wrong key sk-very-secret."), {}, 1, "Wrong key <secret>"),
        (Fails(404, "No such model."), {}, 1, "Check the model's name"),
        (Raw(200, {}), {"retries": 0}, 1, "no model's reply"),
        (Raw(200, b"<html>Sign in"), {"retries": 0}, 1, "no model's reply"),
        (Raw(502, b"<html>Bad gateway"), {"retries": 0}, 1, "Bad gateway"),
        (HANG, {"retries": 0, "request_timeout": 0.3}, None, "did not answer"),
    ],
)
async def test_an_outage_is_an_error_and_never_a_zero(play, kind, reply, args, tries, words):
    played = await play(kind, reply, **args)
    assert (played.episode.status, played.episode.reward) == ("error", None)
    assert words in played.episode.error
    assert tries in (len(played.server.requests), None)
