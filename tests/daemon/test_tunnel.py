import asyncio
import random

import pytest

import capd

# Answers only after the client has finished sending, so it needs a half-closed stream.
SERVER = """
import socket
server = socket.create_server(("127.0.0.1", 8000))
open("listening", "w").close()
while True:
    with server.accept()[0] as peer:
        peer.sendall(NAME + peer.makefile("rb").read()[::-1])
"""


async def start_server(s, name):
    await s.shell.spawn(["python3", "-c", f"NAME = {name!r}\n{SERVER}"])
    await s.shell.run("until [ -e listening ]; do sleep 0.02; done")


async def exchange(endpoint, data):
    reader, writer = await asyncio.open_connection(endpoint.host, endpoint.port)
    writer.write(data)
    writer.write_eof()
    try:
        return await reader.read()
    finally:
        writer.close()


async def test_each_session_has_its_own_ports(daemon, s):
    data = random.Random(0).randbytes(6 << 20)
    async with daemon.session() as other:
        await start_server(s, b"first")
        await start_server(other, b"second")
        async with s.forward(8000) as first, other.as_agent().forward(8000) as second:
            assert first.url == f"http://127.0.0.1:{first.port}"
            assert await exchange(first, data) == b"first" + data[::-1]
            assert await exchange(second, b"ab") == b"secondba"
    with pytest.raises(ConnectionRefusedError):
        await exchange(first, b"")


async def test_grading_closes_the_agents_tunnels(s):
    await s.start("count_lines")
    await start_server(s, b"kept")
    async with s.as_agent().forward(8000) as endpoint:
        reader, writer = await asyncio.open_connection(endpoint.host, endpoint.port)
        await s.shell.run(
            "until grep -q ':1F40 0100007F:.... 01' /proc/net/tcp; do sleep 0.02; done"
        )
        await s.grade()
        assert await reader.read() == b""
        writer.close()
        assert await exchange(endpoint, b"") == b""
    async with s.forward(8000) as endpoint:
        assert await exchange(endpoint, b"") == b"kept"


async def test_a_port_where_nothing_listens_is_reported(s, caplog):
    async with s.forward(9) as endpoint:
        assert await exchange(endpoint, b"") == b""
    assert "The tunnel to 9 closed" in caplog.text


@pytest.mark.parametrize(
    ("target", "error"),
    [("vnk", capd.NotFound), (0, capd.InvalidArgument), (70000, capd.InvalidArgument)],
)
async def test_a_wrong_target_is_refused_up_front(s, target, error):
    with pytest.raises(error, match=str(target)):
        await s.forward(target)
