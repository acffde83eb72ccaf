"""`capd policy serve`."""

import asyncio
import urllib.request

import numpy as np
import pytest
from websockets.asyncio.client import connect

import capd
from capd.harnesses.vla import protocol
from tests.policy.servers import policy_file, served
from tests.policy.world import evaluate, move, told
from tests.support import run_cli

COUNTS_EPISODES = """
class policy:
    def __init__(self, start=0):
        self.episode = start

    def reset(self):
        self.episode += 1

    def infer(self, observation):
        return {"actions": [[self.episode, 0, 0]] * 10}
"""

BATCHES = """
import time

class policy:
    metadata = {"name": "doubler"}
    batched = False

    def infer_batch(self, observations):
        self.batched |= len(observations) > 1
        time.sleep(0 if self.batched else 0.3)  # for the others to arrive
        return [[[each["clock"][1] * 2, len(observations), 0]] for each in observations]
"""


async def ask(url, observation):
    async with connect(url) as socket:
        await socket.recv()
        await socket.send(
            observation if isinstance(observation, str) else protocol.pack(observation)
        )
        reply = await socket.recv()
        return reply if isinstance(reply, str) else protocol.unpack(reply)


async def test_a_policy_is_reset_between_episodes_and_no_action_is_left_over(daemon):
    async with served(policy_file(COUNTS_EPISODES), "--policy-arg", "start=0") as url:
        run = await evaluate(daemon, url, [move(ends_at=3), move(ends_at=12), move()], parallel=3)
    assert [[action[0] for action in told(e)] for e in run.episodes] == [[1] * 3, [2] * 12, [3] * 5]


async def test_copies_of_a_policy_with_state_are_never_shared(daemon):
    async with served(policy_file(COUNTS_EPISODES), "--copies", 2) as url:
        run = await evaluate(daemon, url, [move(ends_at=40)], seeds=range(4))
    numbers = [{action[0] for action in told(episode)} for episode in run.episodes]
    assert all(len(each) == 1 for each in numbers)
    assert numbers.count({1}) == 2


async def test_parallel_episodes_share_batches_and_each_gets_its_own_answer(daemon):
    async with served(policy_file(BATCHES)) as url:
        run = await evaluate(daemon, url, [move(ends_at=40)], seeds=range(4))
    for episode in run.episodes:
        luck = np.random.default_rng(episode.seed).random()
        assert {action[0] for action in told(episode)} == {2 * luck}
    assert max(action[1] for episode in run.episodes for action in told(episode)) > 1


async def test_a_bad_observation_fails_only_its_own_connection():
    good = {"clock": np.array([0, 4.0])}
    async with served(policy_file(BATCHES)) as url:
        replies = await asyncio.gather(*(ask(url, each) for each in (good, {}, good, "text", good)))
        health = await asyncio.to_thread(urllib.request.urlopen, f"http{url[2:]}/healthz")
    assert [reply["actions"][0][0] for reply in replies[::2]] == [8, 8, 8]
    assert "KeyError: 'clock'" in replies[1]
    assert "cannot be read" in replies[3]
    with health:
        assert health.status == 200


async def test_a_server_with_a_key_admits_only_those_who_have_it(daemon, monkeypatch):
    monkeypatch.setenv("CAPD_POLICY_KEY", "open-sesame")
    async with served(policy_file("def policy(observation): return [0, 0, 0]")) as url:
        assert (await evaluate(daemon, url)).overall.mean == 1
        with pytest.raises(capd.Unavailable, match="wants its API key"):
            await evaluate(daemon, url, agent_args={"api_key": "a-wrong-one"})


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["policy.py"], "FILE.py:NAME"),
        (["absent.py:policy"], "no policy file"),
        (["policy.py:polcy"], "Did you mean 'policy'"),
        (["policy.py:number"], "A policy is a function"),
        (["policy.py:agent"], "--agent policy.py:agent"),
        (["policy.py:policy", "--policy-arg", "speed=1"], "speed"),
        (["policy.py:policy", "--python", "./absent"], "cannot be run"),
        (["lerobot:./checkpoint"], "--python"),
    ],
)
def test_a_wrong_call_says_what_is_wrong(arguments, cause):
    policy_file(f"number = 3\nasync def agent(session, prompt): ...\n{COUNTS_EPISODES}")
    result = run_cli("policy", "serve", *arguments, "--listen", "127.0.0.1:0")
    assert (result.returncode, cause in result.stderr) == (2, True), result.stderr
