"""A real suite, on its own MuJoCo, in its own virtual environment."""

import json
import subprocess
from pathlib import Path

import pytest

import capd.sync
from tests.support import write_env
from tests.venvs import venv_with

pytestmark = [pytest.mark.full, pytest.mark.timeout(900)]

SUITE = Path(__file__).with_name("metaworld_suite.py")
TASKS = ["reach", "push", "pick-place", "drawer-open", "door-open", "peg-insert-side"]
SEEDS = list(range(10))


@pytest.fixture(scope="module")
def python():
    return venv_with("metaworld", "metaworld==3.1.*", "packaging")


@pytest.fixture(scope="module")
def daemon(python, tmp_path_factory):
    source = f"""
        import capd
        from capd.capabilities import Robot
        env = capd.Environment("metaworld", [Robot.gym("{SUITE}:make", python="{python}")])
    """
    with capd.sync.launch(write_env(tmp_path_factory.mktemp("env"), source)) as launched:
        yield launched


@pytest.fixture(scope="module")
def ask(python):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([python, "-W", "ignore", SUITE], **pipes) as experts:

        def ask(*order):
            print(json.dumps(order), file=experts.stdin, flush=True)
            return json.loads(experts.stdout.readline())

        yield ask


@pytest.mark.parametrize("task", [f"{task}-v3" for task in TASKS])
def test_the_scripted_experts_succeed_on_the_same_episodes_as_directly(daemon, ask, task):
    results = []
    with daemon.session() as s:
        for seed in SEEDS:
            seen = s.robot.reset(seed, {"env_kwargs": {"task": task}})["observation"]
            while True:
                step = s.robot.step(ask("act", task, seen.tolist()))
                seen = step.observation["observation"]
                if step.info["success"] or step.truncated:
                    break
            state = s.robot.state()
            results.append([state.success, state.steps, seen.tolist()])
    directly = ask("directly", task, SEEDS)
    assert [result[:2] for result in results] == [result[:2] for result in directly]
    assert sum(success for success, *_ in results) >= 8
    assert results == directly
