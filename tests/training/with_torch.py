"""Real training. test_with_torch.py runs this file, where torch and TRL are installed."""

import asyncio
import contextlib
import json
import re
import shutil
from pathlib import Path

import peft
import pytest
import torch
import transformers
import trl
from safetensors.torch import load_file

import capd
from capd.rollouts import Sample, stream, token_agent
from capd.training import Settings, train
from tests.rollouts.vllm_server import Vllm
from tests.support import ROOT, run_cli

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
EXAMPLE = ROOT / "examples" / "train" / "env.py"
STORED = ROOT / "tests" / "surface" / "stored" / "training"

# Even a model with random weights gets rewards that differ.
BABBLE = """
import capd

env = capd.Environment("babble")


@env.task
class Babble(capd.Task):
    words: int = 1
    pay: str = "length"

    async def setup(self, s):
        return "Say" + " more" * self.words

    async def grade(self, s, answer):
        if self.pay == "broken" or (self.pay == "flaky" and len(answer) % 2):
            raise RuntimeError("the grader broke")
        return 0 if self.pay == "nothing" else len(answer) / 100


tasks = [Babble(words=n) for n in range(5)]
"""
SMALL = {"groups": 2, "group": 4, "max_tokens": 3, "eval_episodes": 2, "calibration_groups": 2}


def lines(file):
    return [json.loads(line) for line in file.read_text().splitlines()]


def learned(adapter):
    """LoRA's second matrices, which start at zero."""
    tensors = load_file(adapter / "adapter_model.safetensors")
    return torch.cat([tensors[name].flatten() for name in sorted(tensors) if "lora_B" in name])


def test_two_steps_of_the_example_mask_tool_output_and_move_the_weights(tmp_path):
    flags = "--steps 2 --groups 2 --group 8 --learning-rate 3e-4 --max-tokens 12 --max-turns 2"
    flags += " --calibration-groups 0 --held-out held.jsonl --eval-episodes 2 --out run --json"
    tasks = [{"task": "code", "args": {"name": name}} for name in ("king", "garden", "lamp")]
    (tmp_path / "held.jsonl").write_text(json.dumps(tasks.pop()))
    (tmp_path / "tasks.jsonl").write_text("\n".join(map(json.dumps, tasks)))
    command = ("train", EXAMPLE, "--model", MODEL, "--tasks", "tasks.jsonl", *flags.split())
    result = run_cli(*command, cwd=tmp_path, timeout=1100)
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout)["after"]["episodes"] == 2

    out, tokenizer = tmp_path / "run", transformers.AutoTokenizer.from_pretrained(MODEL)
    rollouts = [each for step in (1, 2) for each in lines(out / f"rollouts/step-{step}.jsonl")]
    solved = [rollout for rollout in rollouts if rollout["reward"]]
    assert solved
    for rollout in solved:
        ((ids, logprobs, mask),) = (sequence.values() for sequence in rollout["sequences"])
        spans = re.finditer("0+|1+", "".join(map(str, mask)))
        prompt, call, given, answer = (tokenizer.decode(ids[slice(*s.span())]) for s in spans)
        code = rollout["answer"].strip()
        assert code not in prompt
        assert re.search(rf"read\(.*{rollout['args']['name']}.*\).*<\|im_end\|>$", call, re.S)
        assert given == f"\n<|im_start|>tool\n{code}<|im_end|>\n<|im_start|>assistant\n"
        assert answer == f"{rollout['answer']}<|im_end|>"
        assert not any(value for value, own in zip(logprobs, mask, strict=True) if not own)
    # The trainer scores the very tokens that were sampled. One place off, the gap would be ~10.
    assert [line["logprob_gap"] < 0.2 for line in lines(out / "metrics.jsonl")] == [True, True]
    assert learned(out / "adapter").abs().max() > 0
    assert (out / "reward.png").read_bytes().startswith(b"\x89PNG")


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiny")
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 1, "head_dim": 16}
    config = transformers.LlamaConfig(vocab_size=49152, initializer_range=0.2, **sizes, **heads)
    torch.manual_seed(0)
    transformers.LlamaForCausalLM(config).save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(MODEL).save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
async def daemon(serve):
    return await serve(BABBLE)


@pytest.fixture(autouse=True)
def exact(monkeypatch):
    """In float32, whatever the CPU has."""
    monkeypatch.setattr(torch.cpu, "get_capabilities", dict)
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def fit(daemon, tiny, tmp_path):
    def fit(out="run", model=tiny, vllm=None, on_event=None, pay="length", **settings):
        tasks = [{"task": "babble", "args": {"words": n, "pay": pay}} for n in range(5)]
        settings = Settings(**{"steps": 2, "learning_rate": 1e-2, **SMALL, **settings})
        options = {"tasks": tasks, "vllm": vllm, "on_event": on_event}
        return train(daemon, model, tmp_path / out, settings, **options)

    return fit


async def test_a_stopped_run_resumes_to_the_same_weights(fit, daemon, tmp_path):
    whole = await fit("whole", steps=5)

    def stop_at_three(event, figures):
        if (event, figures.get("step")) == ("step", 3):
            stopped.cancel()

    stopped = asyncio.create_task(fit(steps=5, save_every=2, on_event=stop_at_three))
    await asyncio.wait({stopped})
    assert stopped.cancelled()
    assert await daemon.sessions() == []
    events = []
    resumed = await fit(steps=5, on_event=lambda *event: events.append(event))
    assert [figures["step"] for event, figures in events if event == "step"] == [3, 4, 5]
    assert [line["step"] for line in lines(resumed.folder / "metrics.jsonl")] == [1, 2, 3, 4, 5]
    assert torch.allclose(learned(resumed.adapter), learned(whole.adapter), atol=1e-3)

    # Stopped during its last eval, a run must evaluate the trained weights and train no more.
    shutil.rmtree(resumed.after.folder)
    again = await fit(steps=5)
    tokens = [
        next(line["logprobs"] for line in run.trace(run.episodes[0]) if line["type"] == "tokens")
        for run in (whole.after, again.after, again.before)
    ]
    assert tokens[0] == pytest.approx(tokens[1], abs=0.01)
    assert tokens[0] != pytest.approx(tokens[2], abs=0.01)
    with pytest.raises(capd.InvalidArgument, match="rank: 16, not 4"):
        await fit(rank=4)


async def test_a_stored_folder_trains_on(fit, tiny, tmp_path):
    """The sample is from capd 0.1.0, less the plot and the files that a resume does not read."""
    out = shutil.copytree(STORED, tmp_path / "run", symlinks=True)
    plan = out / "train.json"
    plan.write_text(json.dumps(json.loads(plan.read_text()) | {"model": str(tiny)}))
    events = []
    resumed = await fit(rank=1, on_event=lambda *event: events.append(event))
    assert [figures["step"] for event, figures in events if event == "step"] == [2]
    old, new = lines(out / "metrics.jsonl")
    assert [old] == lines(STORED / "metrics.jsonl")
    assert old.keys() <= new.keys()
    summary = json.loads((STORED / "summary.json").read_text())
    assert resumed.before.overall.mean == summary["before"]["mean"]
    moved = (learned(resumed.adapter) - learned(STORED / "adapter")).abs().max()
    assert 0 < moved <= 0.0101  # one step of AdamW goes about as far as its learning rate
    state = torch.load(out / "checkpoints/checkpoint-2/optimizer.pt")["state"]
    assert {int(each["step"]) for each in state.values()} == {2}


@pytest.mark.parametrize("kl", [0.0, 0.1])
async def test_the_shortcuts_change_nothing_of_trls_own_update(fit, monkeypatch, kl):
    """The reference is also the code that a GPU runs, activation checkpointing included."""
    settings = {"pay": "flaky", "kl": kl, "temperature": 0.7, "eval_episodes": 12, "group": 8}
    ours = await fit("ours", **settings)
    metrics = lines(ours.folder / "metrics.jsonl")
    assert max(line["logprob_gap"] for line in metrics) < 1e-3
    assert sum(line["errors"] for line in metrics)
    assert all(line["groups_with_spread"] for line in metrics)

    from capd.training import grpo

    def configure(**options):
        return trl.GRPOConfig(**options | {"activation_checkpointing": True})

    monkeypatch.setattr(grpo, "GRPOConfig", configure)
    monkeypatch.setattr(grpo._Trainer, "compute_loss", trl.GRPOTrainer.compute_loss)
    plain = trl.GRPOTrainer._get_per_token_logps_and_entropies
    monkeypatch.setattr(grpo._Trainer, "_with_shared_prefix", plain)
    theirs = await fit("theirs", **settings)
    assert learned(ours.adapter).abs().max() > 1e-2
    assert torch.allclose(learned(ours.adapter), learned(theirs.adapter), atol=1e-3)


async def test_it_warns_of_groups_without_spread_and_stops_when_all_fail(fit, caplog):
    result = await fit(pay="nothing", steps=1)
    assert "2 of 2 groups have no spread" in caplog.text
    assert learned(result.adapter).abs().max() == 0
    with pytest.raises(capd.Unavailable, match=r"(?s)All 8 episodes failed.*the grader broke"):
        await fit("broken", pay="broken")


def serving(model):
    """Samples as a server would: from its own copy of the model, and the adapter on the disk."""
    loaded = {}

    def sample(request, adapter):
        if adapter not in loaded:
            base = transformers.AutoModelForCausalLM.from_pretrained(model)
            loaded[adapter] = peft.PeftModel.from_pretrained(base, adapter) if adapter else base
        luck, ids, logprobs = torch.Generator().manual_seed(request["seed"]), [], []
        while len(ids) < request["max_tokens"] and not set(ids) & set(request["stop_token_ids"]):
            with torch.no_grad():
                logits = loaded[adapter](torch.tensor([request["prompt"] + ids])).logits[0, -1]
            ids.append(int(torch.multinomial(logits.softmax(-1), 1, generator=luck)))
            logprobs.append(float(logits.log_softmax(-1)[ids[-1]]))
        return ids, logprobs

    return Vllm(str(model), sample)


async def test_a_server_samples_from_each_new_adapter(fit, tiny):
    with serving(tiny) as server:
        server.failures = {"load_lora_adapter": 1, "completions": 1}
        result = await fit(vllm=f"{server.url}/v1", steps=3)
    paths = [Path(request["lora_path"]).name for request in server.asked("load_lora_adapter")]
    assert paths == ["step-0", "step-0", "step-1", "step-2", "step-3"]
    assert "step-3" in server.asked("completions")[-1]["model"]
    assert server.adapters == {}
    # With an adapter that is a step old, the server's log-probabilities would not be the trainer's.
    assert max(line["logprob_gap"] for line in lines(result.folder / "metrics.jsonl")) < 1e-3
    assert learned(result.adapter).abs().max() > 1e-2


async def test_bad_input_fails_before_a_folder_is_made(fit, tiny, tmp_path):
    with serving(tiny) as server:
        server.has_token_ids = False
        with pytest.raises(capd.Unsupported, match="no token ids"):
            await fit(vllm=server.url)
    with pytest.raises(capd.Unavailable, match=r"did not answer.*vllm serve"):
        await fit(vllm=server.url)
    bare = shutil.copytree(tiny, tmp_path / "bare")
    (bare / "chat_template.jinja").unlink()
    with pytest.raises(capd.Unsupported, match="has no chat template"):
        await fit(model=bare)
    (bare / "config.json").write_text("{")
    with pytest.raises(capd.NotFound, match="cannot be loaded"):
        await fit(model=bare)
    assert not (tmp_path / "run").exists()


@pytest.fixture(scope="module")
async def notes():
    async with capd.launch(EXAMPLE) as daemon:
        yield daemon


_JSON_CALL = '<tool_call>\n{"name": "read", "arguments": {"name": "lamp"}}\n</tool_call>'


@pytest.mark.parametrize(
    ("template", "end", "call", "result"),
    [
        ("qwen2_5", "<|im_end|>", _JSON_CALL, "\n<tool_response>\nCODE\n</tool_response>"),
        ("qwen3", "<|im_end|>", f"<think>\nHm.\n</think>\n\n{_JSON_CALL}", "<tool_response>\nCODE"),
        ("llama3_1", "<|eot_id|>", '{"name": "read", "parameters": {"name": "lamp"}}', "ipython"),
        ("gemma", "<end_of_turn>", 'read("lamp")', "\n<start_of_turn>user\nCODE<end_of_turn>"),
    ],
)
async def test_other_families_templates(notes, template, end, call, result):
    """Their templates and parsers, on SmolLM2's vocabulary."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    tokenizer.add_special_tokens({"eos_token": end})
    file = Path(trl.__file__).with_name("chat_templates") / f"{template}.jinja"
    tokenizer.chat_template = file.read_text()
    with contextlib.suppress(ValueError):
        trl.chat_template_utils.add_response_schema(tokenizer)
    prompts = []

    async def sample(ids, **options):
        prompts.append(tokenizer.decode(ids))
        reply = re.findall(r"\d{3}", prompts[-1])[-1] if len(prompts) > 1 else call
        said = tokenizer.encode(reply + end)
        return Sample(said, [-1.0] * len(said))

    async with stream(notes, token_agent(tokenizer, sample), tasks=["code"], group=1) as groups:
        (rollout,) = (await anext(groups)).rollouts
    assert (rollout.error, rollout.reward, rollout.steps) == (None, 1, 1)
    assert "Gives the text of a note." in prompts[0]
    given = prompts[1].removeprefix(prompts[0] + call + end)
    assert result.replace("CODE", rollout.answer) in given
    assert given.count(end) == 1
