"""The page as a screen."""

import pytest

import capd
from capd.capabilities.screen import actions
from tests.browser.pages import pixel, show

FIELD = "<textarea id=f style='width: 400px; height: 200px'></textarea>"
EVENTS = """<script>seen = []
for (const kind of ["mousedown", "mouseup", "dblclick", "keydown", "keyup"])
  addEventListener(kind, e => seen.push([kind, e.key ?? e.button, e.ctrlKey]))</script>"""


@pytest.mark.full
async def test_no_screenshot_is_older_than_the_click_before_it(s):
    await show(
        s,
        """<html style="height: 100%"><script>let n = 0
        const paint = () => document.documentElement.style.background = `rgb(${n}, 0, 0)`
        const ways = [paint, () => requestAnimationFrame(paint), () => setTimeout(paint, 20),
                      () => fetch("/cookies").then(paint)]
        onclick = () => ways[++n % 4]()</script>""",
    )
    for n in range(1, 101):
        clicked = await s.browser.click(600, 400, screenshot=n % 3 == 0)
        assert pixel(clicked.screenshot or await s.browser.screenshot(), 9, 9) == (n, 0, 0)


async def test_a_screenshot_waits_for_a_request_and_a_transition(s):
    await show(
        s,
        """<html style="height: 100%; background: #000; transition: background 0.3s"
        onclick="fetch('/slow').then(() => style.background = '#0f0')">""",
    )
    assert pixel((await s.browser.click(9, 9, screenshot=True)).screenshot, 9, 9) == (0, 255, 0)


async def test_coordinates_follow_the_screenshots_scale(s):
    await show(s, "<html style='background: red'><script>onclick = e => at = [e.x, e.y]</script>")
    half = await s.browser.screenshot(scale=0.5, format="jpeg")
    assert (half.width, half.height, half.data[:2]) == (640, 400, b"\xff\xd8")
    await s.browser.click(100, 50)
    assert await s.browser.evaluate("at") == [200, 100]
    with pytest.raises(capd.InvalidArgument, match="off the screen"):
        await s.browser.click(700, 50)
    assert (await s.browser.screenshot(format="raw")).data == b"\xff\0\0" * 1280 * 800
    assert pixel(await s.browser.screenshot(pointer=True), 202, 108) == (0, 0, 0)


async def test_any_text_is_typed_and_shortcuts_edit_it(s):
    await show(s, FIELD)
    await s.browser.click(50, 50)
    await s.browser.type(text := "x<y>Z_9 Ünï ж 😀\nnext")
    assert await s.browser.evaluate("f.value") == text
    await s.browser.key("ctrl+a ctrl+x shift+a ctrl+v BackSpace")
    assert await s.browser.evaluate("f.value") == f"A{text[:-1]}"
    await s.browser.key("F5")
    assert await s.browser.evaluate("performance.navigation.type") == 1


async def test_buttons_counts_and_modifiers_reach_the_page(s):
    await show(s, EVENTS)
    await s.browser.click(9, 9, button="right", modifiers="ctrl")
    await s.browser.click(9, 9, count=2)
    assert await s.browser.evaluate("seen") == [
        ["keydown", "Control", True],
        ["mousedown", 2, True],
        ["mouseup", 2, True],
        ["keyup", "Control", False],
        *[["mousedown", 0, False], ["mouseup", 0, False]] * 2,
        ["dblclick", 0, False],
    ]


async def test_nothing_stays_held_after_a_failed_call(s):
    await show(s, EVENTS)
    await s.browser.act([actions.key_down("ctrl"), actions.mouse_down()])
    with pytest.raises(capd.InvalidArgument, match="no key"):
        await s.browser.key("nokey")
    assert [kind for kind, *_ in await s.browser.evaluate("seen")][2:] == ["mouseup", "keyup"]


async def test_drags_drop_and_wheels_scroll_both_ways(s):
    await show(
        s,
        """<body style="margin: 0; width: 3000px; height: 3000px">
        <div draggable=true style="height: 50px">Box</div>
        <div style="height: 200px" ondragover="return false" ondrop="document.title = 'in'">""",
    )
    await s.browser.drag([(10, 10), (100, 150)])
    await s.browser.scroll(500, 500, dx=1, dy=2, screenshot=True)
    assert await s.browser.evaluate("[document.title, scrollX, scrollY]") == ["in", 120, 240]


async def test_a_drop_down_opens_in_the_picture_and_takes_a_click(s):
    options = "<option>a<option style='background: #0f0'>b"
    await show(
        s, f"<body style='margin: 0'><select id=c style='font-size: 40px; width: 200px'>{options}"
    )
    opened = await s.browser.click(20, 20, screenshot=True)
    assert pixel(opened.screenshot, 150, 125) == (0, 255, 0)
    await s.browser.click(150, 125)
    assert await s.browser.evaluate("c.value") == "b"


async def test_a_screenshot_waits_for_a_page_that_answers_after_a_timer(s):
    paint = "document.body.style.background = `rgb(${++n}, 0, 0)`"
    await show(
        s, f"<body><script>n = 0; onclick = onkeyup = () => setTimeout(() => {paint}, 250)</script>"
    )
    await s.browser.click(9, 9)
    assert pixel(await s.browser.screenshot(), 9, 9) == (1, 0, 0)
    assert pixel((await s.browser.key("a", screenshot=True)).screenshot, 9, 9) == (2, 0, 0)
