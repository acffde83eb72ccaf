"""The ways in which a program holds a daemon: several loops, threads and processes."""

import subprocess
import sys

import pytest

PROLOGUE = """
import asyncio, multiprocessing, sys
import capd

def connect(api=capd):
    return api.connect(sys.argv[1], token=sys.argv[2])
"""


@pytest.fixture
def output_of(daemon, monkeypatch):
    monkeypatch.setenv("GRPC_VERBOSITY", "NONE")  # it remarks on every fork

    def run(program):
        command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", PROLOGUE + program]
        result = subprocess.run(
            [*command, daemon.url, daemon.token], capture_output=True, text=True, timeout=90
        )
        assert (result.returncode, result.stderr) == (0, "")
        return result.stdout

    return run


def test_a_session_outlives_the_loop_that_opened_it(output_of):
    program = """
daemon = asyncio.run(connect())
s = asyncio.run(daemon.session())
asyncio.run(s.files.write("large", bytes(2 << 20)))
print(asyncio.run(s.shell.run("wc -c < large")).stdout, end="")
asyncio.run(s.close())
asyncio.run(daemon.close())
"""
    assert output_of(program) == f"{2 << 20}\n"


def test_loops_come_and_go_quietly_beside_the_sync_api(output_of):
    program = """
async def visit():
    async with connect() as daemon:
        await asyncio.gather(*[daemon.manifest() for _ in range(4)])

with connect(capd.sync) as daemon, daemon.session() as s:
    for _ in range(20):
        asyncio.run(visit())
    s.shell.spawn("echo listed")
    print(s.shell.processes()[0].wait().stdout, end="")
"""
    assert output_of(program) == "listed\n"


@pytest.mark.parametrize("opening", ["connect(capd.sync)", "asyncio.run(connect())"])
def test_a_program_may_exit_without_closing(output_of, opening):
    assert output_of(f"print({opening}.pid)") == "None\n"


def test_a_forked_caller_is_told_to_spawn_and_does_not_hang(output_of):
    program = """
def child():
    try:
        daemon.manifest()
    except capd.Unsupported as error:
        print(error)

with connect(capd.sync) as daemon:
    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join()
"""
    assert "spawn" in output_of(program)


def test_the_sync_api_refuses_to_wait_for_itself(output_of):
    program = """
class Nested(capd.harnesses.Harness):
    kinds = ("shell",)

    async def tools(self):
        s.info()

with connect(capd.sync) as daemon, daemon.session() as s:
    try:
        capd.sync.harnesses.attach(s, Nested)
    except capd.WrongState as error:
        print(error)
"""
    assert "async API" in output_of(program)
