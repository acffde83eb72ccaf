import asyncio
import os
import signal
from pathlib import Path

import psutil
import pytest

import capd
from capd.capabilities import Desktop
from tests.desktop.scene import colours, received, source, terminal
from tests.support import WORKBENCH, descendants, eventually, living, write_env


async def x_server(s):
    return int((await s.shell.run("pgrep -x 'Xvnc|Xtigervnc'")).stdout)


async def test_windows_are_listed_and_focused(s):
    first, second = await terminal(s, name="one"), await terminal(s, name="two")
    assert (second.title, second.program, second.active) == ("two", "XTerm", True)
    assert [window.id for window in await s.desktop.windows()] == [first.id, second.id]
    assert (await s.desktop.focus(first)).active
    await s.desktop.type("1")
    await s.desktop.click(second.x + 50, second.y + 50)
    await s.desktop.type("2")
    assert (await received(s, "1", "one"), await received(s, "2", "two")) == ("1", "2")
    with pytest.raises(capd.NotFound, match="no window 7"):
        await s.desktop.focus(7)


async def test_a_program_that_opens_no_window_is_explained_and_ended(s):
    with pytest.raises(capd.NotFound, match=r"'no-such-editor'.* not installed"):
        await s.desktop.launch(["no-such-editor"])
    with pytest.raises(capd.WrongState, match=r"status 3.*broken"):
        await s.desktop.launch("sh -c 'echo broken >&2; exit 3'")
    with pytest.raises(capd.Timeout, match="no window"):
        await s.desktop.launch(["sleep", "600"], timeout=0.2)
    assert not (await s.shell.run("pgrep -x sleep")).stdout
    for argv in ([], "", [5], "'", ["a\0"]):
        with pytest.raises(capd.InvalidArgument):
            await s.desktop.launch(argv)
    assert (await s.desktop.launch(["sh", "-c", "xterm -T late &"])).title == "late"


async def test_sessions_share_nothing_and_leave_nothing(daemon):
    async with daemon.session() as a, daemon.session() as b:
        await asyncio.gather(terminal(a), b.desktop.set_clipboard("b's"))
        assert (await b.desktop.windows(), await a.desktop.clipboard()) == ([], "")
        names = ("Xtigervnc", "Xvnc", "openbox", "xterm")
        started = [process for process in descendants(daemon.pid) if process.name() in names]
        assert len(started) == 5
    assert not living(started)


async def test_a_desktop_leaves_no_descriptor_in_the_daemon(daemon):
    async def play():
        async with daemon.session() as s:
            await terminal(s)
            await s.desktop.screenshot(pointer=True)

    def descriptors():
        process = psutil.Process(daemon.pid)
        # The client keeps a connection for each call that it has had running at once.
        lanes = [one for one in process.net_connections("unix") if one.laddr.startswith("@capd-")]
        return process.num_fds() - len(lanes)

    await play()
    before = descriptors()
    await play()
    await eventually(lambda: descriptors() <= before)


async def test_grading_keeps_the_desktop_and_the_clipboard_but_ends_the_agents_programs(s):
    await s.start("look")
    await terminal(s, name="setup")
    agent = s.as_agent().desktop
    await agent.launch("l3afpad")
    await agent.type("copied")
    await agent.key("ctrl+a ctrl+c")
    assert (await s.grade("")).reason == repr([["setup"], "copied"])


async def test_a_dead_x_server_fails_one_call_and_is_replaced(s):
    await terminal(s)
    waiting = asyncio.create_task(s.desktop.launch(["sleep", "600"]))
    await s.shell.run("until pgrep -x sleep; do sleep 0.05; done")
    await s.shell.run(f"kill -9 {await x_server(s)}")
    with pytest.raises(capd.Restarting, match=r"Xvnc.*SIGKILL"):
        await waiting
    assert await s.desktop.windows() == []
    await s.shell.run(f"kill -9 {await x_server(s)}")
    with pytest.raises(capd.Restarting, match=r"Xvnc.*SIGKILL"):
        await s.desktop.screenshot()
    await terminal(s, name="again")
    await s.desktop.type("ж.")
    assert await received(s, ".", "again") == "ж."


async def test_a_frozen_x_server_delays_nobody_else_and_is_replaced(daemon, s):
    await s.desktop.screenshot()
    await s.shell.run(f"kill -STOP {await x_server(s)}")
    stuck = asyncio.create_task(s.desktop.click(5, 5))
    async with daemon.session() as other:
        await other.desktop.screenshot()
    with pytest.raises(capd.Restarting, match="did not answer"):
        await stuck
    await s.desktop.screenshot()


async def test_a_dead_window_manager_is_restarted_with_a_note(s):
    await terminal(s)
    await s.shell.run("kill -9 $(pgrep -x openbox)")

    async def notes():
        return (await s.desktop.screenshot()).notes

    assert "window manager was killed by SIGKILL" in (await eventually(notes))[0]
    assert [window.title for window in await s.desktop.windows()] == ["typed"]


async def test_the_first_program_that_wants_the_display_starts_it(s):
    assert not (await s.shell.run("pgrep -x 'Xvnc|Xtigervnc|openbox'")).stdout
    await s.shell.spawn(["xterm", "-e", "sh", "-c", "stty -icanon; cat > typed"])
    await eventually(lambda: s.files.exists("typed"))

    async def has_the_keyboard():
        return any(window.active for window in await s.desktop.windows())

    await eventually(has_the_keyboard)
    await s.desktop.type("here.")
    assert await received(s, ".") == "here."

    await s.shell.run(f"kill -9 {await x_server(s)}")
    assert (await s.shell.run("xset q")).exit_code == 0
    assert "SIGKILL" in (await s.desktop.screenshot()).notes[0]


async def test_a_program_does_not_wait_for_a_desktop_that_cannot_start(s):
    result = await s.shell.run("rm $(readlink -f $(which Xvnc)); xset q")
    assert "unable to open display" in result.stderr


async def test_a_grader_sees_an_empty_desktop_where_the_agent_killed_it(s):
    await s.start("look")
    await terminal(s)
    await s.as_agent().shell.run(f"kill -9 {await x_server(s)}")
    assert (await s.grade("")).reason == repr([[], ""])


async def test_a_desktop_that_the_agent_removed_scores_zero(s):
    await s.start("look")
    removed = await s.as_agent().shell.run("rm $(readlink -f $(which Xvnc))")
    assert removed.exit_code == 0
    grade = await s.grade("")
    assert grade.reward == 0
    assert "cannot start" in grade.reason


NONSENSE = """#!/usr/bin/python3
import socket, os, sys
os.makedirs("/tmp/.X11-unix", exist_ok=True)
number = next(word for word in sys.argv if word.startswith(":"))[1:]
server = socket.socket(socket.AF_UNIX)
server.bind("/tmp/.X11-unix/X" + number)
server.listen()
print(number, flush=True)
client, _ = server.accept()
client.sendall(%r)
while client.recv(4096):
    pass
"""


@pytest.mark.parametrize("greeting", [b"\1" + bytes(7), b"\1" + bytes(7) + b"\1" + b"\xff" * 31])
async def test_an_x_server_that_talks_nonsense_is_the_sessions_own_fault(s, greeting):
    path = (await s.shell.run("readlink -f $(which Xvnc)")).stdout.strip()
    await s.files.write(path, NONSENSE % greeting, mode=0o755)
    with pytest.raises(capd.FileError, match="cannot start"):
        await s.desktop.screenshot()


async def test_a_killed_daemon_leaves_nothing_in_the_next_ones_way(tmp_path):
    path = write_env(tmp_path, source())
    async with capd.launch(path) as first:
        await (await first.session()).desktop.screenshot()
        started = descendants(first.pid)
        os.kill(first.pid, signal.SIGKILL)
        await eventually(lambda: not living(started))
    async with capd.launch(path) as second, second.session() as s:
        await s.shell.run("printf '%10d\\n' 1 > /tmp/.X${DISPLAY#:}-lock")
        image = await s.desktop.screenshot()
        assert (image.width, image.height, image.notes) == (1280, 800, ())


async def test_two_desktops_are_apart_and_an_agent_launches_only_what_is_listed(serve):
    daemon = await serve(source("programs=['xterm']), Desktop((640, 480), name='small'"))
    async with daemon.session() as s:
        agent = s.as_agent()
        with pytest.raises(capd.InvalidArgument, match="only these programs"):
            await agent.desktop.launch(["l3afpad"])
        await agent.desktop.launch(["xterm"])
        small = await s["small"].screenshot()
        assert (small.width, colours(small)) == (640, {(0, 0, 0)})


@pytest.mark.parametrize(
    "options",
    [
        {"size": (0, 5)},
        {"size": "big"},
        {"size": (9000, 100)},
        {"display": "zero"},
        {"display": ":0", "size": (800, 600)},
        {"programs": "xterm"},
    ],
)
def test_bad_settings_are_refused(options):
    with pytest.raises(capd.InvalidArgument):
        Desktop(**options)


async def test_the_workbench_tasks_are_solved_by_their_references_and_not_by_nothing():
    async with capd.launch(WORKBENCH) as daemon:
        for task in ("move_contact", "save_overdue"):
            for solved in (True, False):
                async with daemon.session(seed=4) as s:
                    await s.start(task)
                    grade = await s.grade(await s.solve() if solved else "")
                    assert grade.reward == solved


async def test_unisolated_sessions_still_get_a_desktop_each(serve):
    daemon = await serve(source(), unisolated=True)
    async with daemon.session() as a, daemon.session() as b:
        await terminal(a)
        assert "DISPLAY is now" in (await b.desktop.screenshot()).notes[0]
        assert await b.desktop.windows() == []
        socket = Path("/tmp/.X11-unix", (await a.shell.run("printf X${DISPLAY#:}")).stdout)
        assert socket.exists()
    assert not socket.exists()


async def test_an_x_server_that_will_not_end_leaves_no_socket_on_the_host(serve):
    daemon = await serve(source(), unisolated=True)
    async with daemon.session() as s:
        await s.desktop.screenshot()
        (server,) = (each for each in descendants(daemon.pid) if each.name().endswith("vnc"))
        number = next(word for word in server.cmdline() if word.startswith(":"))[1:]
        sockets = [Path("/tmp/.X11-unix", kind + number) for kind in ("X", "vnc")]
        assert all(path.exists() for path in sockets)
        server.suspend()
    assert not any(path.exists() for path in sockets)
