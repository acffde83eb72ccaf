"""The level landlock, on a host that refuses namespaces as a plain `docker run` does."""

import asyncio
import contextlib
import ctypes
import json
import os
import socket

import psutil
import pytest

import capd
from capd.daemon.sandbox.inside import landlock
from tests.sandbox.hosts import SECRET, Host, fails, output
from tests.sandbox.test_lifecycle import HOPPER
from tests.support import WORKBENCH, descendants, eventually, living

pytestmark = pytest.mark.skipif(
    os.geteuid() != 0 or landlock.abi() < landlock.PORTS_ABI,
    reason="It takes root, and Landlock's rules for ports (Linux 6.7).",
)

ENV = f"""
import capd
from capd.capabilities import App, Shell

serve = ["python3", "-m", "http.server", "-b", "127.0.0.1"]
apps = [
    App([*serve, "PORT"], port=PORT, files="web", on_demand=True),
    App("sleep 603", ready_command="true", shared=True, on_demand=True, name="helper"),
]
limits = capd.Limits(processes=48, disk_bytes=8 << 20, memory_bytes=256 << 20)
env = capd.Environment("planted", [Shell(workspace="seed"), *apps], limits=limits, network=NETWORK)
# {SECRET}

@env.task
class Answer(capd.Task):
    async def setup(self, s):
        await s.shell.run("sleep 601 &")
        return "Write 42 in `out`."

    async def grade(self, s, answer):
        async with s.clean_room() as room:
            return float((await room.shell.run("cat /workspace/out")).stdout == "42")

@env.task
class Prepared(Answer):
    async def prepare(self, s):
        await s.files.write("out", "42")
"""


@contextlib.contextmanager
def plain_host(kind="plain", network="closed", preamble=""):
    with Host(kind) as host:
        with socket.create_server(("127.0.0.1", 0)) as free:
            host.port = free.getsockname()[1]
        source = ENV.replace("PORT", str(host.port)).replace("NETWORK", repr(network))
        host.plant("opt/env/env.py", preamble + source)
        host.plant("opt/env/web/page.txt", "served\n")
        host.plant("opt/env/seed/answers.txt", SECRET)
        host.plant("tmp/tasks/answers.txt", SECRET)
        yield host


@pytest.fixture(scope="module")
def host():
    with plain_host() as host:
        yield host


@pytest.fixture(scope="module")
async def daemon(host):
    async with host.daemon("--hide", "/tmp/tasks", "--hide", "/opt/env/seed/answers.txt") as daemon:
        yield daemon


def processes_of(uid):
    return living(p for p in psutil.process_iter(["uids"]) if uid in p.info["uids"])


def stdin_of(pid):
    with open(os.pidfd_open(pid), "rb", buffering=0) as process:
        return open(ctypes.CDLL(None).syscall(438, process.fileno(), 0, 0), "rb", 0)  # pidfd_getfd


def python(code):
    return ["python3", "-c", f"import ctypes, os, socket; {code}"]


async def test_it_serves_one_session_at_a_time(daemon, s):
    manifest = await daemon.manifest()
    assert (manifest.isolation, manifest.limits.sessions) == ("landlock", 1)
    with pytest.raises(capd.DaemonFull, match="landlock"):
        await daemon.session()


async def test_commands_and_file_calls_agree_on_the_workspace(s):
    await s.files.write("/workspace/src/new", "new\n")
    assert await output(s, "pwd -P; cat /workspace/src/*") == "/workspace\nseeded\nnew\n"
    await output(s, "echo more >> notes.txt; mv src/new /tmp/moved; find /workspace | grep -q src")
    assert await s.files.read("notes.txt") == b"notes\nmore\n"
    assert await s.files.read("/tmp/moved") == b"new\n"
    await output(s, "git init -q && git add . && git commit -qm first")
    assert (await s.shell.run(["no-such-program"])).exit_code == 127


async def test_a_terminal_keeps_its_state_through_a_timeout(s):
    async with s.shell.terminal() as terminal:
        await terminal.run("cd src; sleep 604 &")
        assert (await terminal.run("setsid sleep 605 & sleep 606", timeout=1)).timed_out
        assert (await terminal.run("pwd")).stdout == "/workspace/src\n"
        uid = int(await output(s, "id -u"))
        assert [p.cmdline()[1] for p in processes_of(uid) if p.name() == "sleep"] == ["604"]


async def test_secrets_are_out_of_reach(host, s):
    assert await output(s, "cat /opt/tools/readme") == "public\n"
    environ = f"/proc/{host.process.pid}/environ"
    package = capd.__file__
    secrets = ("/opt/env/env.py", "/opt/home/.ssh/id", "/tmp/tasks/answers.txt", "answers.txt")
    for path in (*secrets, "/opt/env/web/page.txt", "/etc/shadow", environ, package):
        assert await fails(s, f"cat {path}"), path
        await output(s, f"ln -sfn {path} link")
        with pytest.raises(capd.FileError):
            await s.files.read("link")
    assert await fails(s, "ls /opt/env")
    assert SECRET not in await output(s, "env")


async def test_what_is_hidden_later_is_hidden_from_the_next_session(host, daemon):
    host.plant("opt/later/key", SECRET)
    await daemon.hide("/opt/later")
    async with daemon.session() as s:
        assert await fails(s, "cat /opt/later/key")


async def test_the_system_cannot_be_changed(host, s):
    (host.folder / "opt/tools").chmod(0o777)
    for attempt in ("touch /opt/tools/new", "mv /workspace /tmp/w", "unshare -U true"):
        assert await fails(s, attempt), attempt
    status = await output(s, "grep -E '^(Cap(Prm|Eff|Amb)|NoNewPrivs)' /proc/self/status | cut -f2")
    assert status.split() == [*["0" * 16] * 3, "1"]


async def test_each_file_is_bounded(s):
    assert await fails(s, "head -c 9M /dev/zero > big")
    with pytest.raises(capd.FileError, match="disk_bytes"):
        await s.files.write("big", bytes(9 << 20))


@pytest.mark.parametrize("add", ["head -c 1M /dev/zero > $i", "fallocate -l 1M /tmp/$i"])
async def test_the_sum_of_the_files_is_bounded(s, add):
    result = await s.shell.run(f"for i in {{1..400}}; do {add}; sleep 0.02; done")
    assert result.exit_code == 137
    assert "disk limit of 8 MiB, Limits(disk_bytes=), so the process" in result.notes[-1]
    with pytest.raises(capd.FileError, match="disk_bytes"):
        await s.files.write("out", "42")
    await output(s, "rm -f [0-9]* /tmp/[0-9]*")
    await s.files.write("out", "42")


async def test_a_pty_takes_control_keys(s):
    process = await s.shell.spawn(["cat"], pty=(30, 100))
    await process.write("\x03")
    assert (await process.wait()).exit_code == 130


async def test_the_hosts_ports_are_closed(daemon, s):
    port = int(daemon.url.rpartition(":")[2])
    assert await fails(s, f"exec 3<>/dev/tcp/127.0.0.1/{port}")
    address = f"('127.0.0.1', {port})"
    assert await fails(s, python(f"socket.socket().sendto(b'x', socket.MSG_FASTOPEN, {address})"))
    assert await fails(s, python(f"socket.socket(proto=socket.IPPROTO_MPTCP).connect({address})"))
    with contextlib.suppress(capd.NotFound, ConnectionError):
        async with s.forward(port) as end:
            reader, writer = await asyncio.open_connection(end.host, end.port)
            with contextlib.closing(writer):
                writer.write(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
                assert await reader.read(1) == b""


async def test_a_session_reaches_its_own_servers(s):
    server = "socket.create_server(('', 0))"
    await output(s, python(f"one = {server}; socket.create_connection(one.getsockname())"))


@pytest.mark.skipif(not os.path.exists("/dev/net/tun"), reason="It takes /dev/net/tun.")
async def test_no_packet_leaves_the_host_but_by_the_policy():
    connect = "one.settimeout(0.2); one.connect(('192.0.2.2', 9))"
    attempts = [
        f"one = socket.socket(); {connect}",
        f"one = socket.socket(); one.setsockopt(1, socket.SO_BINDTODEVICE, b'out'); {connect}",
        f"one = socket.socket(); one.setsockopt(1, socket.SO_BINDTODEVICE, b''); {connect}",
        f"one = socket.socket(); one.bind(('192.0.2.1', 0)); {connect}",
        "socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', ('192.0.2.2', 9))",
        "socket.socket(socket.AF_PACKET, socket.SOCK_RAW)",
    ]
    with plain_host("wired", ["192.0.2.3"]) as host:
        async with host.daemon("--listen", "unix:/tmp/daemon") as daemon, daemon.session() as s:
            for attempt in attempts:
                assert await fails(s, python(attempt)), attempt
            fetch = "from urllib.request import urlopen; urlopen('http://192.0.2.{}')"
            assert "403" in (await s.shell.run(python(fetch.format(2)))).stderr
            with stdin_of(host.process.pid) as wire:
                assert wire.read(2000) is None
                await s.shell.spawn(python(fetch.format(3)))
                packet = await eventually(lambda: wire.read(2000))
            assert socket.inet_ntoa(packet[16:20]) == "192.0.2.3"


async def test_an_app_has_its_own_uid_and_files(host, s):
    await s.app.files.write("/workspace/db", SECRET)
    ran = await s.app.run("id -u; pwd; cp db /tmp/copy")
    uid, folder = ran.stdout.split()
    assert uid != (await output(s, "id -u")).strip()
    (server,) = (p for p in processes_of(int(uid)) if "http.server" in p.cmdline())
    for path in (f"{folder}/db", "/tmp/copy", f"/proc/{server.pid}/cwd/db"):
        assert await fails(s, f"cat {path}"), path
    assert await fails(s, f"kill {server.pid}")
    fetch = f"from urllib.request import urlopen; page = urlopen('http://localhost:{host.port}')"
    assert "page.txt" in await output(s, python(f"{fetch}; print(page.read())"))


async def test_a_shared_app_works_in_the_sessions_workspace(s):
    await s.files.write("both", "agent\n", mode=0o600)
    assert (await s["helper"].run("echo app >> /workspace/both")).exit_code == 0
    assert await output(s, "cat both") == "agent\napp\n"


async def test_a_clean_room_borrows_the_workspaces_name(s):
    uid = await output(s, "printf 42 > out; echo planted > /tmp/planted; chmod 0 src; id -u")
    async with s.clean_room() as room:
        assert await output(room, "id -u") != uid
        assert await output(room, "pwd -P; cat /workspace/out") == "/workspace\n42"
        assert await fails(room, "cat /tmp/planted")
        await room.files.write("hidden_test", SECRET)
        assert await fails(s, "cat /workspace/hidden_test")
        assert await output(s, "cat out") == "42"
        assert await s.files.read("/workspace/out") == b"42"
    assert await output(s, "ls /workspace") == "notes.txt\nout\nsrc\n"


async def test_clean_rooms_take_turns(s):
    async def use(name):
        async with s.clean_room() as room:
            await output(room, f"echo {name} >> /workspace/who; sleep 0.1")
            return await output(room, "cat /workspace/who")

    await output(s, "true")
    assert await asyncio.gather(*map(use, "abc")) == ["a\n", "b\n", "c\n"]


async def test_no_wrecking_dodges_a_grade(daemon, s):
    await s.start("answer")
    uid = int(await output(s, "id -u"))
    async with capd.connect(daemon.url, token=s.agent_token) as agents:
        agent = await agents.attach(s.id)
        await output(agent, "printf 42 > out")
        for attempt in ("kill -KILL", "kill -STOP", "renice 19", "prlimit --nofile=0 --pid"):
            assert await fails(agent, f"{attempt} $PPID"), attempt
        await agent.shell.run(["python3", "-c", HOPPER])
        await agent.shell.run(["sh", "-c", "while :; do sleep 602 & done"])
    assert (await s.grade("")).reward == 1
    assert [p.cmdline() for p in processes_of(uid) if p.uids().real == uid] == [["sleep", "601"]]


async def test_memory_is_limited(s):
    hog = await s.shell.run(python("held = b'x' * (400 << 20); import time; time.sleep(50)"))
    assert hog.exit_code == 137
    await output(s, "true")


async def test_a_task_is_prepared_in_its_session_and_checkpoints_are_refused(s):
    await s.start("prepared")
    with pytest.raises(capd.Unsupported, match="namespaces"):
        await s.checkpoint()
    assert (await s.grade("")).reward == 1


async def test_nothing_is_left_for_the_next_session(host, daemon):
    (host.folder / "tmp/tools/drop").mkdir(parents=True)
    (host.folder / "tmp/tools/drop").chmod(0o777)
    places = "/workspace/left ~/left $TMPDIR/left /tmp/left /dev/shm/left /tmp/tools/drop/left"
    async with daemon.session() as s:
        uid = int(await output(s, "id -u"))
        await output(s, f"for p in {places}; do mkdir -p $p/a; chmod 0 $p; done")
        await output(s, "setsid sleep 607 &")
        await output(s, python("assert ctypes.CDLL(None).shmget(7, 64, 0o1666) >= 0"))
        await s.app.ready()
    assert not processes_of(uid)
    assert not (host.root / "workspace").exists()
    assert [path.name for path in (host.root / ".capd").iterdir()] == ["daemon-with-workspace"]
    async with daemon.session() as s:
        assert await output(s, f"ls -d {places} 2>/dev/null; tail -n +2 /proc/sysvipc/shm") == ""


@pytest.mark.parametrize("victims", ["daemon", "everything"])
async def test_a_killed_daemons_session_is_wiped(victims):
    with plain_host() as host:
        async with host.daemon() as daemon:
            s = await daemon.session()
            uid = int(await output(s, "touch left /tmp/left; setsid sleep 608 & id -u"))
            ours = [p for p in descendants(host.process.pid) if p.uids().real != uid]
            doomed = [psutil.Process(host.process.pid), *(ours if victims == "everything" else ())]
            for action in (psutil.Process.suspend, psutil.Process.kill):
                for process in living(doomed):
                    action(process)
        await eventually(lambda: not living(ours))
        assert (host.root / "workspace").exists() == (victims == "everything")
        async with host.daemon() as daemon, daemon.session() as s:
            assert not processes_of(uid)
            assert await output(s, "pwd; ls left /tmp/left 2>/dev/null; true") == "/workspace\n"
        assert "one session at a time" in host.said
        assert "seccomp=" in host.said
        assert not (host.root / ".capd").exists()


async def test_somebody_elses_workspace_is_left_alone():
    with plain_host() as host:
        theirs = host.plant("root/workspace/theirs", "kept")
        host.variables["CAPD_ISOLATION"] = "landlock"
        async with host.daemon("--hide", "/tmp/tasks") as daemon, daemon.session() as s:
            await s.files.write("/workspace/ours", "ours")
            assert await output(s, "cat ours") == "ours"
            assert await fails(s, "cat /workspace/theirs")
        assert "cannot have the real /workspace, because it already exists" in host.said
        assert "CAPD_ISOLATION is set" in host.said
        assert list(theirs.parent.iterdir()) == [theirs]
        assert theirs.read_text() == "kept"
        assert (host.folder / "tmp/tasks").stat().st_mode & 0o777 == 0o755


async def test_an_old_kernels_gaps_are_reported():
    oldest = "from capd.daemon.sandbox.inside import landlock; landlock.abi = lambda: 1"
    with plain_host(preamble=oldest) as host:
        async with host.daemon() as daemon, daemon.session() as s:
            await s.files.write("a/out", "42")
            await output(s, "mv a/out .")
            assert await fails(s, "cat /opt/env/env.py")
            assert await fails(s, "kill $PPID")
            async with s.clean_room() as room:
                assert await output(room, "cat /workspace/out") == "42"
        for gap in ("ABI 1", "loopback ports", "abstract sockets", "Unix sockets"):
            assert gap in host.said


@pytest.mark.full
async def test_doctor_states_the_level_and_the_remedy():
    with Host("plain") as host:
        out, warnings = await (await host.run("doctor")).communicate()
    assert b"level: landlock" in out
    assert b"seccomp=" in warnings


@pytest.mark.full
@pytest.mark.parametrize(("agent", "reward"), [("reference", 1), ("null", 0)])
async def test_the_workbench_is_played_and_the_run_states_the_level(agent, reward):
    with Host("plain") as host:
        process = await host.run("eval", WORKBENCH, "--agent", agent, "--out", "/tmp/run")
        said = await process.communicate()
        assert process.returncode == 0, said
        run = host.folder / "tmp/run"
        assert json.loads((run / "run.json").read_text())["isolation"] == "landlock"
        lines = (run / "episodes.jsonl").read_text().splitlines()
        assert [json.loads(line)["reward"] for line in lines] == [reward] * 12
