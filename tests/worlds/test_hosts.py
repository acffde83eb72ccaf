"""Layers and checkpoints for a daemon that is root in a container, or an ordinary user."""

import subprocess

import pytest

import capd
from tests.sandbox.hosts import ENV, KINDS, SECRET, Host, fails, output

TASK = """
@env.task
class Prepared(capd.Task):
    async def prepare(self, s):
        await s.shell.run("rm /opt/tools/readme notes.txt; echo new > /opt/tools/new")
        await s.shell.run("mkdir -m0 shut")

    async def setup(self, s):
        return "Go."

    async def grade(self, s, answer):
        return 0
"""


@pytest.mark.parametrize("kind", KINDS)
async def test_a_fork_of_a_prepared_session_shows_what_it_should_and_no_secret(kind):
    with Host(kind) as host:
        host.plant("opt/env/env.py", ENV + TASK)
        async with host.daemon() as daemon, daemon.session() as s:
            await s.start("prepared")
            await output(s, "mv src moved; echo mine > /opt/tools/mine; rmdir shut")
            async with s.fork(await s.checkpoint()) as child:
                listed = await output(child, "ls /opt/tools .; cat moved/main.py")
                assert listed.split() == [".:", "moved", "/opt/tools:", "mine", "new", "seeded"]
                assert await fails(child, f"grep -rs {SECRET} /opt /tmp /proc/1/fd/")


async def test_a_mount_that_appears_in_the_system_loses_no_prepared_file():
    """As when a container starts, and its engine mounts it under /var."""
    if "root" not in KINDS:
        pytest.skip("Only root can mount in the daemon's namespace.")
    with Host("user") as host:
        host.plant("opt/env/env.py", ENV + TASK)
        async with host.daemon() as daemon, daemon.session() as before:
            await before.start("prepared")
            await output(before, "touch /opt/tools/mine")
            inside = ["nsenter", f"--target={host.process.pid}", "--mount"]
            subprocess.run([*inside, "mount", "-t", "tmpfs", "new", "/opt/volume"], check=True)
            for _ in range(3):  # past those that were made ahead
                async with daemon.session() as s:
                    assert await output(s, "cat /opt/tools/readme") == "public\n"
            async with daemon.session() as s:
                await s.start("prepared")
                assert await output(s, "ls /opt/tools") == "new\n"
            with pytest.raises(capd.Crashed, match="mounts"):
                await before.fork()
