"""The X server and the window manager: finding them, their arguments, and trying them."""

import os
import re
import secrets
import select
import shutil
import struct
import subprocess
import tempfile
from pathlib import Path

from capd.core import errors

MANAGER_SETTINGS = Path(__file__).with_name("openbox.xml")
_SYSTEM_PATH = "/usr/local/bin:/usr/bin:/opt/X11/bin"  # what a session sees of the host
_INSTALL = "apt-get install --no-install-recommends tigervnc-standalone-server openbox"
_TRIAL_SECONDS = 30


def find(*names: str) -> str:
    for name in names:
        if path := shutil.which(name, path=_SYSTEM_PATH):
            return path
    raise errors.Unsupported(f"Desktop() needs {names[-1]}. Install it: {_INSTALL}")


def server_argv(size: tuple[int, int]) -> list[str]:
    """With -displayfd it says when it is ready, and neither makes nor heeds a lock file."""
    return [
        find("Xtigervnc", "Xvnc"),
        *("-geometry", f"{size[0]}x{size[1]}", "-depth", "24", "-dpi", "96", "-displayfd", "1"),
        *("-nolisten", "tcp", "-nopn", "-rfbport", "-1"),
        *("-noreset", "-s", "0", "-extension", "GLX"),
        *("-desktop", "capd", "-AlwaysShared", "-AcceptSetDesktopSize=0", "-UseBlacklist=0"),
        *("-SendPrimary=0", "-SetPrimary=0", "-Log", "*:stderr:0"),
    ]


def manager_argv(settings: str) -> list[str]:
    return [find("openbox"), "--sm-disable", "--config-file", settings]


def parse_name(display: object) -> tuple[str, int]:
    """A DISPLAY value's host, which is empty for this machine, and its number."""
    pattern = r"(?:unix|([\w.-]*)):([0-5]?\d{1,4})(?:\.0)?"
    if not (isinstance(display, str) and (match := re.fullmatch(pattern, display, re.ASCII))):
        raise errors.InvalidArgument(f'A display is named as in ":0", not {display!r:.80}.')
    return match[1] or "", int(match[2])


def free_number(first: int) -> int:
    """One that the host does not use, for sessions that are not isolated from it."""
    while os.path.lexists(f"/tmp/.X11-unix/X{first}"):
        first += 1
    return first


def spare_number() -> int:
    return 1000 + secrets.randbelow(50_000)


def try_server() -> None:
    """Starts the X server outside any session, where no agent can have broken it. It blocks."""
    with tempfile.NamedTemporaryFile() as authority, tempfile.TemporaryFile() as log:
        fields = (b"", b"", b"MIT-MAGIC-COOKIE-1", os.urandom(16))  # which nobody is told
        authority.write(b"\xff\xff" + b"".join(struct.pack("!H", len(f)) + f for f in fields))
        authority.flush()
        closed = [f":{spare_number()}", "-nolisten", "unix", "-auth", authority.name]
        with subprocess.Popen(
            [*server_argv((64, 64)), *closed],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=log,
        ) as server:
            assert server.stdout is not None
            answered, _, _ = select.select([server.stdout], [], [], _TRIAL_SECONDS)
            ready = answered and os.read(server.stdout.fileno(), 16)
            server.kill()
        if not ready:
            log.seek(0)
            said = log.read().decode(errors="replace").strip()[-1000:]
            raise errors.Unsupported(f"Xvnc does not start on this machine. It said: {said}")
