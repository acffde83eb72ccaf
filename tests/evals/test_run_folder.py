import asyncio
import functools
import json
import os
import shutil
import stat
from pathlib import Path

import pytest

import capd
from capd.evals import load, run
from tests.evals.world import ENV, lines_of, repeat, say

OUT = Path("out")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


async def test_a_run_gets_a_private_folder_that_loads_again(daemon):
    first, second = await run(daemon, "reference"), await run(daemon, "reference")
    assert first.folder != second.folder
    assert first.folder.parent == Path("runs").absolute()
    assert stat.S_IMODE(first.folder.stat().st_mode) == 0o700
    stored = json.loads((first.folder / "run.json").read_text())
    assert (stored["format"], stored["isolation"]) == (1, "namespaces")
    fixed = {"id", "group", "task", "args", "seed", "attempt", "agent", "status", "reward"}
    assert all(fixed <= line.keys() for line in lines_of(first.folder))
    assert load(first.folder).episodes == first.episodes
    assert json.loads((first.folder / "summary.json").read_text())["summary"]["count"]["mean"] == 1


async def test_a_trace_keeps_every_call_with_bulk_in_blobs(daemon):
    noise, prose = b"\xff\0" + os.urandom(5000), "é" * 20_000

    async def agent(session, prompt):
        for data in (noise, noise, b"\xff", prose):
            await session.files.write("f", data)
        await session.shell.run("echo hello")
        return capd.Answer("1", messages=[{"role": "assistant", "content": {"$blob": "../x"}}])

    result = await run(daemon, agent, tasks=["say"], out=OUT)
    (episode,) = result.episodes
    lines = list(result.trace(episode))
    assert lines[0] == {"type": "prompt", "prompt": "speak"}
    assert [line["type"] for line in lines[-3:]] == ["message", "answer", "grade"]
    assert lines[-3]["message"]["content"] == {"$blob": "../x"}
    calls = [line for line in lines if line.get("role") == "agent"]
    assert len(calls) == 5
    for call, data in zip(calls, (noise, noise, b"\xff", prose), strict=False):
        assert repr(data) in repr(call["requests"])
    assert '"hello\\n"' in (OUT / episode.trace).read_text()
    assert "agent_token" not in (OUT / episode.trace).read_text()
    assert len(list((OUT / "blobs").iterdir())) == 2


async def test_secrets_are_never_stored_and_may_change(daemon):
    async def agent(session, prompt, api_key, url, max_tokens):
        await session.shell.run(f"echo {api_key}")
        raise RuntimeError(f"{api_key} at {url}")

    for key in ("sk-first-secret", "sk-second-secret"):
        args = {"api_key": key, "url": "http://me:the-password@localhost/v1", "max_tokens": 5}
        result = await run(daemon, agent, agent_args=args, out=OUT)
        assert "RuntimeError" in result.episodes[0].error
        stored = b"".join(contents(OUT).values())
        assert key.encode() not in stored
        assert b"the-password" not in stored
    assert json.loads((OUT / "run.json").read_text())["agent"]["args"]["max_tokens"] == 5


async def test_resuming_plays_only_errors_and_what_was_torn(daemon):
    played, down = [], {"2"}

    async def agent(session, prompt):
        played.append(prompt)
        assert prompt not in down
        return prompt

    play = functools.partial(run, daemon, agent, tasks=say(*"1234"), parallel=1, out=OUT)
    assert not (await play()).complete
    before = (OUT / "episodes.jsonl").read_bytes().splitlines(keepends=True)
    (OUT / "episodes.jsonl").write_bytes(b"".join(before)[:-40])
    assert len(load(OUT).episodes) == 3
    down.clear()
    assert (await play()).complete
    assert (await play()).complete
    assert played == [*"1234", "2", "4"]
    after = (OUT / "episodes.jsonl").read_bytes().splitlines(keepends=True)
    assert after[:2] == [before[0], before[2]]
    assert sorted(line["reward"] for line in lines_of(OUT)) == [1, 2, 3, 4]


async def tuned(session, prompt, heat=0):
    return prompt


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"agent": "null", "agent_args": {}}, "another agent"),
        ({"agent_args": {"heat": 2}}, "other agent arguments"),
        ({"tasks": say("1", "1")}, "another task set"),
        ({"tasks": say("0")}, "another task set"),
        ({"seeds": [1]}, "other seeds: 0:1, not 1:2"),
        ({"group": 2}, "another group size"),
        ({"timeout": 5}, "other limits"),
        ({"max_steps": 5}, "other limits"),
    ],
)
async def test_a_run_refuses_to_mix_in_anything_else(daemon, change, words):
    call = {"agent": tuned, "agent_args": {"heat": 1}, "tasks": say("1"), "out": OUT}
    await run(daemon, **call)
    before = contents(OUT)
    with pytest.raises(capd.InvalidArgument, match=words):
        await run(daemon, **{**call, **change})
    assert contents(OUT) == before


async def test_a_run_refuses_another_environment(daemon, serve):
    await run(daemon, "null", out=OUT)
    with pytest.raises(capd.InvalidArgument, match="another environment: quiz, not other"):
        await run(await serve(ENV.replace('"quiz"', '"other"')), "null", out=OUT)


async def test_an_agent_file_may_be_mended_or_moved_but_not_swapped(daemon, caplog):
    source = "async def agent(session, prompt):\n    return {}\n"
    Path("a.py").write_text(source.format("1 / 0"))
    assert not (await run(daemon, "a.py:agent", out=OUT)).complete
    shutil.copy("a.py", "moved.py")
    await run(daemon, "moved.py:agent", out=OUT)
    for name in ("a.py", "b.py"):
        Path(name).write_text(source.format("'1'"))
    with pytest.raises(capd.InvalidArgument, match="another agent"):
        await run(daemon, "b.py:agent", out=OUT)
    assert (await run(daemon, "./a.py:agent", out=OUT)).complete
    assert "a.py has changed" in caplog.text


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("thesis.tex", "years of work", "not a run folder"),
        ("episodes.jsonl", "{}\n", "not a run folder"),
        ("run.json", '{"another": "tool"}', "not a capd run"),
        ("run.json", '{"format": 99}', "format 99.*Upgrade capd"),
    ],
)
async def test_a_folder_that_is_not_a_run_is_left_alone(daemon, name, text, words):
    OUT.mkdir()
    (OUT / name).write_text(text)
    with pytest.raises(capd.Error, match=words):
        await run(daemon, "null", out=OUT)
    with pytest.raises(capd.Error, match=words):
        load(OUT)
    assert contents(OUT) == {OUT / name: text.encode()}


async def test_a_damaged_line_is_named(daemon):
    await run(daemon, "null", out=OUT)
    file = OUT / "episodes.jsonl"
    file.write_text("oops" + file.read_text())
    with pytest.raises(capd.InvalidArgument, match="line 1, is damaged"):
        await run(daemon, "null", out=OUT)
    assert file.read_text().startswith("oops")


async def test_a_live_run_can_be_read_but_has_one_writer(daemon):
    first_done, go_on = asyncio.Event(), asyncio.Event()

    async def agent(session, prompt):
        if first_done.is_set():
            await go_on.wait()
        return prompt

    play = functools.partial(run, daemon, agent, tasks=say("1"), group=2, parallel=1, out=OUT)
    playing = asyncio.create_task(play(on_episode=lambda episode: first_done.set()))
    await first_done.wait()
    live = load(OUT)
    assert ([e.advantage for e in live.episodes], live.planned, live.complete) == ([None], 2, False)
    with pytest.raises(capd.WrongState, match="Another eval is writing"):
        await play()
    go_on.set()
    assert (await playing).complete


async def test_an_agent_cannot_see_the_run_or_the_task_file(serve, tmp_path):
    """Both lie in the folder that seeds /workspace, where nothing else would hide them."""
    Path("visible").touch()
    Path("tasks.jsonl").write_text('{"task": "count"}')
    seeded = await serve(ENV.replace("Shell()", f"Shell(workspace={str(tmp_path)!r})"))

    async def agent(session, prompt):
        return (await session.shell.run("find . -type f -size +0; ls visible")).stdout

    for out in (None, OUT):
        result = await run(seeded, agent, tasks="tasks.jsonl", out=out)
        assert result.episodes[0].answer.split() == ["./notes.txt", "visible"]


async def test_groups_are_written_with_their_advantages(daemon):
    await run(daemon, repeat, tasks=say("1", "raise"), group=2, out=OUT)
    groups = [json.loads(line) for line in (OUT / "groups.jsonl").read_text().splitlines()]
    assert [group["advantages"] for group in groups] == [[0, 0], [None, None]]
