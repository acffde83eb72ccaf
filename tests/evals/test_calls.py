"""Task files and the other things that a call can get wrong."""

import codecs
from pathlib import Path

import pytest

import capd
from capd.evals import run
from tests.evals.world import repeat

TEXT = '{"task": "say", "args": {"text": "é\u2028"}}\n{"task": "count", "args": null}\n'


@pytest.mark.parametrize(
    "data",
    [
        TEXT.encode(),
        TEXT.rstrip("\n").encode("utf-8-sig"),
        TEXT.replace("\n", "\r\n\r\n \t\r\n").encode(),
        TEXT.replace("\n", "\r").encode(),
        TEXT.replace("\n", "\n\ufeff").encode(),
        TEXT.encode("utf-16"),
        TEXT.encode("utf-16-le"),
        codecs.BOM_UTF16_BE + TEXT.encode("utf-16-be"),
    ],
    ids=["plain", "BOM", "CRLF", "CR", "joined", "UTF-16", "no BOM", "big-endian"],
)
async def test_a_task_file_is_read_however_it_was_saved(daemon, data):
    Path("tasks.jsonl").write_bytes(data)
    result = await run(daemon, "null", tasks="tasks.jsonl")
    assert [e.args for e in result.episodes] == [{"text": "é\u2028"}, {"n": 3}]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (b'{"task": "count"', "not valid JSON"),
        (b'["count"]', "not an object"),
        (b'{"args": {}}', '"task" must be there'),
        (b'{"task": "count", "n": 5}', "The key 'n'"),
        (b'{"task": "count", "args": [5]}', '"args" must be an object'),
        (b'{"task": "count", "args": {"n": NaN}}', "not a finite number"),
        (b'{"task": "count", "args": {"n": 1, "n": 2}}', "twice"),
        (b'{"task": "say", "args": {"text": "\xe9"}}', "not UTF-8"),
        (b'{"task": "cuont"}', "Did you mean 'count'"),
        (b'{"task": "count", "args": {"m": 5}}', "no argument 'm'"),
        (b'{"task": "count", "args": {"n": "five"}}', "Expected `int`"),
    ],
)
async def test_a_bad_line_is_named_before_anything_is_made(daemon, line, words):
    Path("tasks.jsonl").write_bytes(b'{"task": "count"}\r\n\r\n' + line + b"\r\n")
    with pytest.raises(capd.Error, match=f"tasks.jsonl, line 3: .*{words}"):
        await run(daemon, "null", tasks=Path("tasks.jsonl"), out="out")
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"target": "."}, "is a folder"),
        ({"agent": "refrence"}, "Did you mean 'reference'"),
        ({"agent": "reference", "tasks": ["count", "say"]}, "none in: say"),
        ({"agent": "null:x"}, "nothing after a colon"),
        ({"agent": "chat"}, "chat:MODEL"),
        ({"agent": "mine.py"}, "mine.py:FUNCTION"),
        ({"agent": "gone.py:f"}, "cannot be read"),
        ({"agent": "mine.py:agnet"}, "Did you mean 'agent'"),
        ({"agent": "mine.py:agent"}, "must take two arguments"),
        ({"agent": "bad.py:agent"}, r"ZeroDivisionError.*bad.py, line 1"),
        ({"agent": 5}, "An agent is"),
        ({"agent_args": {"heat": 1}}, "heat.*It takes: none"),
        ({"tasks": []}, "no task to play"),
        ({"tasks": "gone.jsonl"}, "cannot be read"),
        ({"seeds": 5}, "a range or a list"),
        ({"seeds": []}, "no seed"),
        ({"seeds": [-1]}, "from 0 to"),
        ({"seeds": [1, 1]}, "twice"),
        ({"group": 10**9}, "at most 1,000,000 episodes"),
        ({"group": 0}, "group must be"),
        ({"parallel": 0}, "parallel must be"),
        ({"timeout": float("nan")}, "timeout must be"),
        ({"max_steps": 1.5}, "max_steps must be"),
        ({"out": "mine.py"}, "is a file"),
        ({"out": "mine.py/run"}, "cannot be written"),
    ],
)
async def test_a_wrong_call_says_why_and_makes_no_run(daemon, change, words):
    Path("mine.py").write_text("async def agent(session): ...")
    Path("bad.py").write_text("1 / 0")
    with pytest.raises(capd.Error, match=words):
        await run(**{"target": daemon, "agent": repeat, **change})
    assert not Path("runs").exists()
