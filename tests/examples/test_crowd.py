"""Sessions that have a browser, a desktop and an app all at once."""

import asyncio
import os
import signal
import socket

import psutil
import pytest

import capd
from tests.support import descendants, eventually, living, write_env

ENV = """
import capd
from capd.capabilities import App, Browser, Desktop, Shell

site = App("python3 -m http.server $PORT", port=8000, ready_timeout=120)
env = capd.Environment("crowd", [Shell(), Browser(timeout=100), Desktop(), site])
"""


@pytest.fixture
def temp(tmp_path, monkeypatch):
    """The daemon's temporary folder."""
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    return tmp_path


@pytest.fixture
async def daemon(temp, tmp_path_factory):
    async with capd.launch(write_env(tmp_path_factory.mktemp("env"), ENV)) as launched:
        yield launched


async def move_in(daemon, name):
    s = await daemon.session()
    await s.app.files.write("index.html", f"<title>{name}</title>")
    await s.browser.goto("http://localhost:8000/")
    await s.browser.evaluate(
        "name => { document.cookie = name + '=1'; localStorage[name] = 1 }", name
    )
    await s.desktop.launch(["xterm", "-T", name, "-e", "sleep", "600"], timeout=100)
    await s.shell.run("sleep 600 &")
    return s


def family_of(daemon):
    return living(descendants(daemon.pid))


async def test_sigterm_ends_the_browser_the_desktop_and_all_else(daemon, temp):
    await move_in(daemon, "only")
    family = [psutil.Process(daemon.pid), *family_of(daemon)]
    for program in ("chrom", "X", "xterm", "sleep"):
        assert any(process.name().startswith(program) for process in family), program
    os.kill(daemon.pid, signal.SIGTERM)
    await eventually(lambda: not living(family[:1]), timeout=10)
    assert not living(family)
    assert not list(temp.iterdir())
    socket.create_server(("127.0.0.1", int(daemon.url.rpartition(":")[2]))).close()


@pytest.mark.full
@pytest.mark.timeout(600)
async def test_twenty_sessions_share_nothing_and_leave_nothing(daemon, temp):
    def holdings():
        process = psutil.Process(daemon.pid)
        network = process.net_connections()
        listening = {one.laddr for one in network if one.status == psutil.CONN_LISTEN}
        # The client connects again to renew leases, and keeps the lanes that its calls opened.
        lanes = [one for one in process.net_connections("unix") if one.laddr.startswith("@capd-")]
        descriptors = process.num_fds() - len(network) - len(lanes)
        return len(family_of(daemon)), descriptors, listening, sorted(temp.rglob("*"))

    async def look_around(s):
        state = await s.browser.reload()
        pictures = await s.browser.screenshot(), await s.desktop.screenshot()
        assert [picture.width for picture in pictures] == [1280, 1280]
        return {
            "tabs": [tab.title for tab in state.tabs],
            "cookies": [cookie["name"] for cookie in (await s.browser.profile())["cookies"]],
            "storage": await s.browser.evaluate("Object.keys(localStorage)"),
            "windows": [window.title for window in await s.desktop.windows()],
        }

    first = await move_in(daemon, "first")  # it starts what sessions share
    await look_around(first)
    await first.close()
    await asyncio.sleep(1)
    before = holdings()
    names = [f"tenant{number}" for number in range(20)]
    sessions = await asyncio.gather(*(move_in(daemon, name) for name in names))
    for name, seen in zip(names, await asyncio.gather(*map(look_around, sessions)), strict=True):
        assert seen == {kind: [name] for kind in seen}
    assert holdings()[2] == before[2]
    await asyncio.gather(*(s.close() for s in sessions))
    await eventually(lambda: holdings() == before)
