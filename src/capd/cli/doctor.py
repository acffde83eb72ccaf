"""`capd doctor`: what this machine can run, found out by trying."""

import argparse
import asyncio
import functools
import platform
import tempfile
from collections.abc import Callable
from importlib import metadata
from pathlib import Path

from capd.client.launching import launch
from capd.core import errors, plugins
from capd.core.version import __version__

_TRIAL = """
import capd
from capd.capabilities import Shell

env = capd.Environment("doctor", [Shell()])
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "The status is 1 when sessions cannot be isolated. "
        "A capability that is missing is only reported."
    )


def main(args: argparse.Namespace) -> int:
    print(
        f"capd {__version__}, Python {platform.python_version()}, "
        f"grpcio {metadata.version('grpcio')}, {platform.system()} {platform.release()}"
    )
    isolated = _report("isolation", lambda: asyncio.run(_try_a_session()))
    for kind in sorted(plugins.installed("capabilities"), reverse=True):
        _report(kind, functools.partial(_diagnose, kind))
    for group in ("harnesses", "agents"):
        print(f"{group}: {', '.join(sorted(plugins.installed(group)))}")
    return 0 if isolated else 1


def _report(what: str, check: Callable[[], list[str]]) -> bool:
    try:
        verdict, lines = "ok", check()
    except errors.Error as error:
        verdict, lines = "not available", str(error).splitlines()
    print(f"{what}: {verdict}", *(f"  {line}" for line in lines), sep="\n", flush=True)
    return verdict == "ok"


def _diagnose(kind: str) -> list[str]:
    return list(plugins.load("capabilities", kind).diagnose())


async def _try_a_session() -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "env.py")
        path.write_text(_TRIAL)
        async with launch(path) as daemon, daemon.session() as session:
            result = await session.shell.run("true")
            if result.exit_code:
                raise errors.Unsupported(f"bash does not run in a session: {result.stderr}")
            manifest = await daemon.manifest()
            level = f"level: {manifest.isolation}"
            if manifest.isolation == "landlock":  # the daemon has just printed the remedy
                level += ", for one session at a time. The warning above says how to allow many."
            return [level, f"memory is capped by: {manifest.memory_cap}"]
