"""Episodes that were really played, on the page and exported."""

import io
import json
import shutil
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
from playwright.async_api import expect

import capd
import capd.evals
import capd.evals.robot
from tests.support import run_cli
from tests.viewer.viewing import viewer
from tests.viewer.world import MARKUP, TARGET

TALK, CLICK, TURN = "talk-r0-s0-a0", "click-r1-s0-a0", "turn-r2-s0-a0"
CLICKS = 5
STEPS = 20


async def talk(s, prompt):
    messages = [{"role": "user", "content": prompt}]
    async with capd.harnesses.attach(s, "shell") as kit:
        for thought, command in ((MARKUP, "cat notes.txt"), ("Once more.", "seq 99; false")):
            function = {"name": "bash", "arguments": json.dumps({"command": command})}
            call = {"id": command, "type": "function", "function": function}
            result = await kit.call("bash", {"command": command})
            messages.append({"role": "assistant", "content": thought, "tool_calls": [call]})
            messages.append({"role": "tool", "tool_call_id": command, "content": result.text})
    await s.shell.run("seq 20000")
    return capd.Answer(MARKUP, messages=[*messages, {"role": "assistant", "content": MARKUP}])


async def click(s):
    """Each click is on the square, in the coordinates of another view."""
    x, y = TARGET
    await s.browser.screenshot(width=200)  # the trace has not told the screen's size yet
    await s.browser.click(x / 4, y / 4)
    await s.browser.screenshot(scale=0.5, format="raw")
    await s.browser.screenshot(region=(0, 0, 50, 50))  # a close-up changes no coordinates
    await s.browser.click(x / 2, y / 2)
    await s.browser.screenshot()
    await s.browser.move(x, y)
    part = s.browser.view(200, 200, region=(550, 110, 100, 100))
    await part.screenshot()
    await part.click(100, 80)
    await s.browser.click(x, y)
    async with capd.harnesses.attach(s, "computer") as kit:
        await kit.call("computer", {"action": "screenshot"})
        await kit.call("computer", {"action": "left_click"})


async def agent(s, prompt):
    if "shell" in s.capabilities:
        return await talk(s, prompt)
    if "browser" in s.capabilities:
        await click(s)
    else:
        await s.robot.spec()
        start = (await s.robot.observe(cameras=[]))["joints"]
        for step in range(1, STEPS + 1):
            await s.robot.step(start + np.eye(6)[0] * step / 100, cameras=[])
    return ""


@pytest.fixture(scope="module")
async def run(daemon, tmp_path_factory):
    run = await capd.evals.run(daemon, agent, out=tmp_path_factory.mktemp("runs") / "played")
    assert [episode.error for episode in run.episodes] == [None] * 3
    async with capd.evals.robot.replaying(run, daemon) as replayer:
        await capd.evals.robot.render_video(replayer, run.episodes[2])
    return run


@pytest.fixture(scope="module")
async def address(run):
    async with viewer(run.folder) as address:
        yield address


@pytest.fixture(params=["served", "exported"])
def visit(request, page, address, tmp_path):
    async def visit(episode):
        await page.goto(f"{address}#/run/played/{episode}")
        if request.param == "exported":
            async with page.expect_download() as download:
                await page.get_by_text("Export as HTML").click()
            await (await download.value).save_as(tmp_path / "one.html")
            await page.goto((tmp_path / "one.html").as_uri())
            page.on("request", lambda sent: asked.append(sent.url))
        await expect(page.locator(".grade")).to_be_visible()

    asked = []
    yield visit
    assert [url for url in asked if not url.startswith("data:")] == []


async def test_a_conversation_is_woven_into_its_steps_and_stays_text(page, visit):
    await visit(TALK)
    items = page.locator("article .timeline > li")
    await expect(items).to_contain_text(
        [
            "Set-up · 1 call",
            f"userRead notes.txt. {MARKUP}",
            f"assistant{MARKUP}",
            f"cat notes.txt{MARKUP}",
            "assistantOnce more.",
            "seq 99; false",
            "seq 20000",
            f"answer{MARKUP}",
            "Grading · 1 call",
        ]
    )
    await expect(items).to_have_count(9)
    await expect(page.locator("li.failed")).to_contain_text("seq 99; false")
    await page.get_by_text("Show all 100 lines").click()
    await expect(page.locator("li.failed")).to_contain_text("98 99 [exit code 1]")
    await page.get_by_text("Grading · 1 call").click()
    await expect(page.locator(".phase").last).to_contain_text("echo grading")
    await expect(page.locator(".grade .value")).to_have_text("0.750")
    await expect(page.locator(".parts li")).to_have_text(
        ["readweight 31.000", f"{MARKUP}weight 10.000{MARKUP}"]
    )
    await expect(page.locator("main img, main b")).to_have_count(0)
    assert await page.title() == f"{TALK} · capd"


async def test_every_click_is_marked_on_what_it_hit(page, visit, run):
    assert run.episodes[1].reward == CLICKS
    await visit(CLICK)
    pictures = page.locator(".picture:has(.mark.click)")
    await expect(pictures).to_have_count(CLICKS)
    for picture in await pictures.all():
        await picture.scroll_into_view_if_needed()
        await picture.locator("img").evaluate("image => image.decode()")
        mark = await picture.locator(".mark").bounding_box()
        await picture.locator(".mark").evaluate("mark => { mark.hidden = true }")
        middle = {"x": mark["x"] + mark["width"] / 2, "y": mark["y"] + mark["height"] / 2}
        under = await page.screenshot(clip=middle | {"width": 1, "height": 1})
        red, green, _ = PIL.Image.open(io.BytesIO(under)).convert("RGB").getpixel((0, 0))
        assert red > 200 > 80 > green


async def test_a_robots_film_and_its_plots_move_together(page, visit):
    await visit(TURN)
    await expect(page.locator(".step", has_text="move")).to_contain_text("20 steps in 20 calls")
    plot = page.locator(".plot", has_text="shoulder_pan")
    await expect(plot.locator("figcaption")).to_have_text("0.00 to 0.20 rad")
    video = page.locator("video")
    await expect(video).to_have_js_property("videoWidth", 64)
    await video.evaluate("video => { video.currentTime = 0.1 }")
    await expect(page.locator(".position")).to_have_text("step 5 of 20")
    await plot.locator("svg").click()
    await expect(page.locator(".position")).to_have_text("step 10 of 20")
    assert await video.evaluate("video => video.currentTime") == pytest.approx(0.2, abs=0.01)


async def test_one_click_films_a_robot_and_a_failure_says_why(page, run, tmp_path):
    folder = shutil.copytree(
        run.folder, tmp_path / "played", ignore=shutil.ignore_patterns("*.mp4")
    )
    plan, world = json.loads((folder / "run.json").read_text()), tmp_path / "world.py"
    plan["environment"]["source"] = {"path": str(world), "sha256": ""}
    (folder / "run.json").write_text(json.dumps(plan))
    async with viewer(folder) as address:
        await page.goto(f"{address}#/run/played/{TURN}")
        await expect(page.locator(".offer")).to_contain_text(f"This runs {world}")
        await page.get_by_text("Show the video").click()
        await expect(page.locator(".offer")).to_contain_text("which is gone")
        shutil.copy(Path(__file__).with_name("world.py"), world)
        await page.get_by_text("Show the video").click()
        await expect(page.locator("video")).to_have_js_property("videoWidth", 64)


def test_the_command_exports_one_file_with_the_whole_text(run, tmp_path):
    result = run_cli("view", run.folder, "--export", TALK, cwd=tmp_path)
    assert (result.returncode, result.stdout) == (0, f"{TALK}.html\n")
    (file,) = tmp_path.iterdir()
    assert "19999\\n20000" in file.read_text()
    assert str(run.folder) not in file.read_text()
