"""What capd 0.1.0 stored keeps working. Nothing under stored/ is ever edited or made anew.

If a test here fails, mend the reader. A new format gets a new number, and a sample beside these.
"""

import json
import re
import shutil
from pathlib import Path

import pytest

import capd
from capd.capabilities.robot.feetech import calibration
from capd.cli import main
from capd.harnesses.vla import mapping

STORED = Path(__file__).with_name("stored")
ENV = STORED / "env.py"
AGENT = f"{STORED}/agent.py:play"
TALK, MOTION, OUTAGE = "count_lines-r0-s0-a0", "slide-r1-s0-a0", "row-r2-s0-a0"


def lines_of(file):
    return [json.loads(line) for line in file.read_text().splitlines()]


def fields_of(value, path=""):
    """The path of every key, through lists too."""
    if isinstance(value, list):
        return {field for item in value for field in fields_of(item, path)}
    if isinstance(value, dict):
        return {field for key, item in value.items() for field in fields_of(item, f"{path}.{key}")}
    return {path}


@pytest.fixture
async def copied(daemon, tmp_path):
    """A copy to write in. A run resumes at its own isolation level only, so it gets this one's."""
    folder = shutil.copytree(STORED, tmp_path / "stored")
    isolation = (await daemon.manifest()).isolation
    for plan in folder.rglob("run.json"):
        plan.write_text(json.dumps(json.loads(plan.read_text()) | {"isolation": isolation}))
    return folder


async def play(daemon, out):
    return await capd.evals.run(daemon, AGENT, tasks=STORED / "tasks.jsonl", group=2, out=out)


def test_a_run_opens_with_every_field():
    run = capd.evals.load(STORED / "run")
    episodes = {episode.id: vars(episode) for episode in run.episodes}
    stored = lines_of(STORED / "run" / "episodes.jsonl")
    assert len(episodes) == len(stored) == run.planned == 6
    for line in stored:
        assert {name: episodes[line["id"]][name] for name in line} == line
    for line in lines_of(STORED / "run" / "groups.jsonl"):
        assert [episode.advantage for episode in run.groups[line["group"]]] == line["advantages"]
    summary = json.loads((STORED / "run" / "summary.json").read_text())
    assert (run.overall.mean, run.overall.errors) == (summary["overall"]["mean"], 2)
    assert (run.environment, run.agent, run.complete) == ("sample", "agent.py:play", False)


def test_a_trace_opens_with_its_blobs():
    run = capd.evals.load(STORED / "run")
    for episode in run.episodes:
        kinds = [line["type"] for line in lines_of(STORED / "run" / episode.trace)]
        assert [line["type"] for line in run.trace(episode)] == kinds
    trace = list(run.trace(run.episodes[0]))
    small, large, long, _ = (line for line in trace if line.get("role") == "agent")
    assert small["requests"][0]["data"] == bytes(range(4))
    assert large["requests"][0]["data"] == bytes(range(256)) * 5
    assert long["responses"][0]["stdout"] == " " * 17000
    assert {"type": "message", "message": {"role": "assistant", "content": "5", "$own": 1}} in trace


async def test_a_run_resumes_and_plays_only_what_had_no_grade(daemon, copied):
    file = copied / "run" / "episodes.jsonl"
    graded = [line for line in lines_of(file) if line["status"] == "graded"]
    run = await play(daemon, copied / "run")
    assert (run.complete, run.overall.mean) == (True, 1)
    assert lines_of(file)[:4] == graded
    assert [line["task"] for line in lines_of(file)[4:]] == ["row", "row"]


async def test_a_new_run_has_every_file_and_field_of_the_stored_one(tmp_path, monkeypatch):
    monkeypatch.setenv("SAMPLE_OUTAGE", "1")
    await play(ENV, tmp_path)
    for old in filter(Path.is_file, (STORED / "run").rglob("*")):
        new = tmp_path / old.relative_to(STORED / "run")
        if old.suffix:
            read = lines_of if old.suffix == ".jsonl" else lambda file: json.loads(file.read_text())
            assert fields_of(read(old)) - fields_of(read(new)) == set(), f"gone from {old.name}"
        else:
            assert new.read_bytes() == old.read_bytes()


async def test_a_run_replays(daemon):
    replayed = await capd.evals.replay(STORED / "run", daemon, episodes=[TALK, MOTION])
    assert [(one.status, one.reward) for one in replayed] == [("same", 1), ("same", 1)]


@pytest.mark.parametrize(
    ("episode", "shown"),
    [
        (TALK, ["How many lines has notes.txt?", "wc -l < notes.txt", "It has 5."]),
        (MOTION, ["Slide to 1 m.", "position"]),
        (OUTAGE, ["Say hello.", "The provider is down."]),
    ],
)
def test_the_viewer_shows_an_episode(episode, shown, tmp_path):
    file = tmp_path / "page.html"
    assert main(["view", str(STORED / "run"), "--export", episode, "--out", str(file)]) == 0
    page = file.read_text()
    data = json.dumps(json.loads(re.search(r'type="application/json">(.*?)</script>', page)[1]))
    assert [text for text in shown if text not in data] == []


def test_a_run_exports_its_chats(tmp_path):
    assert capd.rollouts.export_chat(STORED / "run", tmp_path / "chats.jsonl") == 2
    chat = lines_of(tmp_path / "chats.jsonl")[0]
    assert [turn["role"] for turn in chat["messages"]] == ["user", "assistant", "tool", "assistant"]
    assert chat["tools"][0]["function"]["name"] == "bash"


async def test_a_ladder_resumes_with_nothing_to_play(daemon, copied):
    played = []
    ladder = await capd.evals.ladder(
        daemon,
        tasks=lines_of(STORED / "tasks.jsonl")[:1],
        group=1,
        out=copied / "ladder",
        on_episode=played.append,
    )
    assert (ladder.complete, played) == (True, [])
    assert {name: run.overall.mean for name, run in ladder.runs.items()} == {
        "null": 0,
        "reference": 1,
    }
    old, new = (json.loads((top / "ladder/ladder.json").read_text()) for top in (STORED, copied))
    assert fields_of(old) - fields_of(new) == set()


def test_a_calibration_is_read_and_written_unchanged():
    file = STORED / "calibration.json"
    assert calibration.as_text(calibration.load(file)) == file.read_text()


def test_a_mapping_means_what_it_did():
    """The JSON file has the TOML file's short forms and defaults spelled out."""
    short, spelled_out = (mapping.read(STORED / f"mapping.{kind}") for kind in ("toml", "json"))
    assert mapping.combine({}, short) == mapping.combine({}, spelled_out)
