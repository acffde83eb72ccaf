"""What simulators, browsers, apps and desktops bring to a fork."""

import numpy as np
import pytest

import capd

ROBOTS = """
import os
import capd
from capd.capabilities import Robot
from capd.capabilities.robot import Backend, Box, Outcome, RobotSpec, Safety

class Noisy(Backend):
    def spec(self):
        return RobotSpec(name="noisy", action=Box((1,)), observation={"x": Box((1,))})

    def reset(self, seed, options):
        self.x = [os.getpid()]

    def step(self, action):
        return Outcome()

    def observe(self):
        return {"x": self.x}

env = capd.Environment("robots", [
    Robot.sim("so101", scene="pick_place", cameras=["front"], name="arm"),
    Robot.sim("so101", scene="handover", cameras=[], name="pair"),
    Robot.sim("so101", cameras=[], safety=Safety(max_speed=0.5), name="careful"),
    Robot.gym("Pendulum-v1", name="pendulum"),
    Robot(Noisy, name="noisy"),
])
"""
SCREENS = """
import capd
from capd.capabilities import App, Browser, Desktop, Shell

command = "echo started >> starts; [ ! -e corrupt ] && exec python3 -m http.server 8000"
app = App(command, port=8000)
env = capd.Environment("screens", [Shell(), app, Browser(evaluate=False), Desktop()])

@env.task
class Look(capd.Task):
    async def setup(self, s):
        return "Go."

    async def grade(self, s, answer):
        await s.browser.switch_tab(99)
        return 1

@env.task
class Seed(Look):
    async def prepare(self, s):
        await s.app.run("touch database")
"""
DATABASE = """async (write) => {
  const done = request => new Promise(ok => { request.onsuccess = () => ok(request.result); });
  const opening = indexedDB.open("d");
  opening.onupgradeneeded = () => opening.result.createObjectStore("s");
  const transaction = (await done(opening)).transaction("s", "readwrite");
  const ended = new Promise(ok => { transaction.oncomplete = ok; });
  if (write) transaction.objectStore("s").put(write, "k");
  const value = await done(transaction.objectStore("s").get("k"));
  await ended;
  return value;
}"""


@pytest.fixture(scope="module")
async def robots(serve):
    return await serve(ROBOTS)


@pytest.fixture(scope="module")
async def screens(serve):
    return await serve(SCREENS)


def exactly(value):
    if isinstance(value, dict):
        return {name: exactly(part) for name, part in value.items()}
    return value.tobytes() if isinstance(value, np.ndarray) else value


async def trajectory(robot, actions, cameras):
    seen = [exactly(await robot.observe(cameras=cameras))]
    for action in actions:
        step = await robot.step(action, cameras=[])
        seen.append((exactly(step.observation), step.reward, step.terminated, step.truncated))
    state = await robot.state()
    seen += [exactly(await robot.observe(cameras=cameras)), state.steps, state.episode_return]
    return [*seen, exactly(await robot.reset(cameras=[]))]  # the random stream came along too


@pytest.mark.parametrize(
    ("name", "options", "cameras"),
    [
        ("arm", {"randomize": True}, ["front"]),
        *((name, None, []) for name in ("arm", "pair", "careful", "pendulum")),
    ],
)
async def test_a_forked_simulation_agrees_with_its_parent_bit_for_bit(
    robots, name, options, cameras
):
    async with robots.session(seed=3) as s:
        space = (await s[name].spec()).action
        rng = np.random.default_rng(0)
        actions = rng.uniform(space.low, space.high, (10, *space.shape)).repeat(12, axis=0)
        await s[name].reset(options=options, cameras=[])
        await s[name].play(actions[:60], cameras=[])
        checkpoint = await s.checkpoint()
        async with s.fork() as child:
            expected = await trajectory(s[name], actions[60:], cameras)
            assert expected[1] != expected[2]
            assert await trajectory(child[name], actions[60:], cameras) == expected
        await s.restore(checkpoint)
        assert await trajectory(s[name], actions[60:], cameras) == expected


async def test_a_backend_that_does_not_repeat_itself_is_not_passed_off_as_a_copy(robots):
    async with robots.session() as s:
        await s["noisy"].reset()
        async with s.fork() as child:
            with pytest.raises(capd.Unsupported, match="another state"):
                await child["noisy"].observe()


async def test_what_prepare_leaves_in_an_app_is_not_lost_in_silence(screens):
    async with screens.session() as s:
        with pytest.raises(capd.TaskError, match="used the app 'app'"):
            await s.start("seed")


async def test_an_app_that_the_agent_left_unable_to_start_is_not_our_fault(screens):
    async with screens.session() as s:
        await s.start("look")
        await s.app.run("touch corrupt")
        await s.as_agent().shell.run("true")
        async with s.fork() as child:
            with pytest.raises(capd.Error, match="After the agent had acted"):
                await child.app.run("true")


async def test_a_browser_an_app_and_a_desktop_come_back(screens):
    async with screens.session() as s:
        await s.start("look")
        await s.app.run(
            "echo '<title>One</title>' > one.html; echo '<title>Two</title>' > two.html"
        )
        await s.browser.goto("http://localhost:8000/one.html")
        await s.browser.evaluate(
            "document.cookie = 'c=1'; localStorage.l = 2; sessionStorage.s = 3"
        )
        await s.browser.evaluate(DATABASE, 4)
        await s.browser.open_tab("http://localhost:8000/two.html")
        await s.browser.switch_tab(1)
        await s.desktop.screenshot()
        checkpoint = await s.checkpoint()
        assert {line.partition(":")[0] for line in checkpoint.holds} >= {"files", "app", "browser"}
        assert any(line.startswith("desktop: its windows") for line in checkpoint.lacks)
        await s.browser.evaluate("document.cookie = 'late=1'; localStorage.clear()")
        await s.browser.evaluate(DATABASE, 5)
        await s.app.run("rm one.html")

        await s.restore(checkpoint)
        tabs = (await s.browser.state()).tabs
        assert [(t.id, t.title, t.active) for t in tabs] == [(1, "One", True), (2, "Two", False)]
        stored = await s.browser.evaluate("[document.cookie, localStorage.l, sessionStorage.s]")
        assert stored == ["c=1", "2", "3"]
        assert await s.browser.evaluate(DATABASE) == 4
        assert (await s.app.run("cat starts")).stdout == "started\n" * 2
        assert (await s.desktop.screenshot()).width == 1280
        assert (await s.desktop.launch(["xterm"])).id
        async with s.fork() as child:  # a missing tab is the agent's doing there too, not an error
            assert (await child.grade()).reward == (await s.grade()).reward == 0
