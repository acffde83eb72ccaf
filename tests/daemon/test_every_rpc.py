"""Who may call each RPC. The table is written by hand, so that no rule in a .proto file can change
unnoticed, and an RPC that it lacks fails the first test."""

import asyncio
import importlib
import itertools
import pkgutil
import threading

import grpc
import pytest
from grpc_reflection.v1alpha import reflection_pb2, reflection_pb2_grpc

import capd.protos
from capd.protos import common_pb2, daemon_pb2, daemon_pb2_grpc

CONTROLLER, AGENT, AGENT_BEFORE_TASK = (
    common_pb2.ACCESS_CONTROLLER,
    common_pb2.ACCESS_AGENT,
    common_pb2.ACCESS_AGENT_BEFORE_TASK,
)
SCREEN = "Screenshot Act Info"
FILES = "ReadFile ReadLargeFile WriteFile Upload Download Stat ListFolder"
TABLE = [
    ("Daemon", CONTROLLER, "CheckTasks OpenSession ListSessions Hide"),
    ("Daemon", AGENT, "GetManifest Renew Calls Stream"),
    ("Session", CONTROLLER, "Start Solve Grade OpenCleanRoom InspectTask ReadTrace Close"),
    ("Session", CONTROLLER, "Checkpoint Restore Fork DropCheckpoint"),
    ("Session", CONTROLLER, "AskOperator NextQuestion AnswerOperator"),
    ("Session", AGENT, "GetSession Tunnel DescribeEndpoint Cancel"),
    ("Watch", CONTROLLER, "Glance Follow"),
    ("Harness", AGENT, "ListTools CallTool"),
    ("Tools", AGENT, "Describe Invoke"),
    ("Shell", AGENT, f"Run Exec OpenTerminal CloseTerminal {FILES}"),
    ("Shell", AGENT, "Spawn GetProcess ListProcesses ReadOutput WriteInput SignalProcess"),
    ("Shell", AGENT, "ResizePty WaitProcess KillProcess CloseProcess"),
    ("App", CONTROLLER, f"CheckReady Restart ReadLogs Run {FILES}"),
    ("Browser", CONTROLLER, "LoadProfile GetProfile"),
    ("Browser", AGENT, f"{SCREEN} Navigate GetRights GetState ReadPage ActOnElement"),
    ("Browser", AGENT, "AnswerDialog ChooseFiles Evaluate ReadLogs"),
    ("Desktop", AGENT, f"{SCREEN} Launch Windows Focus GetClipboard SetClipboard"),
    ("Robot", CONTROLLER, "State ClearStop"),
    ("Robot", AGENT_BEFORE_TASK, "Reset"),
    ("Robot", AGENT, "Spec Observe Step Play Stop"),
]
RIGHTS = {
    f"/capd.v1.{service}/{name}": access for service, access, row in TABLE for name in row.split()
}
CARRIERS = {"/capd.v1.Daemon/Calls", "/capd.v1.Daemon/Stream"}
METHODS = {
    f"/{service.full_name}/{method.name}": method
    for found in pkgutil.iter_modules(capd.protos.__path__)
    if found.name.endswith("_pb2")
    for service in importlib.import_module(
        f"capd.protos.{found.name}"
    ).DESCRIPTOR.services_by_name.values()
    for method in service.methods
}
ENVIRONMENT = """
import capd
from capd.capabilities import App, Browser, Desktop, Robot, Shell

app = App("sleep 600", port=8000, on_demand=True)
env = capd.Environment("all", [Shell(), Browser(), Desktop(), Robot.sim("so101"), app])


@env.tool
async def ping() -> str:
    '''Answers.'''
    return "pong"


@env.task
class Anything(capd.Task):
    async def setup(self, s):
        return "Go."

    async def grade(self, s, answer):
        return 1


@env.task(capabilities=["shell"])
class ShellOnly(Anything):
    pass
"""
_ids = itertools.count()


@pytest.fixture(scope="module")
async def daemon(serve):
    return await serve(ENVIRONMENT)


@pytest.fixture(scope="module")
def channel(daemon):
    with grpc.insecure_channel(daemon.url.removeprefix("grpc://")) as opened:
        yield opened


def bearer(token, session=""):
    return [("authorization", f"Bearer {token}")] * bool(token) + [("capd-session", session)]


@pytest.fixture
def outcomes(daemon, channel):
    """The kinds of error that a call meets as an RPC, and inside its carrier. The carrier is opened
    with the controller's token, which must lend the call nothing."""

    def directly(path, token, session):
        call = channel.stream_stream(path)(iter([b""]), metadata=bearer(token, session), timeout=60)
        try:
            list(call)
        except grpc.RpcError:
            return dict(call.trailing_metadata())["capd-error"]
        return ""

    def carried(path, token, session):
        inner = daemon_pb2.Call(
            method=path, token=token, session=session, request_id=f"id-{next(_ids)}"
        )
        stub, metadata = daemon_pb2_grpc.DaemonStub(channel), bearer(daemon.token)
        if not (METHODS[path].client_streaming or METHODS[path].server_streaming):
            return next(stub.Calls(iter([inner]), metadata=metadata, timeout=60)).error.kind
        frames, finished = [{"call": inner}, {"message": b""}, {"end": True}], threading.Event()

        def outgoing():
            yield from (daemon_pb2.StreamFrame(**frame) for frame in frames)
            finished.wait()

        call = stub.Stream(outgoing(), metadata=metadata, timeout=60)
        try:
            return next(frame for frame in call if frame.end).error.kind
        except grpc.RpcError:
            return dict(call.trailing_metadata())["capd-error"]
        finally:
            finished.set()

    async def both(paths, token, session):
        def of(path):
            return {way(path, token, session) for way in (directly, carried)}

        # A refused upload lingers for a moment, so they go side by side.
        found = await asyncio.gather(*(asyncio.to_thread(of, path) for path in paths))
        return dict(zip(paths, found, strict=True))

    return both


def paths(*accesses):
    return [path for path, access in RIGHTS.items() if access in accesses and path not in CARRIERS]


def every(found, kind):
    return {path: {kind} for path in found}


def test_the_table_has_every_rpc_and_agrees_with_the_protos():
    declared = {
        path: method.GetOptions().Extensions[common_pb2.rule].access
        for path, method in METHODS.items()
    }
    assert declared == RIGHTS


def test_the_daemon_serves_the_table_and_only_health_besides(daemon, channel):
    reflect = reflection_pb2_grpc.ServerReflectionStub(channel).ServerReflectionInfo
    request = reflection_pb2.ServerReflectionRequest(list_services="")
    (reply,) = reflect(iter([request]), metadata=bearer(daemon.token))
    served = {service.name for service in reply.list_services_response.service}
    standard = {"grpc.health.v1.Health", "grpc.reflection.v1alpha.ServerReflection"}
    assert served == {path.split("/")[1] for path in RIGHTS} | standard
    for token in ("", "guess"):
        with pytest.raises(grpc.RpcError) as raised:
            list(reflect(iter([request]), metadata=bearer(token)))
        assert raised.value.code() is grpc.StatusCode.UNAUTHENTICATED


@pytest.mark.parametrize("token", ["", "guess"], ids=["no token", "a wrong token"])
async def test_a_stranger_is_refused_everywhere(outcomes, s, token):
    assert await outcomes(list(RIGHTS), token, s.id) == every(RIGHTS, "Unauthenticated")


async def test_another_sessions_token_is_refused_everywhere(outcomes, daemon, s):
    async with daemon.session() as other:
        found = await outcomes(list(RIGHTS), other.agent_token, s.id)
        assert found == every(RIGHTS, "PermissionDenied")
    found = await outcomes(list(RIGHTS), other.agent_token, s.id)
    assert found == every(RIGHTS, "SessionClosed")


async def test_an_agent_cannot_do_the_controllers_work(outcomes, s):
    found = await outcomes(paths(CONTROLLER), s.agent_token, s.id)
    assert found == every(found, "PermissionDenied")
    await s.start("anything")
    found = await outcomes(paths(CONTROLLER, AGENT_BEFORE_TASK), s.agent_token, s.id)
    assert found == every(found, "PermissionDenied")
    assert (await s.info()).state == "started"


async def test_an_agent_has_what_its_task_grants_until_grading(outcomes, s):
    await s.start("shell_only")
    found = await outcomes(paths(AGENT), s.agent_token, s.id)
    for path, kinds in found.items():
        granted = path.split("/")[1].removeprefix("capd.v1.") in (
            "Daemon",
            "Session",
            "Harness",
            "Shell",
        )
        assert len(kinds) == 1, path
        assert (kinds != {"PermissionDenied"}) == granted, path
    await s.grade()
    found = await outcomes(paths(CONTROLLER, AGENT, AGENT_BEFORE_TASK), s.agent_token, s.id)
    assert found == every(found, "PermissionDenied")


async def test_an_agent_keeps_only_so_many_streams_open(daemon, s):
    def begin(token):
        return channel.stream_stream("/capd.v1.Daemon/Calls")(metadata=bearer(token))

    async def open_lane(token):
        await (lane := begin(token)).write(b"")
        await lane.read()
        return lane

    async with grpc.aio.insecure_channel(daemon.url.removeprefix("grpc://")) as channel:
        lanes = []
        for _ in range(12):
            lanes += await asyncio.gather(*(open_lane(s.agent_token) for _ in range(100)))
        with pytest.raises(grpc.RpcError, match="may keep 1200 streams open"):
            await begin(s.agent_token).read()  # a write that fails would hide the status
        await open_lane(daemon.token)
        await s.close()
        assert {await lane.code() for lane in lanes} == {grpc.StatusCode.OK}
