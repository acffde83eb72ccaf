import io
import zlib

import PIL.Image
import pytest

import capd
from tests.desktop.scene import colours, pixels, real_pointer, source, terminal


@pytest.fixture(scope="module")
async def daemon(serve):
    return await serve(source("size=(1920, 1080)"))


async def test_every_format_shows_the_same_screen(s):
    await terminal(s, "-bg", "#ff8000")
    raw, png = await s.desktop.screenshot(format="raw"), await s.desktop.screenshot()
    assert isinstance(png, capd.Image)
    assert len(raw.data) == 6_220_800
    assert pixels(png).tobytes() == raw.data
    assert pixels(png).getpixel((200, 200)) == (255, 128, 0)
    for options in ({"scale": 0.5}, {}, {"region": (100, 100, 201, 201)}):
        jpeg = await s.desktop.screenshot(format="jpeg", **options)
        assert pixels(jpeg).getpixel((100, 100)) == pytest.approx((255, 128, 0), abs=4)


async def test_a_png_of_any_size_is_lossless_and_has_the_right_checksums(s):
    noise = "".join(f"\\033[48;5;{n};38;5;{n * 7 % 256}m{n}" for n in range(256)) * 4
    await s.desktop.launch(["xterm", "-e", "sh", "-c", f"printf '{noise}'; sleep 1000"])
    (window,) = await s.desktop.windows()
    for size in [(1, 1), (1, 2), (7, 1), (301, 203), (450, 401)]:
        for options in ({}, {"width": 97}):
            part = {"region": (window.x + 3, window.y + 5, *size), **options}
            raw = None
            while not raw or raw != await s.desktop.screenshot(format="raw", **part):
                raw = await s.desktop.screenshot(format="raw", **part)
                png = await s.desktop.screenshot(**part)
            assert pixels(png).tobytes() == raw.data
            PIL.Image.open(io.BytesIO(png.data)).verify()
            assert zlib.decompress(png.data[png.data.index(b"IDAT") + 4 : -16])


async def test_coordinates_are_pixels_of_the_callers_own_picture(s):
    agent = s.as_agent().desktop
    image = await agent.screenshot(width=1280)
    assert pixels(image).size == (1280, 720)
    await s.desktop.screenshot(scale=0.1)
    assert pixels(await agent.screenshot(region=(0, 0, 100, 100))).size == (150, 150)
    await agent.click(200, 600)
    assert await real_pointer(s) == (300, 900)
    assert await agent.pointer() == (200, 600)
    assert await s.desktop.pointer() == (30, 90)
    for point in [(1, 1), (333, 77), (1279, 719)]:
        await agent.move(*point)
        assert await agent.pointer() == point
    with pytest.raises(capd.InvalidArgument, match="1280 x 720"):
        await agent.click(1300, 10)
    await agent.screenshot()
    assert await agent.pointer() == await real_pointer(s)


async def test_a_view_fixes_the_picture_and_the_coordinates(s):
    corner = s.desktop.view(400, region=(1000, 500, 200, 100))
    assert pixels(await corner.screenshot()).size == (400, 200)
    await corner.click(100, 50)
    assert await real_pointer(s) == await s.desktop.pointer() == (1050, 525)


async def test_the_pointer_is_drawn_only_on_request(s):
    await s.desktop.move(1915, 1075)
    await s.shell.run("xsetroot -solid red")
    assert colours(await s.desktop.screenshot()) == {(255, 0, 0)}
    assert len(colours(await s.desktop.screenshot(pointer=True, region=(1910, 1070, 10, 10)))) > 1
    assert len(colours(await s.desktop.screenshot(pointer=True, region=(0, 0, 1900, 1060)))) == 1


async def test_screenshots_follow_a_change_of_size(s):
    await s.desktop.screenshot()
    assert (await s.shell.run("xrandr -s 800x600")).exit_code == 0
    assert pixels(await s.desktop.screenshot()).size == await s.desktop.size() == (800, 600)


async def test_bad_options_are_refused(s):
    for options in (
        {"format": "gif"},
        {"scale": 0},
        {"scale": 100},
        {"scale": 0.5, "width": 10},
        {"width": -1},
        {"quality": 101},
        {"region": (0, 0, 0, 5)},
        {"region": (1900, 0, 50, 50)},
        {"region": 5},
        {"colour": True},
    ):
        with pytest.raises(capd.InvalidArgument):
            await s.desktop.screenshot(**options)


async def test_the_trace_keeps_what_the_agent_saw_and_no_bulk(s):
    await s.desktop.screenshot()
    await s.shell.run("xsetroot -solid blue")
    await s.as_agent().desktop.screenshot(format="raw")
    events = [e async for e in s.trace() if e.method.endswith("Screenshot")]
    ours, theirs = (capd.Image(**{"data": b"", **e.responses[0]["screenshot"]}) for e in events)
    assert not ours.data
    assert len(theirs.data) < 100_000
    assert colours(theirs) == {(0, 0, 255)}
