import pytest

import capd
from tests.desktop.scene import HostDisplay, colours, pixels, received, source, terminal
from tests.support import descendants, eventually, living


@pytest.fixture(scope="module")
def display(tmp_path_factory):
    display = HostDisplay(tmp_path_factory.mktemp("x"))
    yield display
    display.stop()


@pytest.fixture(scope="module")
async def daemon(serve, display):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XAUTHORITY", str(display.authority))
        return await serve(source(f"display={display.name!r}"))


async def test_the_first_screenshots_are_whole(display, s):
    display.run("xsetroot", "-solid", "red")
    for _ in range(2):
        image = await s.desktop.screenshot()
        assert (image.width, image.height, colours(image)) == (640, 480, {(255, 0, 0)})


async def test_it_is_driven_and_left_as_it_was(display, daemon, tmp_path):
    keyboard = display.run("xmodmap", "-pke")
    async with daemon.session() as s:
        script = "stty -icanon; cat > typed"
        argv = ["xterm", "-e", "sh", "-c", script]
        window = await s.desktop.launch(argv, cwd=tmp_path, env={"LC_ALL": "C.UTF-8"})
        await eventually((tmp_path / "typed").exists)
        await s.desktop.click(window.x + 30, window.y + 30)
        await s.desktop.type("a<ж.")
        await eventually(lambda: (tmp_path / "typed").read_bytes() == "a<ж.".encode())
        programs = [process for process in descendants(daemon.pid) if process.name() == "xterm"]
        assert programs
        with pytest.raises(capd.NotFound, match="not installed"):
            await s.desktop.launch(["no-such-editor"])
        with pytest.raises(capd.WrongState, match="outside the session"):
            await s.as_agent().desktop.launch(["xterm"])
    await eventually(lambda: not living(programs))
    assert display.run("xmodmap", "-pke") == keyboard


async def test_sessions_take_turns(daemon, s):
    await s.desktop.size()
    async with daemon.session() as other:
        with pytest.raises(capd.Unavailable, match="Another session"):
            await other.desktop.size()
        await s.close()
        assert await other.desktop.size() == (640, 480)


async def test_its_death_is_reported_and_its_return_is_noticed(display, s):
    await s.desktop.screenshot()
    display.stop()
    for _ in range(2):
        with pytest.raises(capd.Unavailable, match=display.name):
            await s.desktop.screenshot()
    display.start()
    await s.desktop.screenshot()


async def test_a_stock_viewer_sees_and_types_through_the_tunnel(serve, s, tmp_path):
    """The viewer runs on the existing display, where `s` can watch it."""
    async with (await serve(source("size=(400, 300)"))).session() as remote:
        await terminal(remote, "-bg", "#00ff00")
        async with remote.as_agent().forward("vnc") as vnc:
            assert vnc.url == f"vnc://{vnc.host}:{vnc.port}"
            viewer = ["xtigervncviewer", "-NoJPEG", "-AutoSelect=0", f"{vnc.host}::{vnc.port}"]
            window = await s.desktop.launch(viewer, env={"HOME": str(tmp_path)})
            spot = window.x + 100, window.y + 100

            async def shows_the_terminal():
                return pixels(await s.desktop.screenshot()).getpixel(spot) == (0, 255, 0)

            await eventually(shows_the_terminal)
            await s.desktop.focus(window)
            await s.desktop.click(*spot)
            await s.desktop.type("hi.")
            assert await received(remote, ".") == "hi."
