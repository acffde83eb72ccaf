import asyncio
import re

import pytest

import capd
from capd.capabilities.screen import actions, keys
from tests.desktop.scene import held, pixels, real_pointer, received, terminal
from tests.support import eventually

TRICKY = "x<y>Z_9 Ünï ж (a|b) ~`\\ 😀 " + "".join(map(chr, range(0x4E00, 0x4E00 + 60))) + " ÜüЖж"

# Repaints the terminal after each click, and takes its time over some.
REPAINT = r"""
import os, time, tty
tty.setraw(0)
os.write(1, b"\033[?9h\033[?25l\033[5n")
os.read(0, 4)
open("ready", "w")
for n in range(1, 101):
    os.read(0, 6)
    time.sleep(0.25 if n % 20 == 0 else 0)
    os.write(1, b"\033]11;#%02x0000\007" % n)
time.sleep(600)
"""


async def test_any_text_arrives_exactly_in_a_terminal(s):
    await terminal(s)
    await s.desktop.type(TRICKY + "\r\n")
    await s.desktop.key("Caps_Lock")
    await s.desktop.type("aB.")
    assert await received(s, ".") == TRICKY + "\naB."


async def test_any_text_arrives_exactly_in_an_editor_and_the_clipboard_goes_both_ways(s):
    await s.desktop.launch("l3afpad")
    await s.desktop.type(TRICKY)
    await s.desktop.set_clipboard(" pasted é")
    await s.desktop.key("ctrl+v", screenshot=True)
    await s.desktop.key("Control+A ctrl+c")
    assert await s.desktop.clipboard() == TRICKY + " pasted é"


async def test_a_large_clipboard_goes_both_ways_and_a_larger_one_is_refused(s):
    assert await s.desktop.clipboard() == ""
    await s.desktop.set_clipboard("é" * 400_000)
    assert (await s.shell.run("xclip -o -selection clipboard")).stdout == "é" * 400_000

    async def copied(size):
        await s.shell.run(f"yes | head -c {size} | xclip -selection clipboard")
        await eventually(lambda: has(size))
        return await s.desktop.clipboard()

    async def has(size):
        return int((await s.shell.run("xclip -o -selection clipboard | wc -c")).stdout) == size

    assert await copied(1 << 20) == "y\n" * (1 << 19)
    with pytest.raises(capd.LimitExceeded, match="1 MiB"):
        await copied(3 << 20)
    with pytest.raises(capd.LimitExceeded, match="1 MiB"):
        await s.desktop.set_clipboard("x" * (2 << 20))


@pytest.mark.parametrize(
    "spellings",
    [
        ("Return", "Enter", "enter", "\n"),
        ("Page_Down", "PageDown", "pgdn", "Next", "page down"),
        ("Left", "ArrowLeft", "left"),
        ("ctrl+a", "Control+A", "Control_L+a", "ctrlleft + a", "ControlOrMeta+KeyA"),
        ("super", "Meta", "win", "cmd"),
        ("ctrl+plus", "Control++"),
        ("less", "<"),
        ("ж", "Cyrillic_zhe", "U0436"),
    ],
)
def test_each_library_spells_the_same_key(spellings):
    assert len({repr(keys.parse(spelling)) for spelling in spellings}) == 1


async def test_keys_reach_the_program(s):
    await terminal(s)
    await s.desktop.key("A shift+b less shift+1 eacute space Up KP_7")
    await s.desktop.key(["ctrl", "b"], 2)
    await s.desktop.act([actions.key_down("shift"), actions.key("C d"), actions.key_up("shift")])
    await s.desktop.hold("z", 0.01)
    assert re.fullmatch("AB<!é \x1b\\[A7\x02\x02CDz+", await received(s, "z"))


async def test_the_mouse_reaches_the_program(s):
    script = r"stty -icanon -echo; printf '\033[?1002h\033[?1006h\033[5n'; head -c4; cat > typed"
    await s.desktop.launch(["xterm", "-e", "sh", "-c", script])
    await eventually(lambda: s.files.exists("typed"))
    await s.desktop.click(50, 50, count=2)
    await s.desktop.click(button="right", modifiers="alt")
    await s.desktop.scroll(50, 50, dy=2)
    await s.desktop.scroll(dx=-1, dy=-1)
    await s.desktop.drag([(50, 50), (200, 50), (200, 200)], button="middle")
    await s.desktop.type(".")
    events = re.findall(r"<(\d+);(\d+);(\d+)([Mm])", await received(s, "."))
    presses = [int(code) for code, _, _, kind in events if kind == "M" and int(code) & 96 != 32]
    assert presses == [0, 0, 2 + 8, 65, 65, 66, 64, 1]
    assert len({(x, y) for code, x, y, _ in events if code == "33"}) >= 4
    assert await real_pointer(s) == (200, 200)


async def test_keys_do_not_overtake_a_click_that_the_window_manager_holds(s):
    await terminal(s, name="one")
    await terminal(s, name="two")
    await s.shell.run("wm=$(pgrep -x openbox); kill -STOP $wm; (sleep 0.3; kill -CONT $wm) &")
    await s.desktop.act([actions.click(100, 100), actions.type("1")])
    assert await received(s, "1", "one") == "1"


@pytest.mark.parametrize(
    ("stall", "steps", "text"),
    [
        (1.3, [actions.click(100, 150), actions.type("1")], "end1"),
        (1.3, [actions.click(100, 150), actions.key("1")], "end1"),
        (1.3, [actions.drag([(100, 150), (2, 53)]), actions.type("1")], "1"),
        (0.3, [actions.click(100, 150), actions.click(2, 53), actions.type("1")], "1end"),
        (0.3, [actions.click(15, 53, count=2), actions.type("1")], "1"),
    ],
    ids=["type", "key", "drag", "click", "double"],
)
async def test_nothing_overtakes_a_click_that_a_slow_program_is_handling(s, stall, steps, text):
    await s.files.write("note.txt", "end")
    await s.desktop.launch(["l3afpad", "note.txt"])
    await s.shell.run(f"p=$(pgrep -x l3afpad); kill -STOP $p; (sleep {stall}; kill -CONT $p) &")
    await s.desktop.act(steps, screenshot=True)
    await s.desktop.key("ctrl+a ctrl+c")
    assert await s.desktop.clipboard() == text


@pytest.mark.full
async def test_no_screenshot_after_a_click_is_stale(s):
    await s.desktop.launch(["xterm", "-e", "python3", "-c", REPAINT])
    await eventually(lambda: s.files.exists("ready"))
    spot = {"region": (200, 200, 4, 4)}
    for n in range(1, 101):
        outcome = await s.desktop.click(50 + n, 100, screenshot=n % 2 and spot)
        image = outcome.screenshot or await s.desktop.screenshot(**spot)
        assert pixels(image).getpixel((0, 0)) == (n, 0, 0)


async def test_a_bad_action_refuses_its_whole_batch(s):
    await s.desktop.move(5, 5)
    for bad, complaint in [
        (actions.click(1280, 10), "off the screen, which is 1280 x 800"),
        (actions.move(-1, 10), "off the screen"),
        (actions.key("ctrl+entr"), "no key 'entr'. Did you mean 'enter'"),
        (actions.key("ctrl+"), "lacks a key"),
        (actions.key(""), "Name from 1"),
        (actions.click(button="thumb"), "no button 'thumb'"),
        (actions.drag([(1, 1)]), "2 to 1000 points"),
        (actions.type("a\0"), "control character"),
        (actions.wait(-1), "from 0 to 100 s"),
        (actions.scroll(dy=1e6), "at most 1000 notches"),
        (actions.Action(), "empty"),
    ]:
        with pytest.raises(capd.InvalidArgument, match=f"Action 2: .*{re.escape(complaint)}"):
            await s.desktop.act([actions.move(9, 9), bad])
    with pytest.raises(capd.LimitExceeded):
        await s.desktop.type("x" * 20_001)
    for call in (s.desktop.click("1", 2), s.desktop.click(1), s.desktop.type(None)):
        with pytest.raises(capd.InvalidArgument):
            await call
    assert await real_pointer(s) == (5, 5)


async def test_nothing_stays_pressed_after_a_failure_a_cancellation_or_the_agents_end(s):
    await s.start("look")
    desktop = s.as_agent().desktop
    press = [actions.key_down("ctrl+ж"), actions.mouse_down()]

    async def released():
        return not await held(s)

    await desktop.act(press)
    assert len(await held(s)) == 3
    with pytest.raises(capd.InvalidArgument):
        await desktop.click(5000, 0)
    assert await released()

    holding = asyncio.create_task(desktop.hold("shift", 60))
    await eventually(lambda: held(s))
    holding.cancel()
    await eventually(released)

    await desktop.act(press)
    await s.grade("")
    assert await released()
