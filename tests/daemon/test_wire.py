"""The daemon as a client in any language meets it: through gRPC and the generated stubs."""

import json
import shutil
import subprocess
import sys

import grpc
import pytest
from google.protobuf import descriptor_pb2
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection_pb2, reflection_pb2_grpc

from capd.protos import daemon_pb2, daemon_pb2_grpc, harness_pb2, shell_pb2, shell_pb2_grpc
from tests.support import ROOT

STUB_CLIENT = """
import json, sys
import grpc
from capd.protos import daemon_pb2, daemon_pb2_grpc, harness_pb2, harness_pb2_grpc

channel = grpc.insecure_channel(sys.argv[1])
controller = [("authorization", f"Bearer {sys.argv[2]}")]
opened = daemon_pb2_grpc.DaemonStub(channel).OpenSession(
    daemon_pb2.OpenSessionRequest(), metadata=controller
)
controller.append(("capd-session", opened.id))
session = daemon_pb2_grpc.SessionStub(channel)
start = daemon_pb2.StartRequest(task="count_lines", args_json='{"n": 41}')
session.Start(start, metadata=controller)

agent = [("authorization", f"Bearer {opened.agent_token}")]
harness = harness_pb2_grpc.HarnessStub(channel)
tools = harness.ListTools(harness_pb2.ListToolsRequest(), metadata=agent).tools
call = harness_pb2.CallToolRequest(name="bash", arguments_json='{"command": "wc -l < notes.txt"}')
answer = harness.CallTool(call, metadata=agent).text

grade = session.Grade(daemon_pb2.GradeRequest(answer=answer), metadata=controller)
session.Close(daemon_pb2.CloseRequest(), metadata=controller)
print(json.dumps({"tools": [tool.name for tool in tools], "reward": grade.reward}))
"""


@pytest.fixture(scope="module")
def channel(daemon):
    with grpc.insecure_channel(daemon.url.removeprefix("grpc://")) as opened:
        yield opened


def bearer(token, session="", request_id=""):
    keys = {
        "authorization": f"Bearer {token}",
        "capd-session": session,
        "capd-request-id": request_id,
    }
    return [(key, value) for key, value in keys.items() if value]


def status(channel, method, metadata, request=b""):
    path = f"/{method.containing_service.full_name}/{method.name}"
    call = channel.stream_stream(path)(iter([request]), metadata=metadata, timeout=20)
    try:
        list(call)
    except grpc.RpcError as error:
        return error.code()
    return grpc.StatusCode.OK


METHODS = [
    method
    for module in (daemon_pb2, harness_pb2, shell_pb2)
    for service in module.DESCRIPTOR.services_by_name.values()
    for method in service.methods
]


def test_a_client_with_only_the_stubs_solves_a_task(daemon, tmp_path):
    shutil.copytree(ROOT / "protos", tmp_path / "capd" / "protos")
    (tmp_path / "capd" / "__init__.py").touch()  # shadows the real package
    command = [sys.executable, "-c", STUB_CLIENT, daemon.url.removeprefix("grpc://"), daemon.token]
    report = json.loads(subprocess.check_output(command, cwd=tmp_path))
    assert sorted(report["tools"]) == ["bash", "edit", "glob", "grep", "read", "write"]
    assert report["reward"] == 1.0


async def test_every_call_but_health_needs_the_right_token(daemon, s, channel):
    async with daemon.session() as other:
        for method in METHODS:
            for metadata in ([("capd-session", s.id)], bearer("guess", s.id)):
                assert status(channel, method, metadata) is grpc.StatusCode.UNAUTHENTICATED
            if method.name != "Calls":  # each call inside it is checked instead
                refusal = status(channel, method, bearer(other.agent_token, s.id))
                assert refusal is grpc.StatusCode.PERMISSION_DENIED, method.name
    health = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
    assert health.status == health_pb2.HealthCheckResponse.SERVING


def test_a_call_in_a_stream_has_the_rights_of_its_own_token(daemon, channel):
    calls = [
        daemon_pb2.Call(method="/capd.v1.Daemon/GetManifest", token=t) for t in ("", daemon.token)
    ]
    replies = daemon_pb2_grpc.DaemonStub(channel).Calls(iter(calls), metadata=bearer(daemon.token))
    refused, served = replies
    assert refused.error.kind == "Unauthenticated"
    assert daemon_pb2.Manifest.FromString(served.response).name == "tests"


def test_reflection_describes_the_services_to_a_token_holder(daemon, channel):
    reflect = reflection_pb2_grpc.ServerReflectionStub(channel).ServerReflectionInfo
    requests = [
        reflection_pb2.ServerReflectionRequest(list_services=""),
        reflection_pb2.ServerReflectionRequest(file_containing_symbol="capd.v1.Shell"),
    ]
    listed, file = reflect(iter(requests), metadata=bearer(daemon.token))
    names = {service.name for service in listed.list_services_response.service}
    assert {"capd.v1.Daemon", "capd.v1.Session", "capd.v1.Harness", "capd.v1.Shell"} <= names
    found = file.file_descriptor_response.file_descriptor_proto[0]
    assert descriptor_pb2.FileDescriptorProto.FromString(found).service[0].name == "Shell"
    with pytest.raises(grpc.RpcError) as refusal:
        list(reflect(iter(requests)))
    assert refusal.value.code() is grpc.StatusCode.UNAUTHENTICATED


async def test_reflection_tells_an_agent_why_its_session_ended(s, channel):
    await s.close()
    reflect = reflection_pb2_grpc.ServerReflectionStub(channel).ServerReflectionInfo
    with pytest.raises(grpc.RpcError, match="was closed") as refusal:
        list(reflect(iter([]), metadata=bearer(s.agent_token)))
    assert refusal.value.code() is grpc.StatusCode.UNAUTHENTICATED


async def test_a_request_id_acts_once_even_after_its_result_is_forgotten(s, channel):
    def run(script, request_id):
        request = shell_pb2.RunRequest(command=shell_pb2.Command(script=script))
        metadata = bearer(s.agent_token, request_id=request_id)
        return shell_pb2_grpc.ShellStub(channel).Run(request, metadata=metadata)

    script = "echo x >> log; date +%N"
    assert run(script, "one").stdout == run(script, "one").stdout
    with pytest.raises(grpc.RpcError, match="used for another call"):
        run("echo y >> log", "one")
    for n in range(10):
        run("head -c 1000000 /dev/zero", f"large-{n}")
    with pytest.raises(grpc.RpcError, match="not run again") as refusal:
        run(script, "one")
    assert dict(refusal.value.trailing_metadata())["capd-error"] == "WrongState"
    assert await s.files.read("log") == b"x\n"


async def test_bytes_that_are_no_request_are_refused(daemon, s, channel):
    for method in METHODS:
        if method.name != "Calls":
            code = status(channel, method, bearer(daemon.token, s.id), b"\xff\xff\xff")
            assert code is grpc.StatusCode.INVALID_ARGUMENT, method.name
    assert (await s.shell.run("echo well")).stdout == "well\n"
