"""Policies, random actions and replays on Gymnasium environments and on changing scenes."""

import gymnasium
import numpy as np
import pytest

import capd
from capd.evals.robot import export_lerobot, replaying
from tests.policy.servers import scripted
from tests.policy.world import evaluate, replayed

ENV = """
import gymnasium
import numpy as np
from gymnasium import spaces

import capd
from capd.capabilities import Robot


class Console(gymnasium.Env):
    observation_space = spaces.Discrete(2)
    action_space = spaces.Dict(
        key=spaces.Discrete(3, start=5),
        sticks=spaces.Tuple([spaces.Box(-1, 1, (2,)), spaces.MultiBinary(2)]),
    )

    def reset(self, seed=None):
        return 0, {}

    def step(self, action):
        return int(action["sticks"][1][0]), float(action in self.action_space), False, False, {}


class Grey(gymnasium.Env):
    observation_space = spaces.Dict({"image.top": spaces.Box(0, 1, (4, 5))})
    action_space = spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        return {"image.top": np.full((4, 5), 0.5, np.float32)}, {}

    def step(self, action):
        return self.reset()[0], 1, True, False, {}


robots = {"pole": "CartPole-v1", "pendulum": "Pendulum-v1", "console": Console, "grey": Grey}
robots["unmade"] = lambda: gymnasium.make("CartPole-v1", gravty=1)
arm = Robot.sim("so101", cameras=[], name="arm")
env = capd.Environment("gyms", [arm, *(Robot.gym(v, name=k) for k, v in robots.items())])


@env.task(max_steps=60)
class Play(capd.Task):
    robot: str = "pole"
    scene: str = ""

    async def setup(self, s):
        await s[self.robot].reset(options={"scene": self.scene} if self.scene else None)
        return "Play."

    async def grade(self, s, answer):
        return (await s[self.robot].state()).episode_return


@env.task(capabilities=["unmade"])
class Unprepared(capd.Task):
    async def setup(self, s):
        return "Play."

    async def grade(self, s, answer):
        return 0


@env.task(capabilities=[])
class Think(Unprepared):
    pass
"""


@pytest.fixture(scope="module")
async def gyms(serve):
    return await serve(ENV)


def on(robot, *scenes):
    tasks = [{"task": "play", "args": {"robot": robot, "scene": scene}} for scene in scenes or [""]]
    return {"tasks": tasks, "seeds": [3], "agent_args": {"robot": robot}}


@pytest.mark.parametrize(
    ("robot", "name", "policy"),
    [
        ("pole", "CartPole-v1", lambda seen: np.int64(seen[2] > 0)),
        ("pendulum", "Pendulum-v1", lambda seen: seen[1:2] / 3),
    ],
)
async def test_a_policy_earns_what_it_does_without_capd(gyms, robot, name, policy):
    direct, total = gymnasium.make(name), 0
    seen, _ = direct.reset(seed=3)
    for _ in range(60):
        seen, reward, ended, *_ = direct.step(policy(seen))
        total += reward
        if ended:
            break
    async with scripted(lambda sent, _: [policy(sent["observation"])]) as server:
        run = await evaluate(gyms, server.url, **on(robot))
    assert run.episodes[0].reward == total, run.episodes[0].error
    *_, last = await replayed(run, gyms, run.episodes[0], robot)
    assert np.array_equal(last.observation["observation"], seen)


async def test_random_fills_a_nested_action(gyms):
    run = await capd.evals.run(gyms, "random", **on("console"))
    assert run.episodes[0].reward == 60, run.episodes[0].error
    *steps, _ = await replayed(run, gyms, run.episodes[0], "console")
    assert {int(step.action["key"]) for step in steps} == {5, 6, 7}


async def test_a_replay_follows_the_scene_that_the_task_chose(gyms):
    run = await capd.evals.run(gyms, "random", **on("arm", "handover", "push"))
    async with replaying(run, gyms, robot="arm") as replayer:
        assert await export_lerobot(replayer, run.episodes[:1], "two-arms") == 1
        with pytest.raises(capd.InvalidArgument, match="one robot"):
            await export_lerobot(replayer, run.episodes, "mixed")


async def test_without_a_mapping_a_frame_of_any_form_is_sent_as_it_is(gyms):
    async with scripted(lambda *_: [1]) as server:
        run = await evaluate(gyms, server.url, **on("grey"))
    assert run.episodes[0].reward == 1, run.episodes[0].error
    assert server.seen[0]["image.top"].tolist() == [[0.5] * 5] * 4


async def test_an_environment_that_cannot_be_made_is_not_the_agents_mistake(gyms):
    (episode,) = (await capd.evals.run(gyms, "random", tasks=["unprepared"])).episodes
    assert episode.status == "error"
    assert "gravty" in episode.error


@pytest.mark.parametrize(
    ("tasks", "args", "words"),
    [
        (["unprepared", "think"], {}, "none is granted in: think. .*--tasks"),
        (["unprepared", "play"], {}, "robot=NAME.*: play grants arm and pole"),
        (["unprepared", "play"], {"robot": "pole"}, "robot=NAME.*: unprepared grants unmade.$"),
    ],
)
async def test_tasks_without_one_robot_to_drive_are_refused_before_a_run_is_made(
    gyms, tmp_path, tasks, args, words
):
    async with scripted(lambda *_: [1]) as server:
        for agent in ("random", f"vla:{server.url}"):
            with pytest.raises(capd.InvalidArgument, match=words):
                await capd.evals.run(gyms, agent, tasks=tasks, agent_args=args)
    assert not (tmp_path / "runs").exists()
