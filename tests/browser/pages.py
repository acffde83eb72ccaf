"""Pages for the browser's tests."""

import io
import itertools
import re
from pathlib import Path

import PIL.Image

SITE = "http://localhost:8000"
_SERVER = Path(__file__).with_name("web_server.py").read_text()
_NUMBERS = itertools.count()

ENV = """
import capd
from capd.capabilities import Browser, Shell

env = capd.Environment("browser", [Shell(), Browser({options})])

@env.task
class Title(capd.Task):
    async def setup(self, s):
        await s.browser.goto("data:text/html,<title>start</title><script>score = 0</script>")
        return "Set the score."

    async def grade(self, s, answer):
        return await s.browser.evaluate(answer or "score")

@env.task
class FirstTab(Title):
    async def grade(self, s, answer):
        await s.browser.switch_tab(1)
        return 1
"""


async def start_site(s):
    started = await s.shell.run(
        "cat > /tmp/site.py; python3 -IS /tmp/site.py >/dev/null 2>&1 &"
        "until (: </dev/tcp/127.0.0.1/8000) 2>/dev/null; do sleep 0.02; done",
        stdin=_SERVER,
    )
    assert started.exit_code == 0


async def publish(s, html):
    name = f"page{next(_NUMBERS)}.html"
    await s.files.write(
        name, f"<!doctype html><meta charset=utf-8><link rel=icon href=data:,>{html}"
    )
    return f"{SITE}/{name}"


async def show(s, html):
    return await s.browser.goto(await publish(s, html))


def ref(snapshot, element):
    """The reference of the one line that holds `element`."""
    (found,) = re.findall(rf"{re.escape(element)}.*?\[ref=(e\d+)\]", snapshot)
    return found


async def element(s, described):
    return s.browser.element(ref(await s.browser.snapshot(), described))


def pixel(image, x, y):
    return PIL.Image.open(io.BytesIO(image.data)).convert("RGB").getpixel((x, y))
