"""TLS, mutual TLS and token files."""

import asyncio
import codecs
import datetime
import json
import os

import pytest
import trustme
from cryptography.hazmat.primitives import serialization

import capd
from tests.daemon.relay import Relay
from tests.daemon.serving import served, variables
from tests.support import run_cli, write_env

TOKEN = "correct-horse-battery"
ENVIRONMENT = """
import capd
from capd.capabilities import Shell

env = capd.Environment("tls", [Shell(workspace="../files")])


@env.task
class Echo(capd.Task):
    async def setup(self, s):
        return "Say hi."

    async def grade(self, s, answer):
        return answer == "hi\\n"

    async def solve(self, s):
        return (await s.shell.run("echo hi")).stdout
"""


def as_notepad_saves(data):
    return codecs.BOM_UTF8 + data.replace(b"\n", b"\r\n") + b"\r\n"


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """It is the sessions' workspace too, so whatever is not hidden can be read there."""
    folder = tmp_path_factory.mktemp("tls") / "files"
    folder.mkdir()
    ours, other = trustme.CA(), trustme.CA()
    blobs = {"ca.pem": ours.cert_pem, "other-ca.pem": other.cert_pem}
    issued = {
        "server": ours.issue_cert("127.0.0.1", "capd.test"),
        "client": ours.issue_cert("client.test"),
        "stranger": other.issue_cert("client.test"),
        "expired": ours.issue_cert("client.test", not_after=datetime.datetime(2001, 1, 1)),
    }
    for name, leaf in issued.items():
        blobs |= {f"{name}.pem": leaf.cert_chain_pems[0], f"{name}.key": leaf.private_key_pem}
    blobs["both.pem"] = issued["client"].private_key_and_cert_chain_pem
    for name, blob in blobs.items():
        (folder / name).write_bytes(as_notepad_saves(blob.bytes()))
    key = serialization.load_pem_private_key(blobs["client.key"].bytes(), None)
    locked = serialization.BestAvailableEncryption(b"password")
    pem = key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, locked)
    (folder / "locked.key").write_bytes(pem)
    (folder / "token").write_bytes(as_notepad_saves(f"{TOKEN}\n".encode()))
    return folder


@pytest.fixture(scope="module")
def flags(files):
    (files.parent / "env").mkdir()
    identity = ("--tls-cert", files / "server.pem", "--tls-key", files / "server.key")
    return write_env(files.parent / "env", ENVIRONMENT), *identity, "--token-file", files / "token"


@pytest.fixture(scope="module")
def url(files, flags):
    with served(*flags, "--tls-client-ca", files / "ca.pem") as server:
        yield server.url


@pytest.fixture
def tls(files):
    def make(server_name=None, **changes):
        names = {"ca": "ca.pem", "cert": "client.pem", "key": "client.key"} | changes
        paths = {field: name and files / name for field, name in names.items()}
        return capd.TLS(**paths, server_name=server_name)

    return make


async def test_calls_streams_tunnels_leases_and_agents_use_mutual_tls(url, tls):
    assert url.startswith("grpcs://")
    data = os.urandom(3 << 20)
    async with capd.connect(url, token=TOKEN, tls=tls()) as daemon, daemon.session(lease=4) as s:
        assert daemon.url == url
        await asyncio.sleep(4.5)
        await s.files.write("large", data)
        one_file = tls(cert="both.pem", key=None, server_name="capd.test")
        async with capd.connect(url, token=s.agent_token, tls=one_file) as agents:
            agent = await agents.attach()
            async with agent.forward("ssh") as endpoint:
                ssh = await asyncio.create_subprocess_exec(
                    *endpoint.command, "cat large", stdout=asyncio.subprocess.PIPE
                )
                assert (await ssh.communicate())[0] == data


async def test_sessions_see_neither_the_token_nor_the_key(url, tls):
    async with capd.connect(url, token=TOKEN, tls=tls()) as daemon, daemon.session() as s:
        assert "CERTIFICATE" in (await s.shell.run("cat server.pem")).stdout
        assert (await s.shell.run("cat token server.key; env | grep CAPD_T")).stdout == ""


def test_variables_reach_eval_and_the_sync_api(url, files, tmp_path, monkeypatch):
    named = {
        "CAPD_TOKEN_FILE": files / "token",
        "CAPD_TLS_CA": files / "ca.pem",
        "CAPD_TLS_CERT": files / "client.pem",
        "CAPD_TLS_KEY": files / "client.key",
    }
    options = ("--agent", "reference", "--out", tmp_path)
    assert run_cli("eval", url, *options, env=variables(**named)).returncode == 0
    assert json.loads((tmp_path / "episodes.jsonl").read_text())["reward"] == 1
    monkeypatch.delenv("CAPD_TOKEN", raising=False)
    for name, path in named.items():
        monkeypatch.setenv(name, str(path))
    with capd.sync.connect(url) as daemon:
        assert daemon.manifest().name == "tls"


@pytest.mark.parametrize(
    ("changes", "error", "told"),
    [
        ({"ca": "other-ca.pem"}, capd.Unavailable, "not trusted.*CAPD_TLS_CA"),
        ({"ca": None}, capd.Unavailable, "not trusted.*CAPD_TLS_CA"),
        ({"server_name": "other.test"}, capd.Unavailable, "not made out to other.test"),
        ({"cert": None, "key": None}, capd.Unauthenticated, "wants a client certificate"),
        ({"cert": "stranger.pem", "key": "stranger.key"}, capd.Unauthenticated, "refused the"),
        ({"cert": "expired.pem", "key": "expired.key"}, capd.Unauthenticated, "refused the"),
        ({"key": "stranger.key"}, capd.InvalidArgument, "matching pair"),
        ({"key": "locked.key"}, capd.InvalidArgument, "has a password"),
        ({"key": None}, capd.InvalidArgument, "holds no private key"),
        ({"cert": None}, capd.InvalidArgument, "needs its certificate"),
        ({"ca": "token"}, capd.InvalidArgument, "holds no certificate"),
        ({"ca": "absent"}, capd.InvalidArgument, "Cannot read the CA file"),
    ],
)
async def test_a_mistake_is_named(url, tls, changes, error, told):
    with pytest.raises(error, match=told):
        await capd.connect(url, token=TOKEN, tls=tls(**changes))


async def test_plain_against_tls_and_the_reverse_are_named(url, tls, daemon):
    with pytest.raises(capd.Unavailable, match=f"speaks TLS. Write {url}"):
        await capd.connect(url.replace("grpcs", "grpc"), token=TOKEN)
    with pytest.raises(capd.Unavailable, match=f"does not speak TLS. Write {daemon.url}"):
        await capd.connect(daemon.url.replace("grpc", "grpcs"), token=daemon.token)
    with pytest.raises(capd.InvalidArgument, match="Write grpcs://"):
        await capd.connect(daemon.url, token=daemon.token, tls=tls())


async def test_one_way_tls_reconnects_and_still_needs_the_token(flags, tls):
    trusting = tls(cert=None, key=None)
    with served(*flags) as server:
        async with Relay(server.url) as relay:
            async with capd.connect(relay.url, token=TOKEN, tls=trusting, patience=20) as daemon:
                relay.cut()
                assert (await daemon.manifest()).name == "tls"
            with pytest.raises(capd.Unauthenticated, match="does not know this token"):
                await capd.connect(relay.url, token="guess", tls=trusting)


def test_serve_refuses_half_a_setup(flags, files):
    result = run_cli("serve", flags[0], "--tls-client-ca", files / "ca.pem")
    assert (result.returncode, "--tls-cert" in result.stderr) == (2, True)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
async def test_a_token_file_is_read_as_people_save_it(daemon, tmp_path, encoding):
    (tmp_path / "token").write_bytes(f"\r\n {daemon.token}\t\r\n\r\n".encode(encoding))
    async with capd.connect(daemon.url, token_file=tmp_path / "token") as connection:
        assert connection.token == daemon.token


@pytest.mark.parametrize("content", ["", "secret-one\nsecret-two\n"])
async def test_a_bad_token_file_is_named_and_not_quoted(daemon, tmp_path, content):
    (tmp_path / "token").write_text(content)
    with pytest.raises(capd.InvalidArgument, match="token and nothing else") as raised:
        await capd.connect(daemon.url, token_file=tmp_path / "token")
    assert "secret-one" not in str(raised.value)


async def test_a_token_that_is_refused_during_the_first_write_is_named(flags, tls):
    trusting = tls(cert=None, key=None)

    async def guess(url):
        for _ in range(20):
            with pytest.raises(capd.Unauthenticated):
                await capd.connect(url, token="guess", tls=trusting)

    with served(*flags) as server:
        await asyncio.gather(*(guess(server.url) for _ in range(8)))
