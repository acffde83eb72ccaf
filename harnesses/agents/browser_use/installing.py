"""The Python that has browser-use, whose pinned dependencies clash with capd's."""

import asyncio
import contextlib
import fcntl
import logging
import os
import shutil
import signal
import sys
from pathlib import Path

from capd.core import errors

VERSION = "0.13.14"
_VARIABLE = "CAPD_BROWSER_USE_PYTHON"
_INSTALL_SECONDS = 1200
_HAS_IT = "import importlib.metadata as m; m.version('browser-use')"
_BY_HAND = (
    f"Install browser-use=={VERSION} in a virtual environment of its own, and set {_VARIABLE} to "
    "its bin/python."
)

log = logging.getLogger("capd.evals")


async def find_python() -> str:
    """The one that the user has set, or one that is made on first use."""
    if not (chosen := os.environ.get(_VARIABLE)):
        cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser().absolute()
        try:
            return await _installed(cache / "capd" / f"browser-use-{VERSION}")
        except (OSError, RuntimeError) as error:
            problem = str(error) or "it took too long"
            raise errors.Unsupported(
                f"browser-use could not be installed in {cache}: {problem}. {_BY_HAND}"
            ) from None
    python = os.path.abspath(shutil.which(chosen) or os.path.expanduser(chosen))
    try:
        await _run(python, "-I", "-c", _HAS_IT)
    except (OSError, RuntimeError):
        raise errors.Unsupported(f"{chosen} is no Python with browser-use. {_BY_HAND}") from None
    return python


async def _installed(folder: Path) -> str:
    python, done = folder / "bin" / "python", folder / "installed"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{folder}.lock", "w") as lock:
        async with asyncio.timeout(_INSTALL_SECONDS):
            while not _locked(lock.fileno()):  # another run is installing it
                await asyncio.sleep(0.5)
        if not (done.exists() and python.exists()):
            log.warning("Installing browser-use %s in %s. This happens once.", VERSION, folder)
            wanted = f"browser-use=={VERSION}"
            if uv := shutil.which("uv") or shutil.which("uv", path=Path(sys.executable).parent):
                await _run(uv, "venv", "-q", "--clear", "-p", sys.executable, str(folder))
                await _run(uv, "pip", "install", "-q", "-p", str(python), wanted)
            else:
                await _run(sys.executable, "-m", "venv", "--clear", str(folder))
                await _run(str(python), "-m", "pip", "install", "-q", wanted)
            done.touch()
    return str(python)


def _locked(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


async def _run(*argv: str) -> None:
    pipes = asyncio.subprocess
    process = await asyncio.create_subprocess_exec(
        *argv, stdin=pipes.DEVNULL, stdout=pipes.PIPE, stderr=pipes.STDOUT, process_group=0
    )
    try:
        output, _ = await asyncio.wait_for(process.communicate(), _INSTALL_SECONDS)
    finally:
        await end(process)
    if process.returncode:
        raise RuntimeError(last_words(output))


async def end(process: asyncio.subprocess.Process) -> None:
    """Ends a process that leads a group, and the group."""
    if process.returncode is None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    await process.wait()


def last_words(output: bytes) -> str:
    return " ".join(output[-2000:].decode(errors="replace").split())[-500:].rstrip(".")
