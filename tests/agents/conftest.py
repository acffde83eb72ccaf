import contextlib
from dataclasses import dataclass

import pytest

from capd.evals import Episode, run
from tests.agents.servers import SERVERS, ScriptedServer
from tests.agents.world import SHELL

_VARIABLES = (
    *("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY", "GOOGLE_API_KEY", "CAPD_TOKEN"),
    *("OPENAI_BASE_URL", "ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL", "ANTHROPIC_AUTH_TOKEN"),
)


@dataclass
class Played:
    episode: Episode
    trace: list
    server: ScriptedServer

    @property
    def messages(self):
        return [line["message"] for line in self.trace if line["type"] == "message"]

    @property
    def results(self):
        return [message["content"] for message in self.messages if message["role"] == "tool"]

    @property
    def ending(self):
        return self.episode.reward, self.episode.error or self.episode.stop_reason


@pytest.fixture(scope="module")
async def daemon(serve):
    return await serve(SHELL)


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    """Run folders land in the test's own folder, and no real key or proxy is in reach."""
    monkeypatch.chdir(tmp_path)
    for name in _VARIABLES:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1,localhost")


@pytest.fixture
def scripted():
    with contextlib.ExitStack() as servers:
        yield lambda kind, *script: servers.enter_context(SERVERS[kind](script))


@pytest.fixture
def play(daemon, scripted):
    """`await play("openai", *script)` plays one episode against that provider's server."""

    async def play(agent, *script, task="count", timeout=None, max_steps=None, **args):
        kind, _, model = agent.partition(":")
        server = scripted(kind, *script)
        result = await run(
            daemon,
            f"{kind}:{model or server.model}",
            tasks=[task],
            agent_args={**server.agent_args, **args},
            timeout=timeout,
            max_steps=max_steps,
        )
        (episode,) = result.episodes
        return Played(episode, list(result.trace(episode)), server)

    return play
