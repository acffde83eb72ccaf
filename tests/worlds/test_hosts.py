"""Layers and checkpoints for a daemon that is root in a container, or an ordinary user."""

import pytest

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
