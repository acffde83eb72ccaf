"""A real model, of 135M parameters, under llama.cpp's server."""

import json
import os
import socket
import subprocess
import urllib.request
from pathlib import Path

import pytest

from capd.evals import run
from tests.support import eventually
from tests.venvs import conda_program, venv_with

pytestmark = [pytest.mark.full, pytest.mark.timeout(1200)]

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
HERE = Path(__file__).parent


def weights():
    python = venv_with("gguf", "gguf", "huggingface_hub")
    file = python.parents[1] / f"{MODEL.partition('/')[2]}.gguf"
    if not file.exists():
        quiet = {**os.environ, "HF_HUB_DISABLE_TELEMETRY": "1"}
        subprocess.run([python, HERE / "to_gguf.py", MODEL, file], check=True, env=quiet)
    return file


@pytest.fixture(scope="module")
async def url(tmp_path_factory):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    log = tmp_path_factory.mktemp("llama") / "log"
    options = f"--port {port} --ctx-size 4096 --parallel 1 --threads 1 --jinja".split()
    template = ["--chat-template-file", HERE / "tool_calls.jinja"]
    server = conda_program("llama-server", "llama-cpp", "llama.cpp=*=cpu*")
    argv = [server, "--model", weights(), *options, *template]

    def healthy():
        assert server.poll() is None, log.read_text()
        try:
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            with direct.open(f"http://127.0.0.1:{port}/health", timeout=5):
                return True
        except OSError:
            return False

    with log.open("w") as out, subprocess.Popen(argv, stdout=out, stderr=out) as server:
        try:
            await eventually(healthy, timeout=120)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


def example(id, command):
    function = {"name": "bash", "arguments": json.dumps({"command": command})}
    call = {"id": id, "type": "function", "function": function}
    return [
        {"role": "user", "content": f"Run: {command}"},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": id, "content": "[no output]"},
        {"role": "assistant", "content": "Done."},
    ]


async def play(daemon, url, **task_args):
    tasks = [{"task": "touch", "args": task_args}]
    args = {"base_url": url, "temperature": 0, "max_tokens": 60, "max_turns": 3}
    result = await run(daemon, "chat:smol", tasks=tasks, agent_args=args, timeout=600)
    return result.episodes[0]


async def test_its_tool_calls_run_and_it_is_graded(daemon, url):
    # One this small needs examples, and enough that a change in a tool's wording cannot sway it.
    commands = ("mkdir logs", "touch notes", "rm old.txt", "chmod +x go.sh", "touch a.txt")
    examples = [turn for at, line in enumerate(commands) for turn in example(f"call{at}", line)]
    episode = await play(daemon, url, text="Run: touch out", earlier=examples)
    assert (episode.error, episode.reward, episode.stop_reason) == (None, 1, "done")
    assert episode.steps >= 1
    assert episode.input_tokens > 1000 > episode.output_tokens > 0


async def test_its_full_context_window_is_graded(daemon, url):
    episode = await play(daemon, url, text="word " * 5000)
    assert (episode.status, episode.stop_reason) == ("graded", "context_full")
