"""`capd eval` as a process: what it prints, its exit status, and how it dies."""

import contextlib
import json
import os
import pty
import signal
import subprocess
from pathlib import Path

import pytest

import capd
from tests.evals.world import AGENTS, ENV, lines_of, say, start_cli, write_tasks
from tests.support import CAPD, descendants, eventually, living, run_cli, write_env

OUT = Path("out")
GATED = ["--agent", "agents.py:gated", "--agent-arg", "folder=.", "--parallel", 1, "--out", OUT]


@pytest.fixture(autouse=True)
def files(elsewhere, daemon, monkeypatch):
    monkeypatch.setenv("CAPD_TOKEN", daemon.token)
    write_env(".", ENV)
    Path("agents.py").write_text(AGENTS)
    write_tasks(Path("say.jsonl"), say("1"))


@contextlib.asynccontextmanager
async def stuck_after(count, *args):
    """An eval whose agent has played `count` episodes and now waits. Later ones will not wait."""
    Path("allowed").write_text(str(count))
    with start_cli(*args) as process:
        try:
            await eventually(Path("waiting").exists, timeout=60)
            Path("allowed").write_text("1000")
            yield process
        finally:
            process.kill()


def test_the_table_is_whole_in_a_narrow_pipe(monkeypatch):
    monkeypatch.setenv("COLUMNS", "20")
    done = run_cli("eval", "env.py", "--agent", "reference", "--seeds", "2:5")
    assert done.returncode == 0
    assert "count 6 1.000 0.557 to 1.000 0" in " ".join(done.stdout.split())
    (folder,) = Path("runs").iterdir()
    assert str(folder) in done.stdout
    assert {line["seed"] for line in lines_of(folder)} == {2, 3, 4}
    assert "\x1b" not in done.stdout + done.stderr


def test_a_terminal_shows_a_progress_bar(daemon, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    ours, theirs = pty.openpty()
    with start_cli(daemon.url, "--agent", "reference", stderr=theirs) as process:
        os.close(theirs)
        shown = b""
        with contextlib.suppress(OSError), open(ours, "rb", buffering=0) as screen:
            while data := screen.read(4096):
                shown += data
        assert process.wait() == 0
    assert b"2/2" in shown
    assert b"mean 1.000" in shown


def test_json_is_alone_on_stdout(daemon):
    done = run_cli("eval", daemon.url, "--agent=agents.py:noisy", "--tasks=say.jsonl", "--json")
    report = json.loads(done.stdout)
    assert (report["complete"], report["summary"]["say"]["mean"]) == (True, 1)
    assert report["episodes"][0]["advantage"] == 0
    assert done.stderr.count("from ") == 3


def test_agent_arguments_take_their_parameters_types(daemon):
    pairs = ["text=007", "count=5", 'loose={"a": "b=c"}', "word=1", "on=true"]
    flags = [f"--agent-arg={pair}" for pair in pairs]
    run_cli("eval", daemon.url, "--agent", "agents.py:typed", *flags, "--out", OUT)
    assert lines_of(OUT)[0]["answer"] == repr(("007", 5, {"a": "b=c"}, "1", True))


def test_graders_that_fail_are_errors_and_the_rest_go_on(daemon):
    tasks = write_tasks(Path("tasks.jsonl"), say("raise", "hang", "nan", "1"))
    done = run_cli("eval", daemon.url, "--agent=agents.py:repeat", "--tasks", tasks, "--out", OUT)
    assert done.returncode == 1
    assert [e.reward for e in capd.evals.load(OUT).episodes] == [None, None, None, 1]
    assert "say 4 1.000 0.167 to 1.000 3 0.250" in " ".join(done.stdout.split())
    for words in ("the grader's bug", "3 s", "finite", "3 of 4 episodes have no grade"):
        assert words in done.stderr


@pytest.mark.parametrize(
    "flags", [["--seeds", "5"], ["--seeds", "3:3"], ["--agent-arg", "x"], ["--tasks", "env.py"]]
)
def test_a_wrong_call_is_one_line_and_status_2(daemon, flags):
    done = run_cli("eval", daemon.url, "--agent", "null", "--json", *flags)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert not Path("runs").exists()


async def test_a_killed_run_resumes_with_nothing_lost_or_doubled():
    call = ["env.py", *GATED, "--tasks", write_tasks(Path("tasks.jsonl"), say(*"abcdef"))]
    async with stuck_after(4, *call) as process:
        children = descendants(process.pid)
    await eventually(lambda: not living(children))
    before = (OUT / "episodes.jsonl").read_text()
    assert before.count("\n") == 4
    with start_cli(*call) as starting:
        await eventually(lambda: descendants(starting.pid))
        starting.kill()
    assert run_cli("eval", *call).returncode == 0
    assert Path("log").read_text().split() == [*"abcde", *"ef"]
    assert (OUT / "episodes.jsonl").read_text().startswith(before)
    assert [line["args"]["text"] for line in lines_of(OUT)] == [*"abcdef"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
async def test_an_interrupted_group_is_finished_on_resuming(daemon, number):
    call = [daemon.url, *GATED, "--tasks", "say.jsonl", "--group", 4]
    async with stuck_after(3, *call) as process:
        process.send_signal(number)
        _, stderr = process.communicate(timeout=30)
    assert process.returncode == 128 + number
    assert f"To resume, run the same command with --out {OUT.absolute()}" in stderr
    assert "Traceback" not in stderr
    assert await daemon.sessions() == []
    episodes = json.loads(run_cli("eval", *call, "--json").stdout)["episodes"]
    assert len({line["id"] for line in lines_of(OUT)}) == len(lines_of(OUT)) == 4
    assert [e["advantage"] for e in episodes] == capd.evals.advantages([1, 0, 1, 1])


async def test_a_daemon_that_dies_ends_the_run_resumably(daemon, serve, monkeypatch):
    doomed, flags = await serve(ENV), [*GATED, "--tasks", "say.jsonl", "--seeds", "0:20"]
    with monkeypatch.context() as patch:
        patch.setenv("CAPD_TOKEN", doomed.token)
        async with stuck_after(2, doomed.url, *flags) as process:
            os.kill(doomed.pid, signal.SIGKILL)
            _, stderr = process.communicate(timeout=30)
    assert process.returncode == 1
    assert "The run stopped: The daemon" in stderr
    assert [line["status"] for line in lines_of(OUT)] == ["graded", "graded", "error"]
    assert run_cli("eval", daemon.url, *flags).returncode == 0
    assert len(lines_of(OUT)) == 20


async def test_a_full_disk_stops_the_run_and_tears_no_line(daemon):
    call = ["eval", daemon.url, "--agent=null", "--tasks=say.jsonl", "--group=30", "--out", OUT]
    small_files = ["sh", "-c", 'ulimit -f 8 && exec "$@"', "sh"]
    done = subprocess.run([*small_files, *CAPD, *call], capture_output=True, text=True, timeout=120)
    assert done.returncode == 1
    assert "cannot be written" in done.stderr
    assert 0 < len(lines_of(OUT)) < 30
    assert await daemon.sessions() == []
    assert run_cli(*call).returncode == 0
    assert len(lines_of(OUT)) == 30


def test_an_agent_that_will_not_stop_is_left_behind(daemon):
    flags = ["--tasks", "say.jsonl", "--timeout", 0.2, "--out", OUT]
    done = run_cli("eval", daemon.url, "--agent", "agents.py:stubborn", *flags, timeout=60)
    assert done.returncode == 0
    assert "timeout 1" in done.stdout
    assert lines_of(OUT)[0]["reward"] == 0
