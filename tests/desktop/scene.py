"""Programs to act on, and ways to see what they received."""

import io
import os
import subprocess

import PIL.Image

from tests.support import eventually

ENV = """
import capd
from capd.capabilities import Desktop, Shell

env = capd.Environment("desk", [Shell(), Desktop({options})])

@env.task
class Look(capd.Task):
    async def setup(self, s):
        return "Look."

    async def grade(self, s, answer):
        await s.desktop.screenshot(scale=0.25)
        titles = [window.title for window in await s.desktop.windows()]
        return capd.Grade(1.0, reason=repr([titles, await s.desktop.clipboard()]))

@env.task(capabilities=["desktop"])
class NoShell(Look):
    pass
"""

# Prints what is pressed, as the X server has it.
HELD = "xinput query-state 'Virtual core XTEST {}' | grep down"


def source(options=""):
    return ENV.format(options=options)


def pixels(image):
    if image.format == "raw":
        return PIL.Image.frombytes("RGB", (image.width, image.height), image.data)
    picture = PIL.Image.open(io.BytesIO(image.data))
    assert (picture.format.lower(), picture.size) == (image.format, (image.width, image.height))
    return picture


def colours(image):
    return {colour for _, colour in pixels(image).getcolors(1 << 24)}


async def terminal(s, *options, name="typed"):
    """An xterm that writes all its input to a file."""
    script = f"stty -icanon -echo; cat > {name}"
    window = await s.desktop.launch(["xterm", "-T", name, *options, "-e", "sh", "-c", script])
    await eventually(lambda: s.files.exists(name))
    return window


async def received(s, ending, name="typed"):
    async def text():
        typed = (await s.files.read(name)).decode(errors="replace")
        return typed.endswith(ending) and typed

    return await eventually(text)


async def real_pointer(s):
    words = (await s.shell.run("xdotool getmouselocation")).stdout.split()
    return int(words[0][2:]), int(words[1][2:])


async def held(s):
    said = await s.shell.run(f"{HELD.format('keyboard')}; {HELD.format('pointer')}")
    assert not said.stderr
    return said.stdout.split()


class HostDisplay:
    """An X server that the test starts outside capd, with a cookie and no window manager."""

    def __init__(self, folder):
        self.authority = folder / "authority"
        self.authority.write_bytes(
            b"\xff\xff\0\0\0\0\0\x12MIT-MAGIC-COOKIE-1\0\x10" + os.urandom(16)
        )
        self.name = f":{2000 + os.getpid() % 50_000}"
        self.start()

    def start(self):
        options = "-displayfd 1 -geometry 640x480 -depth 24 -rfbport -1 -noreset -extension GLX"
        argv = ["Xvnc", self.name, *options.split(), "-auth", self.authority]
        self.server = subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        assert self.server.stdout.readline()

    def run(self, *argv):
        env = {**os.environ, "DISPLAY": self.name, "XAUTHORITY": str(self.authority)}
        return subprocess.run(argv, env=env, check=True, capture_output=True, text=True).stdout

    def stop(self):
        self.server.terminate()
        self.server.communicate()
