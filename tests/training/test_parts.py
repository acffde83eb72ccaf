"""What needs no torch: settings, the held-out split, the folder, and the talk with vLLM."""

import contextlib
import importlib.util
import json
import struct
from pathlib import Path

import pytest

import capd
from capd.client.records import TaskRow
from capd.evals import run
from capd.training.folder import Folder
from capd.training.schedule import Schedule
from capd.training.vllm import VllmSampler
from tests.rollouts.vllm_server import Vllm
from tests.support import ROOT, run_cli

EXAMPLE = ROOT / "examples" / "train" / "env.py"


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--group", 1], "--group must be 2 or more"),
        (["--learning-rate", "nan"], "--learning-rate must be a finite number above 0"),
        (["--seed", -1], "--seed is from 0"),
    ],
)
def test_a_wrong_setting_is_named(flags, complaint, tmp_path):
    result = run_cli("train", EXAMPLE, "--model", "m", "--out", tmp_path / "out", *flags)
    assert (result.returncode, complaint in result.stderr) == (2, True)


def test_a_missing_extra_or_model_is_named_and_no_folder_is_made(tmp_path):
    result = run_cli("train", EXAMPLE, "--model", tmp_path, "--out", tmp_path / "out")
    installed = importlib.util.find_spec("trl")
    assert ("cannot be loaded" if installed else "capd[train]") in result.stderr
    assert result.returncode == 2
    assert not (tmp_path / "out").exists()


async def test_only_the_tool_leads_to_the_examples_answer(tmp_path):
    tasks = [{"task": "code", "args": {"name": name}} for name in ("lamp", "king")]
    result = await run(EXAMPLE, "reference", tasks=tasks, out=tmp_path / "run")
    assert result.overall.mean == 1
    assert len({episode.answer for episode in result.episodes}) == 2
    for episode in result.episodes:
        assert episode.answer not in json.dumps(next(result.trace(episode))["prompt"])


def test_held_out_rows_and_seeds_are_never_trained_on(caplog):
    rows = [TaskRow("task", {"n": n % 10}) for n in range(20)]  # each is there twice
    schedule = Schedule.of(rows, None, seed=0)
    assert Schedule.of(rows, None, seed=1).held_out == schedule.held_out
    jobs = [schedule.job(number) for number in (*range(16), *schedule.calibration(4))]
    trained = {row.args["n"] for row, _, _ in jobs}
    assert sorted([*trained, *(row.args["n"] for row in schedule.held_out)]) == [*range(10)]
    assert len({*(seed for _, _, seed in jobs), *schedule.eval_seeds(100)}) == 20 + 50
    assert Schedule.of(rows, None, seed=0).job(7) == jobs[7], "a resumed run would go astray"
    assert not caplog.text
    Schedule.of(rows[:2], None, seed=0)
    assert "2 of the 2 held-out rows are trained on too" in caplog.text


def test_runs_differ_in_their_seeds_and_each_fits_31_bits():
    rows = [TaskRow("task", {})]
    schedules = [Schedule(rows, rows, seed) for seed in (0, 1, 2**31 - 1)]
    seeds = {one.job(n)[2] for one in schedules for n in (*range(100), *one.calibration(10))}
    assert len(seeds) == 330
    assert max(seeds) < 2**31


def test_rows_that_are_named_as_held_out_leave_the_training_set(caplog):
    rows = [TaskRow("task", {"n": n}) for n in range(3)]
    assert Schedule.of(rows, rows[:1], seed=0).rows == rows[1:]
    assert not caplog.text
    assert Schedule.of(rows, rows, seed=0).rows == rows
    assert "3 of the 3 held-out rows are trained on too" in caplog.text


def save(folder, rank=16):
    Path(folder).mkdir()
    Path(folder, "adapter_config.json").write_text(json.dumps({"r": rank}))
    head = json.dumps({"w": {"dtype": "F32", "shape": [1], "data_offsets": [0, 4]}}).encode()
    weights = struct.pack("<Q", len(head)) + head + bytes(4)
    Path(folder, "adapter_model.safetensors").write_bytes(weights)
    return Path(folder)


def test_a_crash_leaves_the_last_whole_adapter_and_checkpoint(tmp_path):
    def fill_the_disk(draft):
        Path(draft).mkdir()
        raise OSError(28, "No space left on device")

    folder = Folder(tmp_path / "run")
    with contextlib.ExitStack() as stack:
        assert folder.open({"rank": 16}, stack) == 0
        for step in (1, 2):
            folder.record({"step": step}, [])
            save(folder.checkpoint(step))
        folder.seal(1)
        first = folder.publish(1, save)
        with pytest.raises(capd.Error, match="No space left"):
            folder.publish(2, fill_the_disk)
        assert folder.adapter.resolve() == first.resolve()
        assert not first.with_name("step-2").exists()
        with pytest.raises(capd.WrongState, match="Another run"):
            Folder(folder.path).open({"rank": 16}, stack)
    with contextlib.ExitStack() as stack:
        assert folder.open({"rank": 16}, stack) == 1
        assert folder.metrics() == [{"step": 1}]
        assert not folder.checkpoint(2).exists()
        assert folder.publish(2, save) == folder.adapter.resolve()
    with pytest.raises(capd.InvalidArgument, match="rank: 16, not 8"):
        folder.check({"rank": 8})
    with pytest.raises(capd.InvalidArgument, match="not a training run's"):
        Folder(tmp_path).check({})


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("VLLM_API_KEY", raising=False)
    monkeypatch.setattr("capd.harnesses.agents.model._LONGEST_BACKOFF", 0.01)
    with Vllm("org/tiny", lambda request, path: ([int(path[-1]) if path else 0], [-1.5])) as server:
        yield server


@pytest.fixture
async def sampler(server):
    async with contextlib.aclosing(VllmSampler(server.url, "org/tiny", 1.0)) as sampler:
        yield sampler


async def sampled(sampler):
    return (await sampler([5, 6], max_tokens=3, stop=[2], seed=1)).ids


async def test_each_adapter_replaces_the_last_through_outages(server, sampler, tmp_path):
    await sampler.check([5])
    assert (await sampled(sampler), sampler.context_tokens) == ([0], 2048)
    for step in (1, 2):
        server.failures["load_lora_adapter"] = 3
        await sampler.use(adapter := save(tmp_path / f"step-{step}"))
        assert await sampled(sampler) == [step]
        assert list(server.adapters.values()) == [str(adapter)]
    server.adapters.clear()  # as after a restart
    assert await sampled(sampler) == [2]
    await sampler.aclose()
    assert server.adapters == {}


@pytest.mark.parametrize(
    ("flaw", "remedy"),
    [
        ({"has_token_ids": False}, "no token ids.*return_token_ids"),
        ({"model": "another"}, "has another, not org/tiny.*--served-model-name"),
        ({"takes_adapters": False}, "VLLM_ALLOW_RUNTIME_LORA_UPDATING=1"),
        ({"max_lora_rank": 8}, "--max-lora-rank"),
        ({"failures": {"load_lora_adapter": 99}}, "answered 503.*Tries: 7"),
    ],
)
async def test_an_unfit_server_gets_its_remedy(server, sampler, tmp_path, flaw, remedy):
    async def begin():
        await sampler.check([5])
        await sampler.use(save(tmp_path / "step-0"))

    vars(server).update(flaw)
    with pytest.raises(capd.Error, match=remedy):
        await begin()


async def test_a_server_that_is_out_of_reach_or_cannot_see_the_folder(server, sampler, tmp_path):
    with pytest.raises(capd.NotFound, match="same path"):
        await sampler.use(tmp_path / "step-1")
    server.__exit__()
    with pytest.raises(capd.Unavailable, match=r"did not answer.*vllm serve org/tiny"):
        await sampler.check([5])
    with pytest.raises(capd.InvalidArgument, match="--vllm must be a whole URL"):
        VllmSampler("localhost", "org/tiny", 1.0)
