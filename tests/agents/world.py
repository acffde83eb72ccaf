"""The environments that the agents' tests play, and what a scripted model needs to see in them."""

import base64
import io
import json
import re

import PIL.Image
import PIL.ImageChops

SHELL = """
import capd
from capd.capabilities import Shell

env = capd.Environment("shell", [Shell()])


@env.tool
def divide(by: int) -> float:
    "Divides 1 by a number."
    return 1 / by


@env.task
class Count(capd.Task):
    async def setup(self, s):
        await s.files.write("notes.txt", "x\\n" * 3)
        return "How many lines has notes.txt?"

    async def grade(self, s, answer):
        return float(answer.strip() == "3")


@env.task
class Touch(capd.Task):
    text: str = "Make a file called out."
    earlier: list[dict] = []

    async def setup(self, s):
        return [*self.earlier, {"role": "user", "content": self.text}]

    async def grade(self, s, answer):
        return float(await s.files.exists("out"))


@env.task
class Mend(capd.Task):
    async def setup(self, s):
        await s.files.write("add.sh", "echo $(($1 - $2))\\n")
        return "add.sh should add. Mend it, and tell me what it makes of 20 and 22."

    async def grade(self, s, answer):
        return float((await s.shell.run("sh add.sh 1 2")).stdout == "3\\n" and answer == "42")
"""

# Both screens are larger than a model is shown them, and the red target is small.
SCREENS = """
import capd
from capd.capabilities import Browser, Desktop, Shell

SIZE = (1920, 1200)
env = capd.Environment("screens", [Shell(), Browser(SIZE), Desktop(SIZE)])


@env.task(capabilities=["browser"])
class Page(capd.Task):
    async def setup(self, s):
        x, y = self.rng.randint(1400, 1800), self.rng.randint(850, 1100)
        style = f"position:fixed;left:{x}px;top:{y}px;width:40px;height:30px;background:red"
        await s.browser.goto(
            "data:text/html,<form onsubmit='document.title = q.value + size.value; return false'>"
            f"<input id=q aria-label=Word value=old style='{style};border:0'>"
            "<select id=size aria-label=Size><option value=''>S<option value=!>L</select></form>"
        )
        return "Enter the word hello in the red field."

    async def grade(self, s, answer):
        title = (await s.browser.state()).title
        return capd.Grade(float(title == "hello"), reason=title)


@env.task(capabilities=["desktop"])
class Window(capd.Task):
    async def setup(self, s):
        for name, colour, x in (("red", "red", self.rng.randint(1400, 1800)), ("b", "blue", 50)):
            place = ["-geometry", f"12x4+{x}+900", "-bg", colour, "-T", name]
            await s.desktop.launch(["xterm", *place, "-e", "sh", "-c", f"cat > {name}"])
        return "Enter the word hello in the red window."

    async def grade(self, s, answer):
        return float(b"hello\\n" in await s.files.read("red"))


@env.task
class Everything(Page):
    pass
"""

_IMAGE = re.compile(r'(?:base64,|"data": ")([A-Za-z0-9+/=]{100,})')


def images_in(request):
    found = _IMAGE.findall(json.dumps(request))
    return [PIL.Image.open(io.BytesIO(base64.b64decode(data))) for data in found]


def red_spot(request, grid=None):
    """The middle of what is red in the last image that the model was sent."""
    picture = images_in(request)[-1].convert("RGB")
    red, green, blue = picture.split()
    redness = PIL.ImageChops.subtract(red, PIL.ImageChops.lighter(green, blue))
    left, top, right, bottom = redness.point(lambda level: level > 240).getbbox()
    x, y = (left + right) // 2, (top + bottom) // 2
    return (x * grid // picture.width, y * grid // picture.height) if grid else (x, y)
