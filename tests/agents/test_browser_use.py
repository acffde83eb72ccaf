"""The real browser-use on the workbench, with a scripted model."""

import json
import os
import re

import pytest

import capd
from capd.evals import run
from tests.agents.servers import Fails, Reply, Use
from tests.support import ROOT, WORKBENCH, descendants, living

pytestmark = [pytest.mark.full, pytest.mark.timeout(1200)]

DESK = "http://localhost:7410"


@pytest.fixture(scope="module")
async def daemon(serve):
    return await serve(WORKBENCH)


@pytest.fixture
def play(daemon, scripted, monkeypatch):
    """The agent installs the library by itself, in a cache that is kept between runs."""
    monkeypatch.delenv("CAPD_BROWSER_USE_PYTHON", raising=False)
    monkeypatch.setenv("UV_CACHE_DIR", os.environ.get("UV_CACHE_DIR") or _uv_cache())
    monkeypatch.setenv("XDG_CACHE_HOME", str(ROOT / ".venv-cache"))

    async def play(kind, *script, task="reassign_tickets", **limits):
        server = scripted(kind, *script)
        model = server.model if kind == "chat" else f"{kind}:{server.model}"
        args = {**server.agent_args, "retries": 0}
        result = await run(daemon, f"browser-use:{model}", tasks=[task], agent_args=args, **limits)
        drivers = [p for p in living(descendants(os.getpid())) if "driver.py" in str(p.cmdline())]
        assert not drivers
        return result.episodes[0], list(result.trace(result.episodes[0]))

    return play


def _uv_cache():
    return os.path.join(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "uv")


def step(*actions):
    return {"thinking": "Hm.", "memory": "", "next_goal": "Go on.", "action": actions}


def reply(*actions):
    return Reply(Use("reply", step(*actions)))


class Clerk:
    """Does the task from what browser-use shows it."""

    def __init__(self):
        self.left = None

    def __call__(self, request):
        said = request["messages"][1]["content"]
        said = said if isinstance(said, str) else "".join(part.get("text", "") for part in said)
        page = said.rpartition("<browser_state>")[2]
        taking, leaving = re.search(r"give (\w+) each of (\w+)'s", said).groups()
        if "status=open" not in said:
            return reply({"navigate": {"url": f"{DESK}/?status=open&assignee={leaving}"}})
        if self.left is None:
            self.left = re.findall(r"^\s*(\d{4})$", page, re.MULTILINE)
            assert self.left, page
        elif "saved" not in page:
            chooser = int(re.search(r"\[(\d+)\]<select[^>]*assignee", page)[1])
            save = int(re.search(r"\[(\d+)\]<button[^>]*>\s*Save", page)[1])
            choose = {"select_dropdown": {"index": chooser, "text": taking}}
            return reply(choose, {"click": {"index": save}})
        if self.left:
            return reply({"navigate": {"url": f"{DESK}/tickets/{self.left.pop()}"}})
        done = step({"done": {"text": "Handed over.", "success": True}})
        return Reply(f"```json\n{json.dumps(done)}\n```")  # as a model without tools would


async def test_it_completes_a_task_and_its_steps_are_in_the_trace(play):
    episode, trace = await play("chat", Reply("I am not JSON."), Clerk())
    assert (episode.error, episode.reward, episode.answer) == (None, 1, "Handed over.")
    messages = [line["message"] for line in trace if line["type"] == "message"]
    assert messages[1]["content"].startswith("Error")
    steps = [message for message in messages if message["role"] == "assistant"]
    names = [[call["function"]["name"] for call in step["tool_calls"]] for step in steps]
    assert names[:3] == [["navigate"], ["navigate"], ["select_dropdown", "click"]]
    assert steps[0]["reasoning"] == "Hm."
    acts = [line for line in trace if line.get("method", "").endswith("Browser.Act")]
    assert episode.steps == len(acts) == len(steps) - 1
    assert acts[0]["responses"][0]["screenshot"]["data"].startswith(b"\x89PNG")
    assert episode.input_tokens == 10 * (len(steps) + 1)


async def test_its_steps_are_limited_on_any_provider(play):
    episode, _ = await play("anthropic", reply({"navigate": {"url": DESK}}), max_steps=1)
    assert (episode.error, episode.reward, episode.stop_reason) == (None, 0, "max_steps")


async def test_an_outage_is_an_error(play):
    episode, _ = await play("gemini", Fails(503, "Overloaded."))
    assert (episode.status, "Overloaded" in episode.error) == ("error", True)


async def test_its_process_ends_with_its_time(play):
    episode, _ = await play("chat", reply({"wait": {"seconds": 30}}), timeout=3)
    assert (episode.reward, episode.stop_reason) == (0, "timeout")


async def test_a_task_without_a_browser_is_refused_up_front(play):
    with pytest.raises(capd.InvalidArgument, match="grant one browser, unlike: search_logs"):
        await play("chat", task="search_logs")
