"""Streams and calls through a relay that cuts, mutes and stalls their connections."""

import asyncio
import contextlib
import hashlib
import random

import grpc
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import capd
from capd.core.ledger import Ledger, framed
from capd.protos import daemon_pb2, daemon_pb2_grpc, shell_pb2
from tests.daemon.relay import Relay
from tests.support import eventually

DATA = random.Random(0).randbytes(12 << 20)
ROBOT = """
import capd
from capd.capabilities import Robot

env = capd.Environment("pendulum", [Robot.gym("Pendulum-v1")])
"""
ECHO = """
import socket
server = socket.create_server(("127.0.0.1", 8000))
open("listening", "w").close()
with server.accept()[0] as peer:
    peer.sendall(bytes(GREETING))
    while data := peer.recv(1 << 20):
        peer.sendall(data)
"""


@pytest.fixture
async def relay(daemon):
    async with Relay(daemon.url) as relay:
        yield relay


@pytest.fixture
async def far(daemon, s, relay):
    """The session `s`, through the relay."""
    async with capd.connect(relay.url, token=daemon.token, patience=20) as connection:
        yield await connection.attach(s.id)


@pytest.fixture
def cutting(far, relay):
    rng = random.Random(1)
    relay.cut_after = lambda: rng.randrange(1 << 20, 5 << 20)
    yield
    assert relay.cuts > 3


async def start_echo(s, greeting=0):
    process = await s.shell.spawn(["python3", "-c", f"GREETING = {greeting}\n{ECHO}"])
    await eventually(lambda: s.files.exists("listening"))
    return process


async def test_files_cross_whole_and_cost_one_step(s, far, cutting, tmp_path):
    await s.start("count_lines")
    files = far.as_agent().files
    await files.write("large", DATA)
    assert (await s.info()).steps == 1
    assert await s.files.read("large") == DATA
    assert await files.read("large") == DATA
    assert (await s.info()).steps == 2

    tree = {f"{n}": DATA[n : n + (n * 40_000)] for n in range(20)}
    (tmp_path / "up").mkdir()
    for name, data in tree.items():
        (tmp_path / "up" / name).write_bytes(data)
    await files.upload(tmp_path / "up", "tree")
    await files.download("tree", tmp_path / "down")
    assert {path.name: path.read_bytes() for path in (tmp_path / "down").iterdir()} == tree


async def test_a_trace_has_each_event_once(s, far, cutting):
    for n in range(24):
        await s.files.write(f"{n}", DATA[: 500_000 + n])
    assert [event async for event in far.trace()] == [event async for event in s.trace()]


async def test_spawned_output_is_neither_lost_nor_doubled(s, far, cutting):
    await s.files.write("large", DATA)
    process = await far.shell.spawn("cat large")
    assert b"".join([piece.data async for piece in process.output()]) == DATA


async def test_a_command_with_streamed_input_runs_once(s, far, cutting):
    async def inputs():
        command = shell_pb2.Command(script="echo x >> log; cat")
        yield shell_pb2.ExecInput(start=shell_pb2.SpawnRequest(command=command))
        for start in range(0, len(DATA), 100_000):
            yield shell_pb2.ExecInput(stdin=DATA[start : start + 100_000])
        yield shell_pb2.ExecInput(end=True)

    link = far._link_to("capd.v1.Shell", "shell")
    outputs = [output async for output in link.download("Exec", inputs(), shell_pb2.ExecOutput)]
    assert b"".join(output.stdout for output in outputs) == DATA
    assert outputs[-1].HasField("exit_code")
    assert await s.files.read("log") == b"x\n"


async def test_a_terminal_keeps_its_place(far, relay):
    async with far.shell.terminal() as terminal:
        running = asyncio.create_task(
            terminal.run("N=$((N+1)); touch begun; until [ -e go ]; do sleep 0.02; done")
        )
        await eventually(lambda: far.files.exists("begun"))
        relay.cut()
        await far.files.write("go", "")
        await running
        assert (await terminal.run("echo $N")).stdout == "1\n"


async def test_a_robots_chunk_is_played_once(serve):
    daemon = await serve(ROBOT)
    async with (
        Relay(daemon.url) as relay,
        capd.connect(relay.url, token=daemon.token, patience=20) as connection,
        connection.session() as s,
    ):
        await s.robot.reset(seed=1)
        actions = [[0.5]] * 40
        expected = (await s.robot.play(actions)).observation["observation"]
        await s.robot.reset(seed=1)
        relay.lose_next_reply()
        assert ((await s.robot.play(actions)).observation["observation"] == expected).all()
        assert relay.cuts == 1
        assert [event.method async for event in s.trace()].count("capd.v1.Robot.Play") == 2


async def test_a_tunnel_carries_both_ways_at_once(s, far, cutting):
    await start_echo(s)
    async with far.forward(8000) as endpoint:
        reader, writer = await asyncio.open_connection(endpoint.host, endpoint.port)
        writer.write(DATA)
        writer.write_eof()
        assert await reader.read() == DATA
        writer.close()


async def test_an_ssh_login_survives(s, far, cutting):
    async with far.forward("ssh") as endpoint:
        pipes = dict.fromkeys(("stdin", "stdout"), asyncio.subprocess.PIPE)
        ssh = await asyncio.create_subprocess_exec(*endpoint.command, "sha256sum", **pipes)
        output, _ = await ssh.communicate(DATA)
    assert (ssh.returncode, output[:64].decode()) == (0, hashlib.sha256(DATA).hexdigest())


async def test_a_stream_that_is_given_up_ends_on_the_daemon(s, far):
    echo = await start_echo(s, greeting=1)
    async with far.forward(8000) as endpoint:
        reader, writer = await asyncio.open_connection(endpoint.host, endpoint.port)
        await reader.readexactly(1)
    await echo.wait(20)
    writer.close()

    follower = (await far.shell.spawn("echo one; sleep 600")).output()
    await anext(follower)
    await follower.aclose()

    async def have_ended():
        methods = {event.method.rpartition(".")[2] async for event in s.trace()}
        return {"Tunnel", "ReadOutput"} <= methods

    await eventually(have_ended)


async def test_a_streams_errors_arrive_by_name(s, far, tmp_path):
    with pytest.raises(capd.FileNotFound):
        await far.files.download("absent", tmp_path / "absent")
    await s.start("count_lines")
    follower = (await far.as_agent().shell.spawn("echo one; sleep 600")).output()
    await anext(follower)
    await s.grade()
    with pytest.raises(capd.PermissionDenied, match="Grading"):
        await anext(follower)
    with pytest.raises(capd.PermissionDenied, match="Grading"):
        await far.as_agent().files.write("large", DATA)


async def test_a_connection_that_dies_in_silence_is_replaced(far, relay):
    process = await far.shell.spawn("echo one; read; echo two")
    follower = process.output()
    await anext(follower)
    relay.mute()
    await process.write("\n")
    assert [piece.text async for piece in follower] == ["two\n"]


async def test_a_stall_is_named_and_the_session_outlives_it(daemon, s, relay):
    async with capd.connect(relay.url, token=daemon.token) as connection:
        far = await connection.attach(s.id)
        running = asyncio.create_task(far.shell.run("sleep 1; touch begun; sleep 600"))
        await eventually(lambda: s.files.exists("begun"))
        relay.stall()
        calls = running, far.files.write("large", DATA), anext(far.trace())
        for error in await asyncio.gather(*calls, return_exceptions=True):
            assert isinstance(error, capd.Unavailable)
            assert "nothing has come from it" in str(error)
        relay.flow()

        async def is_back():
            with contextlib.suppress(capd.Unavailable):
                return (await far.shell.run("echo back")).stdout == "back\n"

        await eventually(is_back)


async def test_a_call_that_waits_for_a_stalled_connection_to_open_is_told_too(daemon, s, relay):
    async with capd.connect(relay.url, token=daemon.token, patience=1) as connection:
        far = await connection.attach(s.id)
        relay.stall()
        relay.cut()
        for _ in range(2):  # the second begins while gRPC is connecting again
            with pytest.raises(capd.Unavailable):
                await asyncio.wait_for(far.shell.run("true"), 30)


async def test_a_stalled_tunnel_closes_and_says_why(daemon, s, relay, caplog):
    await start_echo(s, greeting=1)
    async with capd.connect(relay.url, token=daemon.token) as connection:
        far = await connection.attach(s.id)
        async with far.forward(8000) as endpoint:
            reader, writer = await asyncio.open_connection(endpoint.host, endpoint.port)
            await reader.readexactly(1)
            relay.stall()
            assert await reader.read() == b""
            writer.close()
    assert "The tunnel to 8000 closed: The daemon cannot be reached" in caplog.text


async def test_a_link_too_slow_for_quick_pings_still_carries_large_messages(s, far, relay):
    """A megabyte takes longer than the quick pings wait."""
    relay.rate, data = 300_000, DATA[: 1 << 20]
    there, back = far.shell.run("cat > large", stdin=data), far.shell.run("head -c 1M /dev/zero")
    assert (await asyncio.gather(there, back))[1].stdout_bytes == bytes(len(data))
    assert await s.files.read("large") == data


async def test_a_call_goes_on_while_new_connections_are_refused(daemon, s, relay):
    async with capd.connect(relay.url, token=daemon.token) as connection:
        far = await connection.attach(s.id)
        relay.refuse_new()
        assert (await far.shell.run("sleep 4; echo done")).stdout == "done\n"


def test_the_daemon_refuses_frames_that_break_the_rules(daemon, s):
    def refusal(*frames, **fields):
        call = {"method": "/capd.v1.Shell/Exec", "token": s.agent_token} | fields.pop("call")
        first = daemon_pb2.StreamFrame(call=daemon_pb2.Call(**call), **fields)
        metadata = [("authorization", f"Bearer {s.agent_token}")]
        with pytest.raises(grpc.RpcError) as raised:
            list(stub.Stream(iter([first, *frames]), metadata=metadata, timeout=20))
        return raised.value.details()

    with grpc.insecure_channel(daemon.url.removeprefix("grpc://")) as channel:
        stub = daemon_pb2_grpc.DaemonStub(channel)
        assert "needs a method and a request id" in refusal(call={})
        assert "given up" in refusal(call={"request_id": "a"}, resume=True)
        assert "from frame 9" in refusal(call={"request_id": "b"}, taken=9)
        assert "not run again" in refusal(call={"request_id": "b"})
        unary = {"request_id": "c", "method": "/capd.v1.Shell/Run"}
        assert "no streaming call" in refusal(call=unary)


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.sampled_from([0, 1, 700_000, 3_000_000]), max_size=12),
    st.lists(st.sampled_from(["there", "there", "back", "take", "take", "cut"]), max_size=80),
)
def test_a_ledger_delivers_each_message_once_whatever_is_cut(sizes, moves):
    messages = [bytes([n]) * size for n, size in enumerate(sizes)]
    sender, receiver, unsent, taken = Ledger(), Ledger(), messages[::-1], []
    for move in moves + ["there", "take", "back"] * (len(messages) + 1):
        while unsent and sender.has_room:
            sender.put(framed(unsent.pop()))
        if move == "cut":
            sender.next_frame(), receiver.next_frame()  # lost on the way
            for one, other in ((sender, receiver), (receiver, sender)):
                one.restart()
                one.receive(daemon_pb2.StreamFrame(taken=other.taken).SerializeToString())
        elif move == "take" and receiver.inbox:
            taken.append(receiver.take())
        elif move != "take":
            source, sink = (sender, receiver) if move == "there" else (receiver, sender)
            if frame := source.next_frame():
                sink.receive(frame)
    assert taken == messages
