"""`capd ladder`, and the random agent."""

import itertools
import json
import random
from pathlib import Path
from statistics import fmean

import jsonschema
import pytest

import capd
from capd.harnesses.agents.random_arguments import Unbounded, sampler
from tests.support import run_cli

ENV = """
from typing import Literal

import capd
from capd.capabilities import Shell

env = capd.Environment("quiz", [Shell()])

@env.tool
def pick(task: capd.Task, side: Literal["left", "right"], note: str = "") -> None:
    "Picks a side."
    task.picks.append(side)

@env.tool
def say(text: str) -> None:
    "Says something."

@env.task(capabilities=["shell"])
class Easy(capd.Task):
    async def setup(self, s):
        self.picks = []
        return type(self).__name__

    async def grade(self, s, answer):
        return float(answer == "yes")

    async def solve(self, s):
        return "yes"

@env.task(capabilities=[])
class Mixed(Easy):
    pass

@env.task(capabilities=[])
class Free(Easy):
    async def grade(self, s, answer):
        return 1.0

@env.task(capabilities=["tools"])
class Coin(Easy):
    solve = capd.Task.solve

    async def grade(self, s, answer):
        return capd.Grade(float(self.picks[:1] == ["left"]), reason=" ".join(self.picks))
"""


async def test_a_ladder_compares_its_tiers_and_resumes(daemon):
    played = []

    async def model(session, prompt):
        played.append(prompt)
        return "yes" if prompt == "Easy" or (prompt == "Mixed" and played.count(prompt) < 4) else ""

    first = await capd.evals.ladder(daemon, group=8, out="ladder")
    assert (first.without_signal, first.tasks["easy"].signal) == (["free"], None)
    assert first.tasks["coin"].signal  # random play stands in for a model
    assert (first.tasks["coin"].separates, first.tasks["free"].separates) == (None, False)
    assert "no solve" in first.tasks["coin"].skipped["reference"]
    assert "free text" in first.tasks["easy"].skipped["random"]

    ladder = await capd.evals.ladder(daemon, [model], group=8, out="ladder")
    for name, run in first.runs.items():
        assert ladder.runs[name].episodes == run.episodes
    (name,) = ladder.runs.keys() - first.runs.keys()
    assert capd.evals.load(ladder.runs[name].folder).complete
    assert ladder.without_signal == ["easy", "free", "coin"]
    assert "passes" in ladder.tasks["easy"].verdict
    mixed = ladder.tasks["mixed"]
    assert (mixed.separates, mixed.signal, mixed.tiers[name].varied) == (True, True, 1)
    assert mixed.tiers[name].pass_at == pytest.approx({1: 3 / 8, 2: 9 / 14, 4: 13 / 14, 8: 1})
    assert mixed.tiers[name].spread == pytest.approx((3 / 8 * 5 / 8) ** 0.5)
    assert json.loads(Path("ladder/ladder.json").read_text())["complete"]

    with pytest.raises(capd.NotFound, match=r"one of the runs in it.*reference"):
        await capd.evals.replay("ladder")
    with pytest.raises(capd.InvalidArgument, match="group size"):
        await capd.evals.ladder(daemon, group=2, out="ladder")
    with pytest.raises(capd.NotFound, match="antropic"):
        await capd.evals.ladder(daemon, ["antropic:x"], out="other")
    assert not Path("other").exists()


async def test_a_model_cannot_read_the_other_tiers(daemon, tmp_path, monkeypatch):
    hidden = []

    async def hide(*paths):
        hidden.extend(paths)

    monkeypatch.setattr(daemon, "hide", hide)
    await capd.evals.ladder(daemon, tasks=["free"], group=1, out="ladder")
    assert (tmp_path / "ladder").resolve() in hidden


async def test_the_command_reports_errors_and_prints_json(daemon):
    Path("token").write_text(daemon.token)
    Path("agent.py").write_text("async def play(session, prompt):\n    raise OSError('down')")
    call = "ladder", daemon.url, "--group", 2, "--out", "ladder", "--token-file", "token"
    broken = run_cli(*call, "--agent", "agent.py:play")
    assert (broken.returncode, "--out" in broken.stderr) == (1, True)
    assert "Tiers do not separate: free" in broken.stdout
    whole = run_cli(*call, "--json")
    tiers = json.loads(whole.stdout)["tasks"]["easy"]["tiers"]
    assert (whole.returncode, tiers["reference"]["pass_at"]) == (0, {"1": 1, "2": 1})


def test_pass_at_k_is_the_share_of_subsets_with_a_pass():
    for passes, k in itertools.product(range(7), range(1, 7)):
        subsets = itertools.combinations([1] * passes + [0] * (6 - passes), k)
        assert capd.evals.pass_at_k(6, passes, k) == pytest.approx(fmean(map(any, subsets)))
    with pytest.raises(capd.InvalidArgument):
        capd.evals.pass_at_k(2, 1, 3)


async def test_random_calls_tools_as_its_seed_says_and_refuses_free_text(daemon):
    runs = [await capd.evals.run(daemon, "random", tasks=["coin"], group=3) for _ in "12"]
    first, again = ([episode.reason for episode in run.episodes] for run in runs)
    assert (first, len(set(first))) == (again, 3)
    with pytest.raises(capd.InvalidArgument, match=r"granted in: easy.*commands, which are free"):
        await capd.evals.run(daemon, "random", tasks=["easy"])


def test_drawn_arguments_fit_their_schema():
    properties = {
        "whole": {"type": "integer", "exclusiveMinimum": 0, "exclusiveMaximum": 3},
        "step": {"type": "integer", "minimum": -7, "maximum": 7, "multipleOf": 5},
        "wide": {"type": "number", "minimum": -1.7e308, "maximum": 1.7e308},
        "maybe": {"anyOf": [{"$ref": "#/$defs/Side"}, {"type": "null"}]},
        "flag": {"type": ["boolean", "string"]},
        "set": {"type": "array", "items": {"enum": [1, 2, 3]}, "uniqueItems": True},
        "pair": {"type": "array", "prefixItems": [{"const": 1}, {"$ref": "#/$defs/Side"}]},
    }
    schema = {
        "properties": {**properties, "note": {"type": "string"}, "more": {"type": "object"}},
        "required": list(properties),
        "$defs": {"Side": {"enum": ["left", "right"]}},
    }
    drawn = [sampler(schema)(random.Random(seed)) for seed in range(50)]
    for one in drawn:
        jsonschema.Draft202012Validator(schema).validate(one)
    assert {(one["whole"], one["step"]) for one in drawn} == {
        *itertools.product((1, 2), (-5, 0, 5))
    }


@pytest.mark.parametrize(
    ("value", "words"),
    [
        ({"anyOf": [{"type": "string"}, {"type": "null"}]}, "x is free text"),
        ({"type": "integer", "minimum": 0}, "without two bounds"),
        ({"type": "array", "items": {"type": "boolean"}}, "any length"),
        ({"$ref": "#"}, "without end"),
        ({}, "may be anything"),
    ],
)
def test_an_argument_without_bounds_is_named(value, words):
    with pytest.raises(Unbounded, match=words):
        sampler({"type": "object", "properties": {"x": value}, "required": ["x"]})
