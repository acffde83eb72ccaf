"""Pages and robots: sound ones, and ones that their seed does not decide."""

from urllib.parse import quote

import numpy as np

import capd
from capd.capabilities import Browser
from capd.capabilities.robot import Backend, Box, Outcome, Robot, RobotSpec


class Slider(Backend):
    def spec(self):
        return RobotSpec(
            action=Box((1,), "float64", low=[-1], high=[1]),
            observation={"place": Box((1,), "float64")},
        )

    def reset(self, seed, options):
        self.place = np.random.default_rng(None if options.get("unseeded") else seed).random(1)
        self.goal = options.get("goal", 50)

    def step(self, action):
        self.place = self.place + action
        there = bool(abs(self.place[0]) >= self.goal)
        return Outcome(reward=float(there), terminated=there, success=there)

    def observe(self):
        return {"place": self.place}


env = capd.Environment("scenes", [Robot(Slider), Browser(size=(320, 240))])
robot = env.task(capabilities=["robot"], max_steps=60)
browser = env.task(capabilities=["browser"])


@robot
class Slide(capd.Task):
    _options = ()

    async def setup(self, s):
        await s.robot.reset(options=dict(self._options))
        return "Slide far."

    async def grade(self, s, answer):
        return float((await s.robot.state()).success)

    async def solve(self, s):
        await s.robot.play([[1.0]] * 60)


@robot
class SeedRobot(Slide):
    _options = (("unseeded", True),)


@robot
class RandomRobot(Slide):
    _options = (("goal", 2),)


@browser
class Clock(capd.Task):
    """Its page shows the time, and a part of it comes late."""

    _script = "out.append(new Date().toTimeString()); setTimeout(() => out.append('!'), 150)"

    async def setup(self, s):
        page = (
            f"<input id=field><p id=out></p><canvas id=c></canvas><script>{self._script}</script>"
        )
        await s.browser.goto(f"data:text/html,{quote(page)}")
        return "Type ok."

    async def grade(self, s, answer):
        return float(await s.browser.evaluate("field.value == 'ok' || !!window.won"))

    async def solve(self, s):
        await s.browser.click(30, 18)
        await s.browser.type("ok")


@browser
class SlowDrawing(Clock):
    """How far it has got depends on the clock. No two looks are 0.5% apart."""

    _script = (
        "const g = c.getContext('2d');"
        "setInterval(() => { g.reset(); g.fillRect(0, 0, Date.now() / 300 % 300, 150) }, 50)"
    )


@browser
class SeedPage(Clock):
    _script = "out.append(Math.random())"


@browser
class SeedCanvas(Clock):
    _script = (
        "const g = c.getContext('2d');"
        "for (let n = 0; n < 9; n++) g.fillRect(Math.random() * 280, Math.random() * 130, 20, 20)"
    )


@browser
class RandomClick(Clock):
    _script = "document.onclick = () => window.won = true"
