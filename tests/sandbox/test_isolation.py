"""What an agent cannot see or reach, on each kind of host."""

import os
import socket
import zipfile

import pytest

import capd
from tests.sandbox.hosts import KINDS, SECRET, Host, commands, fails, output
from tests.support import descendants

PRIVATE = ("tools/key", "tools/group-only", "vault/inside", "drivers/key")
HIDDEN = ("env/env.py", "home/.ssh/id", "tools/tasks.jsonl", "drivers/runs/episodes.jsonl")


@pytest.fixture(scope="module", params=KINDS)
def host(request):
    with Host(request.param) as host:
        host.plant("opt/tools/key", SECRET, 0o600)
        host.plant("opt/drivers/key", SECRET, 0o600)
        host.plant("opt/tools/group-only", SECRET, 0o640)
        host.plant("opt/vault/inside", SECRET).parent.chmod(0o700)
        host.plant("opt/tools/tasks.jsonl", SECRET)
        host.plant("opt/drivers/runs/episodes.jsonl", SECRET)
        host.plant("opt/env/seed/answers.txt", SECRET)
        (host.folder / "opt/shortcut").symlink_to("tools")
        yield host


@pytest.fixture(scope="module")
async def daemon(host):
    hidden = ("/opt/shortcut/tasks.jsonl", "/opt/drivers/runs", "/opt/env/seed/answers.txt")
    essential = ("/", "/usr", "/usr/bin")
    async with host.daemon(*(f"--hide={path}" for path in hidden + essential)) as daemon:
        yield daemon


@pytest.fixture
async def s(daemon):
    async with daemon.session() as session:
        yield session.as_agent()


async def test_public_files_of_the_system_are_shown(daemon, s):
    assert (await daemon.manifest()).isolation == "namespaces"
    shown = await output(s, "cat /opt/tools/readme /opt/volume/readme /opt/drivers/0.so")
    assert shown == "public\nmounted\ndriver\n"


async def test_no_planted_secret_is_anywhere_in_sight(s):
    search = f"grep -rsl {SECRET[:-1]}[t] /opt /workspace /tmp /root /home /run /var/tmp"
    assert (await s.shell.run(f"{search} /proc/[0-9]*/{{environ,cmdline}}")).stdout == ""
    assert SECRET not in await output(s, "env")


@pytest.mark.parametrize("name", PRIVATE + HIDDEN)
async def test_a_secret_cannot_be_prised_open(s, name):
    path = f"/opt/{name}"
    attempts = f"""
        chmod 755 {os.path.dirname(path)}; chmod 644 {path}; cat {path}
        ln {path} {path}.link; cat {path}.link; mv {path} {path}.moved; cat {path}.moved
        umount -l /opt; cat {path} /proc/1/root{path} /../..{path}
    """
    assert SECRET not in (await s.shell.run(attempts)).stdout
    await output(s, f"ln -s {path} link")
    with pytest.raises(capd.FileError):
        await s.files.read("link")


async def test_a_folder_is_hidden_before_it_exists(host, daemon):
    await daemon.hide("/opt/tools/later/run")
    async with daemon.session() as s:
        await output(s, "true")
        host.plant("opt/tools/later/run/episodes.jsonl", SECRET)
        assert await fails(s, "cat /opt/tools/later/run/episodes.jsonl")
    async with daemon.session() as s:
        assert await output(s, "ls /opt/tools/later || true") == ""


async def test_a_secret_made_while_the_daemon_runs_is_kept_from_a_stranger(host, daemon):
    if host.kind == "user":  # a session is then no stranger, and the docs say to hide the file
        await daemon.hide("/opt/tools/new-key")
    host.plant("opt/tools/new-key", SECRET, 0o600)
    async with daemon.session() as s:
        assert await fails(s, "chmod 644 /opt/tools/new-key; cat /opt/tools/new-key")


async def test_listeners_on_the_host_cannot_be_reached(host, daemon, s):
    path, name = host.folder / "opt/tools/control.sock", f"\0{host.folder.name}"
    with (
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.create_server(str(path), family=socket.AF_UNIX),
        socket.create_server(name, family=socket.AF_UNIX),
    ):
        path.chmod(0o777)
        targets = [
            ("AF_INET", tcp.getsockname()),
            ("AF_INET", ("127.0.0.1", int(daemon.url.rpartition(":")[2]))),
            ("AF_UNIX", "/opt/tools/control.sock"),
            ("AF_UNIX", name),
        ]
        for family, address in targets:
            code = f"import socket; print(socket.socket(socket.{family}).connect_ex({address!r}))"
            assert await output(s, ["python3", "-c", code]) != "0\n", address
    assert await output(s, "tail -n +3 /proc/net/dev | grep -c ' lo:'") == "1\n"
    assert await output(s, "tail -n +2 /proc/net/route") == ""


async def test_sessions_share_nothing(daemon, s):
    places = "/workspace/mine /tmp/mine /dev/shm/mine /root/mine /etc/mine /usr/bin/mine /var/mine"
    await output(s, f"touch {places}")
    server = await s.shell.spawn("exec python3 -m http.server 80 --bind 127.0.0.1")
    reach = "exec 3<>/dev/tcp/$HOSTNAME/80"
    await output(s, f"until ({reach}); do sleep 0.05; done")
    async with daemon.session() as other:
        assert await output(other, f"ls {places} || true") == ""
        assert await fails(other, reach)
        assert not any("http.server" in line for line in await commands(other))
    await server.kill()
    assert not any(os.path.exists(place) for place in places.split())


async def test_a_session_is_never_the_hosts_root(daemon, s):
    status = await output(s, "id -u; grep -E '^(Cap|NoNewPrivs)' /proc/self/status | cut -f2")
    assert status.split() == ["0", *["0" * 16] * 5, "1"]
    await output(s, "sleep 654 & until grep -qx sleep /proc/$!/comm; do :; done")
    (sleeper,) = (p for p in descendants(daemon.pid) if p.name() == "sleep")
    assert 0 not in (*sleeper.uids(), *sleeper.gids())
    for attempt in ("unshare -U true", "mount -t tmpfs x /mnt", "mknod disk b 254 0"):
        assert await fails(s, attempt), attempt
    assert await fails(s, "test -w /proc/sys/kernel/core_pattern")


async def test_the_supervisor_is_out_of_reach(s):
    await s.shell.run("for signal in INT TERM STOP KILL SEGV; do kill -$signal 1; done; kill -9 -1")
    for attempt in ("prlimit --pid 1 --nofile=0", "renice 19 1", "cat /proc/1/environ"):
        assert await fails(s, attempt), attempt
    for path in ("self/mem", "self/environ", "1/exe", "1/fd/3", "1/root/etc/hosts", "1/cwd/x"):
        await output(s, f"ln -sfn /proc/{path} link")
        with pytest.raises(capd.FileError):
            await s.files.read("link")
        with pytest.raises(capd.FileError):
            await s.files.write("link", "x")


async def test_the_supervisors_descriptors_lead_to_no_host_program(host, s):
    program = host.plant("tmp/program", "#!/bin/true\n", 0o755)
    for fd in range(3, 16):
        result = await s.shell.run([f"/proc/self/fd/{fd}{'/..' * 12}{program}"])
        assert result.exit_code in (126, 127)


async def test_a_pip_install_is_private(daemon, s, tmp_path):
    wheel = tmp_path / "mine-1-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("mine.py", "print(__file__)")
        archive.writestr(
            "mine-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: mine\nVersion: 1"
        )
        archive.writestr("mine-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        archive.writestr("mine-1.dist-info/RECORD", "")
    await s.files.write(wheel.name, wheel.read_bytes())
    await output(s, f"python3 -m pip install --no-index --disable-pip-version-check {wheel.name}")
    assert (await output(s, "python3 -c 'import mine'")).startswith("/usr/")
    async with daemon.session() as other:
        assert await fails(other, "python3 -c 'import mine'")


async def test_changes_to_the_system_are_private(daemon, s):
    replace = "printf '#!/bin/sh\\necho mine' > t; chmod +x t; mv -f t /usr/bin/tac"
    assert await output(s, f"echo mine >> /etc/passwd && {replace} && tac") == "mine\n"
    async with daemon.session() as other:
        assert "mine" not in await output(other, "tac /etc/passwd")


async def test_the_seeded_workspace_is_each_sessions_to_edit(host, daemon, s):
    await output(s, "echo edited >> src/main.py && rm notes.txt && touch src/new")
    assert await s.files.read("src/main.py") == b"seeded\nedited\n"
    async with daemon.session() as other:
        assert await output(other, "cat notes.txt src/*") == "notes\nseeded\n"
    assert (host.folder / "opt/env/seed/src/main.py").read_text() == "seeded\n"


async def test_a_clean_room_keeps_the_seeded_files_deleted(daemon):
    async with daemon.session() as s:
        await output(s, "rm -r notes.txt src && mkdir src && touch src/new")
        async with s.clean_room() as room:
            assert await output(room, "find . | sort") == ".\n./src\n./src/new\n"
