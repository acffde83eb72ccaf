"""Starting on hosts of different kinds, and running without isolation."""

import os

import pytest

from tests.sandbox.hosts import ENV, KINDS, SECRET, Host, fails, output
from tests.support import descendants, eventually, living


async def test_refused_namespaces_stop_the_daemon_with_advice():
    with Host("refusing") as host:
        process = await host.start()
        message = (await process.communicate())[1].decode()
    assert process.returncode != 0
    assert "Traceback" not in message
    for advice in ("seccomp", "apparmor_restrict", "max_user_namespaces", "--unisolated"):
        assert advice in message
    assert "landlock" in message
    assert "only root" in message


@pytest.mark.parametrize(
    ("kind", "demand", "forced", "options", "remedy"),
    [
        ("refusing", "'namespaces'", "", [], "seccomp="),
        *([("plain", "'namespaces'", "", [], "seccomp=")] if "root" in KINDS else []),
        ("user", "'namespaces'", "landlock", [], "Unset CAPD_ISOLATION"),
        ("user", "'landlock'", "", ["--unisolated"], "Drop --unisolated"),
        ("user", "None", "landlock", [], "only root"),
        ("user", "None", "landlok", [], "namespaces or landlock, not 'landlok'"),
        ("user", "'strong'", "", [], "weakest level to accept"),
    ],
)
async def test_a_level_that_cannot_be_had_stops_the_daemon(kind, demand, forced, options, remedy):
    with Host(kind) as host:
        host.plant("opt/env/env.py", ENV.replace(")])", f")], isolation={demand})"))
        host.variables["CAPD_ISOLATION"] = forced
        process = await host.start(*options)
        message = (await process.communicate())[1].decode()
    assert process.returncode != 0
    assert "Traceback" not in message
    assert remedy in message


async def test_an_unisolated_daemon_says_so_and_still_clears_up():
    with Host("refusing") as host:
        async with host.daemon("--unisolated") as daemon:
            assert (await daemon.manifest()).isolation == "none"
            async with daemon.session() as s, daemon.session() as other:
                await s.files.write("/workspace/src/new", "new\n")
                assert await output(s, "cat *.py new", cwd="/workspace/src") == "seeded\nnew\n"
                assert await fails(other, "cat src/new")
                assert SECRET not in await output(s, "env")
                await output(s, "chmod 0 src/new src")
                async with s.clean_room() as room:
                    assert await output(room, "chmod -R u+rx src; cat src/new") == "new\n"
                folder = (await output(s, "pwd")).strip()
                pid = int(await output(s, "setsid sleep 600 & echo $!"))
                (sleeper,) = (p for p in descendants(daemon.pid) if p.pid == pid)
            assert not living([sleeper])
            assert not os.path.exists(folder)


async def test_a_later_start_notices_what_has_changed_on_the_host():
    with Host("user") as host:
        tightened = host.plant("opt/tools/settings", SECRET)
        async with host.daemon() as daemon, daemon.session() as s:
            assert await output(s, "cat /opt/tools/settings") == SECRET
        layers = set(host.cache.glob("capd-layers/*"))
        tightened.chmod(0o600)
        async with host.daemon() as daemon, daemon.session() as s:
            assert await fails(s, "cat /opt/tools/settings")
            await eventually(lambda: not all(layer.exists() for layer in layers))
        assert any(layer.exists() for layer in layers)


@pytest.mark.parametrize("mixed", [False, True])
async def test_a_workspace_can_be_edited_whoever_owns_it(mixed):
    with Host(KINDS[0]) as host:
        seed = host.folder / "opt/env/seed"
        if os.geteuid() == 0:
            for number, path in enumerate([seed, *seed.rglob("*")]):
                os.chown(path, 1000 + number * mixed, 1000)
        async with host.daemon() as daemon, daemon.session() as s:
            edit = "echo more >> notes.txt && touch src/new && cat notes.txt"
            assert await output(s, edit) == "notes\nmore\n"


async def test_a_workspace_that_holds_the_environment_does_not_show_it(serve):
    daemon = await serve(ENV.replace('"seed"', '"."'))
    async with daemon.session() as s:
        assert await output(s, "ls -A") == ""
