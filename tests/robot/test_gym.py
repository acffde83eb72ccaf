"""Gymnasium environments as robots, and robots as Gymnasium environments."""

import shutil
import sys
from pathlib import Path

import gymnasium
import numpy as np
import psutil
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence

import capd
import capd.evals
import capd.sync
from capd.gym import RobotEnv, RobotVectorEnv
from tests.robot.gym_envs import Mirror
from tests.support import eventually, living, write_env

pytestmark = pytest.mark.filterwarnings("ignore:.*WARN")

IDS = ["CartPole-v1", "Pendulum-v1", "FrozenLake-v1", "Blackjack-v1", "HalfCheetah-v5"]
ENV = f"""
import gymnasium
import capd
from capd.capabilities import Robot
from gym_envs import Five, Mirror

LENGTH = 7

def longer(**kwargs):
    env = Five(LENGTH, **kwargs)
    return env

env = capd.Environment("gym", [
    Robot.gym(Five),
    *(Robot.gym(id, name=id.partition("-")[0]) for id in {IDS}),
    Robot.gym(Five, clock="live", control_hz=1e6, name="hurried"),
    Robot.gym(Mirror, name="mirror"),
    Robot.gym(longer, python={sys.executable!r}, name="apart"),
    Robot.gym(lambda: gymnasium.make("CartPole-v1"), python={sys.executable!r}, name="inline"),
    Robot.gym("Pendulum-v1", clock="live", control_hz=200, hold=[0], name="live"),
    Robot.gym("InvertedPendulum-v5", render_mode="rgb_array", width=64, height=48, name="seen"),
    Robot.sim("so101", scene="reach", cameras={{"front": (32, 24)}}, name="arm"),
])

@env.task
class Five_steps(capd.Task):
    async def setup(self, s):
        return "Go."

    async def grade(self, s, answer):
        state, seen = await s.robot.state(), await s.robot.observe()
        assert (state.steps, state.episode_return, seen["observation"]) == (5, 1, 5)
        return float(state.success)

    async def solve(self, s):
        await s.robot.play([[0]] * 10)
"""


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gym")
    shutil.copy(Path(__file__).with_name("gym_envs.py"), folder)
    with capd.sync.launch(write_env(folder, ENV)) as launched:
        yield launched


@pytest.fixture
def s(daemon):
    with daemon.session() as session:
        yield session


def assert_same(ours, theirs):
    if isinstance(theirs, int):  # a Discrete's value, for which Gymnasium has two types
        assert ours == theirs
    else:
        assert data_equivalence(ours, theirs, exact=True), (ours, theirs)


@pytest.mark.parametrize("id", IDS)
def test_a_trajectory_is_the_one_that_the_environment_gives_directly(s, id):
    direct, remote = gymnasium.make(id), RobotEnv(s[id.partition("-")[0]])
    assert remote.action_space == direct.action_space
    assert remote.observation_space == direct.observation_space
    direct.action_space.seed(0)
    ended, seed = True, 3
    for number in range(220):
        if ended:
            ours, theirs, seed = remote.reset(seed=seed), direct.reset(seed=seed), None
            ended = False
        else:
            action = direct.action_space.sample()
            if number % 2 and action.dtype.kind == "f":
                action = action.astype(float) / 3
            ours, theirs = remote.step(action), direct.step(action)
            assert ours[1:4] == theirs[1:4]
            ended = theirs[2] or theirs[3]
        assert_same(ours[0], theirs[0])
        assert_same(ours[-1], theirs[-1])


@pytest.mark.parametrize("name", ["inline", "Blackjack", "mirror", "seen", "arm"])
def test_the_remote_wrapper_passes_check_env(s, name):
    check_env(RobotEnv(s[name], render_mode="rgb_array" if name in ("seen", "arm") else None))


@pytest.mark.parametrize("scene", ["Reach", "PickPlace", "Push", "Stack", "Handover"])
def test_our_scenes_pass_check_env(scene):
    cameras = {"Reach": {"front": (32, 24)}, "Handover": {"wrist": (32, 24)}}.get(scene, [])
    check_env(gymnasium.make(f"capd.gym:capd/{scene}-v0", cameras=cameras, depth=True).unwrapped)


def test_a_made_scene_moves_and_looks_as_the_served_one(s):
    made, served = gymnasium.make("capd/Reach-v0", cameras={"front": (32, 24)}), RobotEnv(s["arm"])
    assert_same(made.reset(seed=4), served.reset(seed=4))
    for action in ([0.3] * 6, [9] * 6):
        assert_same(made.step(action), served.step(action))


def test_every_kind_of_space_is_carried_exactly(s):
    remote, space = RobotEnv(s["mirror"]), Mirror().action_space
    assert remote.action_space == remote.observation_space == space
    assert list(remote.action_space) == list(space)
    space.seed(0)
    actions = [space.sample() for _ in range(20)]
    for action in actions:
        seen = remote.step(action)[0]
        assert seen in space
        assert_same(seen, action)
    assert s["mirror"].play(actions).observation["text"] == actions[-1]["text"]


def test_info_arrives_with_its_numpy_values(s):
    assert s["mirror"].begin(options={"a": (1,)}).info == {"options": {"a": (1,)}}
    info = s["mirror"].step(Mirror().action_space.sample()).info
    sent = {"f": np.float32(0.1), "a": np.eye(2, dtype="i2"), 3: [np.True_, b"\xff"]}
    assert repr(info) == repr(sent | {"odd": "range(0, 2)"})


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"choice": 2}, r"\['choice'\] holds 2.*from -2 to 1"),
        ({"choice": 0.5}, "whole"),
        ({"box": [0, np.nan]}, "NaN"),
        ({"bits": [0, 1]}, "shape"),
        ({"text": "xyz"}, "Text"),
        ({"pair": (1,)}, "Tuple of 2"),
        ({"either": (2, 0)}, "from 0 to 1"),
        ({"stack": {"at": [1, 1]}}, "stack"),
        ({"graph": ([[0, 0]], [1], [[0, 1]])}, "edge links"),
        ({"extra": 1}, "keys"),
    ],
)
def test_an_action_outside_its_space_is_refused_by_name(s, change, cause):
    with pytest.raises(capd.InvalidArgument, match=cause):
        s["mirror"].step(Mirror().action_space.sample() | change)
    assert s["mirror"].state().steps == 0


def test_a_box_inside_an_action_is_clamped_by_name(s):
    step = s["mirror"].step(Mirror().action_space.sample() | {"box": [9.0, 9.0]})
    assert step.info["clamped"] == {"action['box'][0]": 2.5}


def test_a_reset_chooses_the_arguments_and_the_initial_state(s):
    for options, made in (({"env_kwargs": {"g": 2.0}}, {"g": 2.0}), (None, {})):
        direct = gymnasium.make("Pendulum-v1", **made)
        direct.reset(seed=1)
        s["Pendulum"].reset(1, options)
        assert_same(s["Pendulum"].step([1.0]).observation["observation"], direct.step([1.0])[0])
    s["FrozenLake"].reset(options={"env_kwargs": {"map_name": "8x8"}})
    assert s["FrozenLake"].spec().observation["observation"].n == 64
    state = np.linspace(0, 0.1, 18)
    seen = s["HalfCheetah"].reset(options={"initial_state": state})["observation"]
    np.testing.assert_array_equal(seen, state[1:])
    assert s["apart"].reset(options={"initial_state": 3})["observation"] == 3


@pytest.mark.parametrize(
    "options", [{"env_kwargs": {"gravity": 1}}, {"env_kwargs": 1}, {"initial_state": [0, 0]}]
)
def test_a_refused_reset_leaves_the_episode(s, options):
    before = s["Pendulum"].step([1]).observation
    with pytest.raises(capd.InvalidArgument, match=r"gravity|env_kwargs|initial_state"):
        s["Pendulum"].reset(options=options)
    assert_same(s["Pendulum"].observe(), before)
    assert s["Pendulum"].step([1]).first_step == 1


async def test_a_late_step_takes_the_holding_action(s):
    s["live"].reset(2)
    s["live"].step([1.0])
    await eventually(lambda: s["live"].state().reason)
    direct = gymnasium.make("Pendulum-v1")
    direct.reset(seed=2)
    last = [direct.step(np.array([torque]))[0] for torque in [1.0] + [0.0] * 199][-1]
    np.testing.assert_allclose(s["live"].observe()["observation"], last, atol=1e-5)


def test_rendered_frames_are_a_camera(s):
    assert s["seen"].spec().cameras == ("render",)
    first = s["seen"].reset(0)["image.render"]
    assert first.shape == (48, 64, 3)
    assert (s["seen"].play([[3]] * 3).observation["image.render"] != first).any()


async def test_an_episode_ends_on_its_last_step_and_not_at_the_next_reset(daemon, tmp_path):
    async with capd.connect(daemon.url, token=daemon.token) as connected:
        run = await capd.evals.run(connected, "reference", seeds=range(3), out=tmp_path / "run")
    assert [episode.reward for episode in run.episodes] == [1, 1, 1]


def test_success_is_remembered_when_the_episode_goes_on(s):
    assert not s["apart"].play([[0]] * 4).info["success"]
    step = s["apart"].play([[0]] * 9)
    assert (step.steps, step.info["is_success"], s["apart"].state().success) == (3, False, True)


@pytest.mark.parametrize("name", ["robot", "apart"])
def test_a_warm_worker_keeps_no_global_of_the_last_session(daemon, name):
    infos = []
    for _ in range(2):
        with daemon.session() as session:
            infos.append(session[name].begin().info)
    assert infos[0] == infos[1]
    assert infos[1]["made"] == 1


async def test_what_an_environment_starts_ends_with_its_session(daemon):
    with daemon.session() as session:
        child = psutil.Process(session.robot.begin(options={"child": True}).info["child"])
    await eventually(lambda: not living([child]))


@pytest.mark.parametrize(("fault", "cause"), [("crash", "SIGKILL"), ("raise", "gear.* in step")])
def test_a_simulators_crash_fails_one_episode(s, fault, cause):
    s.robot.reset(options={fault: True})
    with pytest.raises(capd.Crashed, match=cause):
        s.robot.step([0])
    s.robot.reset()
    assert s.robot.play([[0]] * 5).reward == 1


def test_the_live_clock_takes_no_step_after_a_crash(s):
    for _ in range(3):
        s["hurried"].reset(options={"crash on": 2})
        with pytest.raises(capd.Crashed, match="SIGKILL"):
            s["hurried"].play([[0]] * 3)


def test_a_vector_env_matches_gymnasiums_own(daemon):
    direct = gymnasium.make_vec("CartPole-v1", 3, "sync", max_episode_steps=12)
    remote = RobotVectorEnv(daemon, 3, robot="CartPole", max_episode_steps=12)
    assert_same(remote.reset(seed=5), direct.reset(seed=5))
    direct.action_space.seed(0)
    for _ in range(40):
        actions = direct.action_space.sample()
        assert_same(remote.step(actions), direct.step(actions))
    remote.close()
    assert daemon.sessions() == []


@pytest.mark.parametrize(
    ("arguments", "remedy"),
    [
        ("'CartPol-v1'", "Did you mean 'CartPole-v1'"),
        ("'absent_suite:Task-v0'", "lacks.*absent_suite"),
        ("'CartPole-v1', python='no/python'", "cannot be run"),
        ("'absent.py:make'", "cannot be read"),
    ],
)
async def test_an_environment_that_cannot_load_stops_the_daemon(serve, arguments, remedy):
    with pytest.raises(capd.Error, match=remedy):
        await serve(
            "import capd; from capd.capabilities import Robot\n"
            f"env = capd.Environment('bad', [Robot.gym({arguments})])"
        )
