"""The environment of the viewer's tests."""

from urllib.parse import quote

import capd
from capd.capabilities import Browser, Desktop, Robot, Shell

MARKUP = "</script><img src=x onerror=\"document.title='ran'\"><b>bold</b> <!-- ${1}"
TARGET = (600, 150)
"""The middle of a red square, on a white page of 800 x 400."""
PAGE = "data:text/html," + quote(
    "<div style='position: fixed; left: 590px; top: 140px; width: 20px; height: 20px; "
    "background: red' onclick='window.hits = (window.hits ?? 0) + 1'></div>"
)

env = capd.Environment(
    "viewed",
    [
        Shell(),
        Browser(size=(800, 400)),
        Desktop(size=(320, 200)),
        Robot.sim("so101", cameras={"front": (64, 48)}),
    ],
)


@env.task(capabilities=["shell"])
class Talk(capd.Task):
    note: str = MARKUP

    async def setup(self, s):
        await s.files.write("notes.txt", MARKUP)
        return f"Read notes.txt. {MARKUP}"

    async def grade(self, s, answer):
        await s.shell.run("echo grading")
        parts = [capd.Part("read", 1.0, weight=3), capd.Part(MARKUP, 0.0, reason=MARKUP)]
        return capd.Grade(0.75, parts=parts, reason=MARKUP)


@env.task(capabilities=["browser"])
class Click(capd.Task):
    async def setup(self, s):
        await s.browser.goto(PAGE)
        return "Click the red square."

    async def grade(self, s, answer):
        return float(await s.browser.evaluate("window.hits"))


@env.task(capabilities=["robot"])
class Turn(capd.Task):
    async def setup(self, s):
        await s.robot.reset(cameras=[])
        return "Turn the arm."

    async def grade(self, s, answer):
        return 0.0
