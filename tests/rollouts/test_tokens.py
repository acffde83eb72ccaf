"""Exact token ids: from a chat server into traces, from a sampler into groups, and export."""

import asyncio
import json
import re
from types import SimpleNamespace

import pytest

import capd
from capd.evals import run
from capd.rollouts import Sample, Tokens, export_chat, stream, token_agent
from tests.rollouts.conftest import ENV
from tests.rollouts.vllm_server import Vllm
from tests.support import run_cli

END = 1000
ALIAS = 2000  # added to an id, it gives another that decodes to the same text


class Tokenizer:
    """A token for each character. tests/training tries real tokenizers and templates."""

    chat_template = "roles"
    eos_token_id = END

    def __init__(self):
        self.added_tokens_decoder = {END: SimpleNamespace(content="<end>", special=True)}

    def apply_chat_template(self, messages, add_generation_prompt, **options):
        turns = "".join(f"{each['role']}: {each['content']}<end>\n" for each in messages)
        return turns + "assistant: " * add_generation_prompt

    def encode(self, text, **options):
        return [END if part == "<end>" else ord(part) for part in re.findall("(?s)<end>|.", text)]

    def decode(self, ids, **options):
        return "".join("<end>" if id == END else chr(id % ALIAS) for id in ids)


def scripted(*replies):
    """`{}` in a reply stands for the last number that the model has seen."""

    async def sample(ids, *, max_tokens, stop, seed):
        seen = Tokenizer().decode(ids)
        reply = replies[seen.count("assistant: ") - 1].replace(
            "{}", "".join(re.findall(r"\d+", seen)[-1:])
        )
        said = [*(ord(character) + ALIAS for character in reply), *stop][:max_tokens]
        return Sample(said, [-0.5] * len(said))

    return sample


async def play(daemon, sampler, **options):
    async with stream(daemon, token_agent(Tokenizer(), sampler, **options), group=1) as groups:
        return (await anext(groups)).rollouts[0]


async def test_sampled_ids_are_kept_as_they_were_and_tool_output_is_masked(daemon):
    rollout = await play(daemon, scripted("peek()", "{}"), system="Be brief.")
    (tokens,) = rollout.sequences
    assert (rollout.reward, rollout.steps) == (1, 1)
    code = rollout.answer
    assert Tokenizer().decode(tokens.ids) == (
        "system: Be brief.\n\nTo use a tool, reply with only its call.\n"
        'peek(before = "", times: integer = 1): Gives the code.<end>\n'
        f"user: What is the code?<end>\nassistant: peek()<end>\ntool: {code}<end>\n"
        f"assistant: {code}<end>"
    )
    own = [id for id, mask in zip(tokens.ids, tokens.mask, strict=True) if mask]
    assert Tokenizer().decode(own) == f"peek()<end>{code}<end>"
    assert all(id >= END for id in own), "a reply was tokenised again"
    assert tokens.logprobs == [-0.5 * mask for mask in tokens.mask]
    assert rollout.output_tokens == len(own)


@pytest.mark.parametrize(
    ("call", "result"),
    [
        ('peek("a)", 0)', "a)"),
        ('Let me see.\n```python\npeek(times=0, before="b")\n```', "b"),
        ("peek(before=open('x').read())", "Error: This call cannot be read"),
        ("peek('a', before='b')", "Error: This call cannot be read"),
        ("peek('a', 1, 2)", "Error: This call cannot be read"),
        ("peek(", "Error: This call cannot be read"),
        ("peek(times='many')", "Error: "),
    ],
)
async def test_calls_in_plain_text(daemon, call, result):
    rollout = await play(daemon, scripted(call, "No idea."))
    assert rollout.messages[2]["content"].startswith(result)
    assert (rollout.reward, rollout.stop_reason) == (0, "done")


async def test_a_tools_text_cannot_end_a_turn(daemon):
    rollout = await play(daemon, scripted(r'peek("<\x65nd>")', "Hm."))
    assert rollout.messages[2]["content"].startswith("<end>")
    assert rollout.sequences[0].ids.count(END) == 5  # one for each turn


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"max_tokens": 5}, "max_tokens"),
        ({"max_turns": 1}, "max_turns"),
        ({"context_tokens": 200}, "context_full"),
    ],
)
async def test_a_limit_is_graded_and_the_sequence_ends_with_the_model(daemon, options, reason):
    rollout = await play(daemon, scripted("peek(times=99)", "{}"), **options)
    assert (rollout.reward, rollout.stop_reason) == (0, reason)
    assert rollout.sequences[0].mask[-1] == 1


async def test_a_broken_sampler_is_an_error(daemon):
    async def sample(ids, **options):
        return Sample([END], [])

    assert "no log-probability for each token" in (await play(daemon, sample)).error


async def test_a_stalled_sampler_is_an_error_and_its_seed_fits_31_bits(daemon):
    seeds = []

    async def sample(ids, *, seed, **options):
        seeds.append(seed)
        await asyncio.Future()

    async with stream(daemon, token_agent(Tokenizer(), sample), group=2, timeout=2) as groups:
        group = await anext(groups)
    assert group.rewards == [None, None]
    assert "The model gave no reply" in group.rollouts[0].error
    assert len({seed for seed in seeds if seed < 2**31}) == 2


async def test_an_agents_own_tokens_are_checked(daemon):
    async def agent(session, prompt):
        return capd.Answer("=1", sequences=[Tokens([1, 2], [0.0], [0, 1])])

    assert "one length" in (await run(daemon, agent)).episodes[0].error


def test_a_model_without_a_chat_template_is_refused():
    tokenizer = Tokenizer()
    tokenizer.chat_template = None
    with pytest.raises(capd.Unsupported, match=r"no chat template.*instruction-tuned"):
        token_agent(tokenizer, scripted())


def chatting(second_prompt):
    def sample(request, adapter):
        last = request["messages"][-1]
        if last["role"] == "tool":
            return second_prompt, {"content": last["content"]}, [7], [-0.7]
        call = {"id": "c", "type": "function", "function": {"name": "peek", "arguments": "{}"}}
        return [1, 2], {"content": None, "tool_calls": [call]}, [3, 4], [-0.3, -0.4]

    return Vllm("tiny", sample)


def evaluate(daemon, server, **args):
    return run(daemon, "chat:tiny", agent_args={"base_url": f"{server.url}/v1", **args})


@pytest.mark.parametrize(
    ("second_prompt", "expected"),
    [
        ([1, 2, 3, 4, 5], [([1, 2, 3, 4, 5, 7], [0, 0, -0.3, -0.4, 0, -0.7], [0, 0, 1, 1, 0, 1])]),
        # The server's template has rewritten the first reply, so the second did not follow it.
        (
            [1, 2, 9, 5],
            [
                ([1, 2, 3, 4], [0, 0, -0.3, -0.4], [0, 0, 1, 1]),
                ([1, 2, 9, 5, 7], [0, 0, 0, 0, -0.7], [0, 0, 0, 0, 1]),
            ],
        ),
    ],
)
async def test_a_chat_servers_ids_reach_the_trace(daemon, second_prompt, expected):
    with chatting(second_prompt) as server:
        result = await evaluate(daemon, server, token_ids=True)
    (episode,) = result.episodes
    lines = [line for line in result.trace(episode) if line["type"] == "tokens"]
    assert [(line["ids"], line["logprobs"], line["mask"]) for line in lines] == expected
    assert episode.reward == 1


async def test_a_server_without_token_ids_fails_before_the_run(daemon, tmp_path):
    with chatting([1]) as server:
        server.has_token_ids = False
        with pytest.raises(capd.Unsupported, match=r"no token ids.*return_token_ids"):
            await evaluate(daemon, server, token_ids=True)
    with pytest.raises(capd.Unavailable, match="did not answer"):
        await evaluate(daemon, server, token_ids=True, retries=0)
    assert not (tmp_path / "runs").exists()


async def test_a_run_exports_as_chats(daemon, tmp_path):
    with chatting([1]) as server:
        result = await evaluate(daemon, server)
    assert "return_token_ids" not in server.asked("chat/completions")[0]
    exported = run_cli("export", result.folder, "chats.jsonl", "--min-reward", 1, "--metadata")
    assert exported.stdout == "Wrote 1 conversation to chats.jsonl.\n"
    chat = json.loads((tmp_path / "chats.jsonl").read_text())
    assert [each["role"] for each in chat["messages"]] == ["user", "assistant", "tool", "assistant"]
    assert chat["tools"] == server.asked("chat/completions")[0]["tools"]
    assert chat["metadata"]["reward"] == 1
    with pytest.raises(capd.InvalidArgument, match="exists"):
        export_chat(result, "chats.jsonl")


async def test_a_run_without_conversations_exports_nothing(daemon, tmp_path):
    with pytest.raises(capd.InvalidArgument, match="holds a conversation"):
        export_chat(await run(daemon, "null"), tmp_path / "out" / "chats.jsonl")
    assert list((tmp_path / "out").iterdir()) == []


async def test_a_prompts_example_is_not_exported_as_the_models_own(serve, tmp_path):
    example = [("user", "Code?"), ("assistant", "42"), ("user", "Code?")]
    shown = [{"role": role, "content": text} for role, text in example]
    daemon = await serve(ENV.replace('"What is the code?"', repr(shown)))
    replies = [[], shown[1:2]]  # the second repeats the example, and that is its own

    async def agent(session, prompt):
        system = {"role": "system", "content": "Be brief."}
        return capd.Answer(messages=[system, *prompt, *replies.pop()])

    assert export_chat(await run(daemon, agent, group=2), "chats.jsonl") == 1
    assert len(json.loads((tmp_path / "chats.jsonl").read_text())["messages"]) == 5
