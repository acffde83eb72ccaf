"""Both directions against the real openenv package."""

import json
import os
import subprocess
from pathlib import Path

import pytest

import capd
from tests.openenv.serving import ENV, served
from tests.support import run_cli, write_env
from tests.venvs import venv_with

pytestmark = [pytest.mark.full, pytest.mark.timeout(900)]

STOCK = Path(__file__).with_name("stock")
QUIET = {
    "DO_NOT_TRACK": "1",
    "OTEL_SDK_DISABLED": "true",
    "FASTMCP_CHECK_FOR_UPDATES": "off",
    "GRADIO_ANALYTICS_ENABLED": "False",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
}
HALVING = """
import json
import capd

async def agent(session, prompt):
    low, high = 1, 8
    async with capd.harnesses.attach(session) as kit:
        assert "less than or equal to 8" in (await kit.call("step", {"number": 9})).text
        while True:
            guess = (low + high) // 2
            seen = json.loads((await kit.call("step", {"number": guess})).text)
            if seen["done"]:
                return ""
            higher = seen["observation"]["hint"] == "higher"
            low, high = (guess + 1, high) if higher else (low, guess - 1)
"""


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    python = venv_with("openenv", "openenv==0.10.0")
    env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path_factory.mktemp("home")), **QUIET}
    return lambda script, *args: subprocess.Popen(
        [python, STOCK / script, *args], env=env, stdout=subprocess.PIPE, text=True
    )


@pytest.fixture(scope="module")
def url(start):
    with start("servers.py") as process:
        try:
            url = process.stdout.readline().strip()
            assert url
            yield url
        finally:
            process.kill()


def test_the_stock_clients_play_a_task_and_the_validator_passes(start, tmp_path):
    with (
        served(write_env(tmp_path, ENV), CAPD_OPENENV_TOKEN="open-sesame") as url,
        start("clients.py", url, "open-sesame") as clients,
    ):
        seen = json.loads(clients.stdout.read())
    assert seen["prompt"] == "How many lines has notes.txt?"
    assert (seen["right"], seen["wrong"]) == (["7", 1, True, 2], 0)
    assert "Did you mean 'count'?" in seen["refusal"]
    assert ("bash" in seen["tools"], seen["called"]) == (True, "3")
    assert seen["validator"]["passed"], seen["validator"]


def test_a_ladder_on_a_stock_server_with_one_place(url, tmp_path):
    (tmp_path / "halving.py").write_text(HALVING)
    options = "--agent", "halving.py:agent", "--seeds", "0:5", "--out", "ladder"
    result = run_cli("ladder", url, *options, cwd=tmp_path, timeout=600)
    assert result.returncode == 0, result.stdout + result.stderr
    rewards = {
        file.parent.name[:4]: [json.loads(line)["reward"] for line in file.read_text().splitlines()]
        for file in tmp_path.glob("ladder/*/episodes.jsonl")
    }
    assert (rewards["null"], rewards["halv"]) == ([0] * 20, [1] * 20)
    assert (len(rewards["rand"]), set(rewards["rand"])) == (20, {0, 1})


async def test_an_mcp_style_server_offers_its_own_tools(url, tmp_path):
    async def adder(session, prompt):
        async with capd.harnesses.attach(session) as kit:
            assert [tool.name for tool in kit.tools] == ["add"]
            assert (await kit.call("add", {"a": "one"})).is_error
            return (await kit.call("add", {"a": 2, "b": 3})).text

    run = await capd.evals.run(f"openenv:{url}/adding", adder, seeds=range(3), out=tmp_path)
    assert [(e.answer, e.reward, e.error) for e in run.episodes] == [("5", 1, None)] * 3
