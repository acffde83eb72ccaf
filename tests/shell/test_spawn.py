import asyncio
import contextlib
import signal
from urllib.parse import urlsplit

import pytest

import capd


async def text_until(output, wanted):
    text = ""
    while wanted not in text:
        text += (await anext(output)).text
    return text


async def test_output_streams_while_the_process_talks(s):
    async with s.shell.spawn("echo ready; read a; echo got $a >&2; cat; exit 3") as process:
        output = process.output()
        first = await anext(output)
        assert (first.stream, first.text, await process.poll()) == ("stdout", "ready\n", None)
        await process.write("one\n")
        second = await anext(output)
        assert (second.stream, second.text) == ("stderr", "got one\n")
        await process.write(b"\xff")
        await process.close_stdin()
        assert [piece.data async for piece in output] == [b"\xff"]
        result = await process.wait()
        assert (result.exit_code, result.stdout_bytes) == (3, b"ready\n\xff")
        with pytest.raises(capd.WrongState):
            await process.write("late")


async def test_a_reader_that_keeps_up_loses_nothing(s):
    process = await s.shell.spawn("seq 1000000")
    pieces = [piece async for piece in process.output()]
    assert "".join(p.text for p in pieces) == "".join(f"{n}\n" for n in range(1, 1_000_001))
    assert not any(piece.dropped for piece in pieces)


async def test_unread_output_keeps_its_tail_and_says_what_was_dropped(s):
    process = await s.shell.spawn("head -c 1000000 /dev/zero; echo end")
    result = await process.wait()
    assert (result.truncated, len(result.stdout), result.stdout[-4:]) == (True, 200_000, "end\n")
    pieces = [piece async for piece in process.output()]
    assert (pieces[0].dropped, pieces[-1].end) == (800_004, 1_000_004)


async def test_a_process_that_nobody_reads_still_finishes(s, until):
    await s.shell.spawn("seq 1000000; touch finished")
    await until("[ -e finished ]")


async def test_another_client_attaches_by_id_and_resumes_at_an_offset(daemon, s):
    process = await s.shell.spawn("echo one; read; echo two")
    first = await anext(process.output())
    async with capd.connect(daemon.url, token=daemon.token) as other:
        again = await (await other.attach(s.id)).shell.attach(process.id)
        assert [p.text async for p in again.output(follow=False)] == ["one\n"]
        await again.write("\n")
        assert [p.text async for p in again.output(offset=first.end)] == ["two\n"]


async def test_output_resumes_over_a_dropped_connection(daemon, s):
    address, writers = urlsplit(daemon.url), []

    async def copy(reader, writer):
        with contextlib.suppress(OSError), contextlib.closing(writer):
            while data := await reader.read(65536):
                writer.write(data)

    async def relay(reader, writer):
        if address.port:
            upstream = await asyncio.open_connection(address.hostname, address.port)
        else:
            upstream = await asyncio.open_unix_connection(address.path)
        writers.append(writer)
        await asyncio.gather(copy(reader, upstream[1]), copy(upstream[0], writer))

    process = await s.shell.spawn("echo one; read; echo two")
    server = await asyncio.start_server(relay, "127.0.0.1", 0)
    url = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
    async with server, capd.connect(url, token=daemon.token) as other:
        output = (await (await other.attach(s.id)).shell.attach(process.id)).output()
        assert (await anext(output)).text == "one\n"
        for writer in writers:
            writer.transport.abort()
        await process.write("\n")
        assert [piece.text async for piece in output] == ["two\n"]


async def test_signals_reach_the_process(s):
    process = await s.shell.spawn("trap 'echo caught' USR1; echo ready; while :; do read; done")
    output = process.output()
    await text_until(output, "ready")
    await process.signal(signal.SIGUSR1)
    await process.write("\n")
    await text_until(output, "caught")
    with pytest.raises(capd.InvalidArgument):
        await process.signal("SIGNOPE")
    await process.signal("SIGTERM")
    assert (await process.wait()).exit_code == 128 + signal.SIGTERM


async def test_a_pty_has_a_size_and_takes_control_keys(s):
    process = await s.shell.spawn("stty size; read; stty size; exec cat", pty=(30, 100))
    output = process.output()
    await text_until(output, "30 100\r\n")
    await process.resize(50, 132)
    await process.write("\n")
    await text_until(output, "50 132\r\n")
    await process.write("a\n")  # bash overlooks a ^C that comes as stty ends, so wait for cat
    await text_until(output, "a\r\na\r\n")
    await process.write("\x03")
    assert (await process.wait()).exit_code == 128 + signal.SIGINT
    with pytest.raises(capd.WrongState, match="pty=True"):
        await (await s.shell.spawn("cat")).resize(1, 1)


async def test_waits_have_deadlines_and_closing_kills_the_tree(s, running):
    async with s.shell.spawn("setsid -f sleep 70; sleep 70") as process:
        with pytest.raises(capd.Timeout, match="still running"):
            await process.wait(timeout=0.2)
        with pytest.raises(capd.Timeout, match="not reading"):
            await process.write(b"x" * 500_000, timeout=0.2)
        assert await process.poll() is None
    assert await running("sleep 70") == 0
    with pytest.raises(capd.NotFound):
        await s.shell.attach(process.id)


async def test_an_agent_cannot_see_or_touch_the_controllers_processes(s):
    agent = s.as_agent().shell
    secret, own = await s.shell.spawn("cat"), await agent.spawn("cat")
    assert [p.id for p in await agent.processes()] == [own.id]
    assert [p.id for p in await s.shell.processes()] == [secret.id, own.id]
    own.id = secret.id
    attempts = [agent.attach(own.id), own.signal(9), own.kill(), own.write("x"), own.wait()]
    for attempt in (*attempts, anext(own.output())):
        with pytest.raises(capd.NotFound):
            await attempt
    await own.close()
    assert await secret.poll() is None


async def test_handles_are_bounded_and_exited_ones_make_room(s):
    processes = [await s.shell.spawn(["cat"]) for _ in range(64)]
    with pytest.raises(capd.LimitExceeded, match="64"):
        await s.shell.spawn(["cat"])
    await processes[5].kill()
    assert await processes[5].poll() == 128 + signal.SIGKILL
    await s.shell.spawn(["cat"])


async def test_a_task_can_keep_handles_from_setup_to_grade(serve):
    daemon = await serve("""
import capd
from capd.capabilities import Shell

env = capd.Environment("handles", [Shell()])

@env.task
class Keep(capd.Task):
    async def setup(self, s):
        self.process, self.terminal = await s.shell.spawn("cat"), await s.shell.terminal()
        await self.terminal.run("reward=0.5")
        return "Wait."

    async def grade(self, s, answer):
        await self.process.write((await self.terminal.run("echo $reward")).stdout)
        await self.process.close_stdin()
        return float((await self.process.wait()).stdout)
""")
    async with daemon.session() as s:
        await s.start("keep")
        assert (await s.grade("")).reward == 0.5
