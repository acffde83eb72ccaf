import pytest

ENV = """
import capd
from capd.capabilities import Shell

limits = capd.Limits(output_bytes=200_000, read_bytes=16 << 20, disk_bytes=64 << 20)
env = capd.Environment("shell", [Shell(env={"GREETING": "hello"})], limits=limits)

@env.task
class Idle(capd.Task):
    async def setup(self, s):
        return "Do as you like."

    async def grade(self, s, answer):
        return 0
"""


@pytest.fixture(scope="module")
async def daemon(serve):
    return await serve(ENV)


@pytest.fixture
def running(s):
    """Counts the session's processes that have exactly this command line."""

    async def count(command_line):
        listing = await s.shell.run(
            r"for p in /proc/[0-9]*; do tr '\0' ' ' <$p/cmdline; echo; done"
        )
        return listing.stdout.splitlines().count(command_line + " ")

    return count


@pytest.fixture
def until(s):
    """Waits until a bash condition holds in the session."""

    async def wait(condition):
        result = await s.shell.run(f"until {condition}; do sleep 0.01; done", timeout=20)
        assert not result.timed_out, condition

    return wait
