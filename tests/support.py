"""Helpers that tests share."""

import asyncio
import inspect
import socket
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import psutil

ROOT = Path(__file__).resolve().parent.parent
WORKBENCH = ROOT / "examples" / "workbench" / "env.py"
CAPD = [sys.executable, "-m", "capd"]


def write_env(folder, source):
    path = Path(folder) / "env.py"
    path.write_text(textwrap.dedent(source))
    return path


def run_cli(*args, timeout=120, **options):
    """Runs the real command. Whatever it is given, it must not print a traceback."""
    result = subprocess.run(
        [*CAPD, *map(str, args)], capture_output=True, text=True, timeout=timeout, **options
    )
    assert "Traceback" not in result.stderr, result.stderr
    return result


async def eventually(check, timeout=20):
    """Waits for a function, plain or async, to return something true, and returns that."""
    deadline = time.monotonic() + timeout
    while True:
        result = check()
        if result := (await result if inspect.isawaitable(result) else result):
            return result
        assert time.monotonic() < deadline, f"still false after {timeout} s"
        await asyncio.sleep(0.02)


def is_listening(path):
    """A Unix socket's file is there a moment before it takes connections."""
    with socket.socket(socket.AF_UNIX) as probe:
        return probe.connect_ex(str(path)) == 0


def descendants(pid):
    return psutil.Process(pid).children(recursive=True)


def living(processes):
    def is_alive(process):
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return [process for process in processes if is_alive(process)]
