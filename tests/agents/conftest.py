import contextlib
from dataclasses import dataclass

import pytest

from capd.evals import Episode, run
from tests.agents.servers import SERVERS, ScriptedServer
from tests.agents.world import SHELL
from tests.elsewhere import elsewhere  # noqa: F401 - a fixture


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
