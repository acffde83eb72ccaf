import json
import os
import subprocess
import sys

from tests.support import CAPD, run_cli, write_env

SYNC_PROGRAM = """
import sys, capd

with capd.sync.launch(sys.argv[1]) as daemon, daemon.session(seed=1) as s:
    s.start("count_lines", {"n": 2})
    with s.shell.terminal() as terminal:
        terminal.run("X=kept")
        print(terminal.run("echo $X").stdout.strip(), s["spare"].files.read("notes.txt"))
    with capd.sync.harnesses.attach(s.as_agent(), "shell") as kit:
        print(s.grade(kit.call("bash", {"command": "wc -l < notes.txt"}).text).reward)
    print([event.method for event in s.trace()][-1])
    try:
        s.files.read("absent")
    except capd.FileNotFound:
        print("missing")
    run = capd.sync.evals.run(daemon, "reference", out=sys.argv[2])
    print([episode.reward for episode in run.episodes])
"""


def test_a_task_is_played_through_serve_and_task(environment, tmp_path):
    variables = {name: value for name, value in os.environ.items() if name != "CAPD_TOKEN"}
    command = [*CAPD, "serve", write_env(tmp_path, environment), "--listen", "127.0.0.1:0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=variables) as server:
        try:
            url = server.stdout.readline().split(" at ")[1].split()[0]
            token = server.stdout.readline().split("CAPD_TOKEN=")[1].strip()

            def task(*args, token=token):
                return run_cli("task", *args, "--url", url, env={**variables, "CAPD_TOKEN": token})

            assert 'count_lines(n=3, style="plain")  Count a' in task("list").stdout
            assert task("list", token="wrong").returncode == 2
            assert task("start", "count_lines", "--args", "{n: 5}").returncode == 2
            assert "capd task start" in task("grade").stderr
            started = json.loads(
                task("start", "count_lines", "--args", '{"n": 5}', "--json").stdout
            )
            assert started["prompt"] == "How many lines has notes.txt?"
            assert task("grade", "--answer", "4", "--keep").stdout == "reward: 0.0\n"
            graded = task("grade", "--session", started["session"], "--answer", "5")
            assert graded.stdout == "reward: 1.0\n"
            assert "was closed" in task("grade", "--session", started["session"]).stderr
        finally:
            server.terminate()
    assert server.returncode == 0


def test_doctor_names_the_isolation_level_and_the_renderer():
    result = run_cli("doctor")
    assert result.returncode == 0
    assert "level: namespaces" in result.stdout
    assert "robot: ok" in result.stdout
    assert "EGL" in result.stdout or "OSMesa" in result.stdout


def test_the_sync_api_needs_no_await(environment, tmp_path):
    command = [
        sys.executable,
        "-c",
        SYNC_PROGRAM,
        write_env(tmp_path, environment),
        tmp_path / "run",
    ]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.stderr == ""
    assert result.stdout.splitlines() == [
        r"kept b'x\nx\n'",
        "1.0",
        "capd.v1.Session.Grade",
        "missing",
        "[1.0, 1.0]",
    ]
