import pytest

import capd
from tests.desktop.scene import held, pixels, real_pointer, received, source, terminal


@pytest.fixture(scope="module")
async def daemon(serve):
    return await serve(source("size=(1920, 1080)"))


async def test_the_model_works_in_the_pixels_of_its_picture(s):
    await s.start("look")
    async with capd.harnesses.attach(s.as_agent(), "computer") as kit:
        assert "1280 x 720" in kit.specs("anthropic")[0]["description"]
        clicked = await kit.call("computer", {"action": "left_click", "coordinate": [200, 600]})
        assert pixels(clicked.images[0]).size == (1280, 720)
        assert await real_pointer(s) == (300, 900)
        zoomed = await kit.call("computer", {"action": "zoom", "region": [0, 0, 100, 100]})
        assert pixels(zoomed.images[0]).size == (720, 720)
        assert "(200, 600)" in (await kit.call("computer", {"action": "cursor_position"})).text
    assert (await s.info()).steps == 3


async def test_each_tool_does_its_work(s):
    async with capd.harnesses.attach(s.as_agent(), "computer") as kit:
        opened = await kit.call("launch", {"command": "l3afpad"})
        assert "L3afpad" in opened.text
        for args in (
            {"action": "type", "text": "one twö\nthree"},
            {"action": "scroll", "scroll_direction": "up", "coordinate": [100, 100]},
            {"action": "hold_key", "text": "shift", "duration": 0},
            {"action": "left_click_drag", "start_coordinate": [200, 200], "coordinate": [2, 36]},
            {"action": "key", "text": "ctrl+c"},
        ):
            result = await kit.call("computer", args)
            assert (result.is_error, len(result.images)) == (False, 1)
        assert (await kit.call("clipboard")).text == "one twö\nthree"
        number = (await kit.call("windows")).text.partition(":")[0]
        assert "active" in (await kit.call("windows", {"focus": number})).text


async def test_mistakes_and_a_dead_desktop_are_results(s):
    async with capd.harnesses.attach(s.as_agent(), "computer") as kit:
        await s.shell.run("kill -9 $(pgrep -x 'Xvnc|Xtigervnc')")
        for name, args, complaint in [
            ("computer", {"action": "screenshot"}, "Xvnc"),
            ("computer", {"action": "left_click", "coordinate": [1280, 5]}, "off the screen"),
            ("computer", {"action": "key", "text": "Entre"}, "no key 'Entre'"),
            ("computer", {"action": "type"}, "needs `text`"),
            ("computer", {"action": "zoom", "region": [9, 9, 1, 1]}, "region"),
            ("computer", {"action": "dance"}, "dance"),
            ("launch", {"command": "no-such-editor"}, "not installed"),
        ]:
            result = await kit.call(name, args)
            assert result.is_error
            assert complaint in result.text


async def test_snippets_run_in_the_session(s):
    await terminal(s)
    code = """```python
import pyautogui, subprocess
pyautogui.FAILSAFE = False
pyautogui.moveTo(0, 0, duration=0.5)
pyautogui.click(x=20, y=60)
for word in ("x<y>", "Ünï ж"):
    pyautogui.typewrite(word, interval=0.05)
with pyautogui.hold("shift"):
    pyautogui.press(["a", "b"])
pyautogui.hotkey("ctrl", "b")
pyautogui.press("enter", presses=2)
pyautogui.moveRel(180, 540)
print(pyautogui.position(), pyautogui.size().width)
pyautogui.screenshot("seen.png")
subprocess.run("sleep 600 &", shell=True)
```"""
    async with capd.harnesses.attach(s.as_agent(), "pyautogui") as kit:
        result = await kit.call("pyautogui", {"code": code})
        await kit.call("pyautogui", {"code": "pass"})
    assert (result.text, result.is_error) == ("Point(x=200, y=600) 1280", False)
    assert pixels(result.images[0]).size == (1280, 720)
    assert await real_pointer(s) == (300, 900)
    assert await received(s, "\n\n") == "x<y>Ünï жAB\x02\n\n"
    assert (await s.files.read("seen.png")).startswith(b"\x89PNG")
    assert (await s.shell.run("pgrep -x sleep")).stdout
    assert len(await s.shell.processes()) == 1


async def test_a_failed_snippet_says_where_and_holds_nothing(s):
    async with capd.harnesses.attach(s.as_agent(), "pyautogui") as kit:
        for code, complaint in [
            ("pyautogui.keyDown('ctrl'); pyautogui.mouseDown()\n1 / 0", "line 2"),
            ("pyautogui.click(5000, 5)", "off the screen"),
            ("pyautogui.press('entre')", "no key"),
            ("pyautogui.clik()", "Did you mean 'click'"),
            ("pyautogui.click(z=1)", "click takes"),
            ("def", "SyntaxError"),
        ]:
            result = await kit.call("pyautogui", {"code": code})
            assert result.is_error
            assert complaint in result.text
            assert not await held(s)


async def test_without_a_shell_only_plain_calls_run(s):
    await s.start("no_shell")
    await terminal(s)
    async with capd.harnesses.attach(s.as_agent(), "pyautogui") as kit:
        code = (
            "import pyautogui, time; pyautogui.write('é.'); time.sleep(0); print(pyautogui.size())"
        )
        assert (await kit.call("pyautogui", {"code": code})).text == "(1280, 720)"
        assert await received(s, ".") == "é."
        refused = await kit.call("pyautogui", {"code": "pyautogui.write('x')\nopen('made', 'w')"})
        assert refused.is_error
        assert "Line 2" in refused.text
    assert not await s.files.exists("made")
