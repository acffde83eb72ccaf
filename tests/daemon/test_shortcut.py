"""The public port, which carries gRPC and the Python client's framed calls side by side."""

import asyncio
import contextlib

import grpc.aio
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

import capd
from capd.core.frames import HEADER
from capd.core.shortcut import MAX_PUBLIC_BYTES
from capd.protos import daemon_pb2, shell_pb2
from tests.daemon.relay import Relay
from tests.daemon.serving import served

BEAT = b"\xff"


def framed(method, token, request=b"", **more):
    call = daemon_pb2.Call(method=f"/capd.v1.{method}", token=token, request=request, **more)
    return HEADER.pack(call.ByteSize()) + call.SerializeToString()


def running(command, token, **more):
    request = shell_pb2.RunRequest(command={"script": command}).SerializeToString()
    return framed("Shell/Run", token, request, **more)


@contextlib.asynccontextmanager
async def lane_to(daemon):
    reader, writer = await asyncio.open_connection("127.0.0.1", daemon.url.rpartition(":")[2])
    with contextlib.closing(writer):
        yield reader, writer


async def reply_from(reader):
    """The next Reply, or None if the daemon hangs up."""
    try:
        while (first := await reader.readexactly(1)) == BEAT:
            pass
        (size,) = HEADER.unpack(first + await reader.readexactly(HEADER.size - 1))
        return daemon_pb2.Reply.FromString(await reader.readexactly(size))
    except (asyncio.IncompleteReadError, ConnectionError):
        return None


class Onlooker(Relay):
    """Counts the writes on connections that are not HTTP/2, or with `strict` refuses those."""

    def __init__(self, url, strict=False):
        super().__init__(url)
        self.strict, self.lanes, self.calls = strict, 0, 0

    async def _pump(self, reader, writer):
        is_lane = None
        with contextlib.suppress(OSError), contextlib.closing(writer):
            while data := await reader.read(1 << 16):
                if is_lane is None:
                    is_lane = data[0] == 0 and b"/capd.v1." in data
                    self.lanes += is_lane
                if is_lane and self.strict:
                    return
                self.calls += is_lane
                writer.write(data)


@pytest.mark.parametrize("strict", [False, True])
async def test_calls_take_a_lane_unless_a_proxy_speaks_only_http2(daemon, strict):
    async with (
        Onlooker(daemon.url, strict) as relay,
        capd.connect(relay.url, token=daemon.token) as far,
        far.session() as s,
    ):
        for _ in range(20):
            await s.shell.run("echo >> count")
        assert await s.files.read("count") == b"\n" * 20
        assert relay.lanes
        assert (relay.calls > 0) != strict


@pytest.mark.parametrize(
    "opening",
    [
        framed("Daemon/Renew", ""),
        framed("Daemon/Renew", "wrong"),
        HEADER.pack(3) + b"\xff\xff\xff",
        HEADER.pack(MAX_PUBLIC_BYTES + 1),
    ],
    ids=["no token", "a wrong token", "no Call", "too large"],
)
async def test_a_lane_that_opens_badly_is_closed_unanswered(daemon, opening):
    async with lane_to(daemon) as (reader, writer):
        writer.write(opening)
        assert await reply_from(reader) is None


async def test_each_call_on_a_lane_needs_rights_of_its_own(daemon):
    async with daemon.session() as s, lane_to(daemon) as (reader, writer):
        for frame, kind in [
            (framed("Daemon/Renew", daemon.token), ""),
            (running("true", "wrong", session=s.id), "Unauthenticated"),
            (framed("Session/Grade", s.agent_token), "PermissionDenied"),
            (HEADER.pack(3) + b"\xff\xff\xff", "InvalidArgument"),
            (running("true", s.agent_token), ""),
        ]:
            writer.write(frame)
            assert (await reply_from(reader)).error.kind == kind


async def test_a_call_whose_lane_is_cut_goes_on_and_acts_once(daemon):
    async with daemon.session() as s:
        command = "echo >> count; until [ -e go ]; do sleep 0.01; done"
        frame = running(command, s.agent_token, request_id="once")
        async with lane_to(daemon) as (reader, writer):
            writer.write(frame)
            assert await reader.readexactly(1) == BEAT
            writer.write(frame)  # out of turn
            assert await reply_from(reader) is None
        async with lane_to(daemon) as (reader, writer):
            writer.write(frame)
            await s.files.write("go", "")
            assert not (await reply_from(reader)).HasField("error")
        assert await s.files.read("count") == b"\n"


async def test_a_name_is_served_at_its_addresses(tmp_path, environment):
    (path := tmp_path / "env.py").write_text(environment)
    with served(path, "--listen", "localhost:0") as daemon:
        port = int(daemon.url.rpartition(":")[2])
        async with grpc.aio.insecure_channel(f"127.0.0.1:{port}") as channel:
            answer = await health_pb2_grpc.HealthStub(channel).Check(
                health_pb2.HealthCheckRequest()
            )
        assert answer.status == answer.SERVING
