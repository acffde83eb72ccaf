"""Watching sessions: what is seen, and that nothing is changed by it."""

import asyncio
import os

import numpy as np
import pytest
from playwright.async_api import expect

from capd.client.transport import ServiceLink
from capd.core import errors
from capd.core.metadata import Envelope
from capd.protos import daemon_pb2, watch_pb2
from tests.support import eventually, run_cli
from tests.viewer.viewing import api, viewer
from tests.viewer.world import MARKUP, PAGE


@pytest.fixture(scope="module")
async def address(daemon):
    async with viewer("--url", daemon.url, token=daemon.token) as address:
        yield address


async def panes(address, session):
    return (await api(address, f"live/{session}/glance"))["panes"]


async def methods(s):
    return [event.method.rpartition(".")[2] async for event in s.trace()]


async def test_screens_cameras_and_the_terminal_are_shown_as_they_go(page, address, daemon):
    async with daemon.session() as s:
        await page.goto(address)
        await page.get_by_role("link", name=s.id).click()
        terminal = page.locator(".terminal")
        await s.files.write("notes.txt", MARKUP)
        bash = await s.shell.terminal()
        waiting = "cat notes.txt; until [ -e go ]; do sleep 0.1; done; echo fin''ished"
        command = asyncio.create_task(bash.run(waiting))
        await expect(terminal.locator(".running")).to_contain_text(MARKUP)
        await s.files.write("go", "")
        assert (await command).stdout == f"{MARKUP}finished\n"
        await expect(terminal.locator(".entry:not(.running)")).to_contain_text("finished")
        await s.shell.spawn("echo ser''ving; sleep 600")
        await expect(terminal.locator(".running")).to_contain_text("serving")

        await s.browser.goto(PAGE)
        await s.desktop.size()
        await s.robot.reset(cameras=[])
        for name, width in (("browser", 800), ("desktop", 320), ("robot · front", 64)):
            await expect(page.get_by_alt_text(name)).to_have_js_property("naturalWidth", width)
        before = await page.get_by_alt_text("browser").get_attribute("src")
        await s.browser.evaluate("document.body.style.background = 'black'")
        await expect(page.get_by_alt_text("browser")).not_to_have_attribute("src", before)
        assert await methods(s) == [
            *("WriteFile", "OpenTerminal", "WriteFile", "Run", "Spawn"),
            *("Navigate", "Info", "Reset", "Evaluate"),
        ]
    await expect(page.locator(".subtitle")).to_contain_text("was closed")
    await expect(terminal).to_contain_text("finished")


async def test_watching_starts_nothing_and_keeps_no_lease(address, daemon):
    # Without a client's session, nothing renews it.
    request = daemon_pb2.OpenSessionRequest(lease=1)
    opened = await daemon._link.call("OpenSession", request, daemon_pb2.SessionInfo)

    async def has_ended():
        await api(address, "live")
        await api(address, f"live/{opened.id}/follow")
        seen = await api(address, f"live/{opened.id}/glance")
        assert not seen.get("panes")
        return "lease of 1 s ran out" in seen.get("error", "")

    await eventually(has_ended, 60)


async def test_a_watched_simulation_agrees_bit_for_bit_with_one_that_is_not(address, daemon):
    async def play(watched):
        async with daemon.session(seed=3) as s:
            await s.start("turn")
            robot, pictures = s.as_agent().robot, [None]

            async def has_moved():
                pictures.append((await panes(address, s.id))[0]["src"])
                return pictures[-1] != pictures[-2]

            for turn in (0.6, -0.6, 0.3):
                await robot.play(np.full((15, 6), turn), cameras=[])
                if watched:
                    await eventually(has_moved, 60)
            seen = {name: part.tobytes() for name, part in (await robot.observe()).items()}
            return seen, (await s.info()).steps, await methods(s)

    assert await play(watched=True) == await play(watched=False)


async def test_a_robot_that_cannot_draw_harmlessly_shows_what_its_agent_saw(serve):
    daemon = await serve("""
        import numpy as np
        import capd
        from capd.capabilities.robot import Backend, Box, Outcome, Robot, RobotSpec

        class Counting(Backend):
            drawn = 0
            def spec(self):
                parts = {"image.eye": Box((2, 2, 3), "uint8")}
                return RobotSpec(name="counting", action=Box((1,)), observation=parts)
            def reset(self, seed, options): pass
            def step(self, action): return Outcome()
            def observe(self): return {}
            def render(self, camera):
                self.drawn += 1
                return np.full((2, 2, 3), self.drawn, np.uint8)

        env = capd.Environment("counting", [Robot(Counting)])
    """)
    async with daemon.session() as s:
        assert (await s.robot.observe())["image.eye"].max() == 1
        seen = await eventually(lambda: glance(daemon, daemon.token, s.id))
        assert seen[0].image.data == bytes([1] * 12)
        assert (await s.robot.observe())["image.eye"].max() == 2


async def glance(daemon, token, session):
    link = ServiceLink(daemon._connection, "capd.v1.Watch", Envelope(token))
    request = watch_pb2.GlanceRequest(session=session)
    return (await link.call("Glance", request, watch_pb2.GlanceResponse)).panes


async def test_each_call_is_followed_once_however_long_the_trace(address, daemon):
    async with daemon.session() as s:
        place, seen = (await api(address, f"live/{s.id}/follow"))["place"], []
        for number in range(12):
            await s.files.write(str(number), os.urandom(100_000 if number < 6 else 900_000))
            while number in (0, 1, 4, 11):
                news = await api(address, f"live/{s.id}/follow?place={place}")
                seen += [step["summary"] for step in news["steps"]]
                if place == (place := news["place"]):
                    break
        assert seen == [str(number) for number in range(12)]
        assert "no such place" in (await api(address, f"live/{s.id}/follow?place=99-0"))["error"]


async def test_an_agents_token_watches_nothing(daemon):
    async with daemon.session() as s:
        with pytest.raises(errors.PermissionDenied):
            await glance(daemon, s.agent_token, s.id)
        variables = {**os.environ, "CAPD_TOKEN": s.agent_token}
        result = await asyncio.to_thread(run_cli, "view", "--url", daemon.url, env=variables)
    assert (result.returncode, result.stdout) == (2, "")
    assert "controller's token" in result.stderr
