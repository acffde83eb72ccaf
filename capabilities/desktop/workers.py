"""Processes that work on a borrowed display. Xlib ends its process when the server goes away."""

import collections
import json
import os
import socket
import subprocess
import threading

from capd.core import frames

_PASSED_ON = ("PATH", "HOME", "LANG", "XAUTHORITY", "XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS")


def grab_frames(capability: object, daemon: socket.socket) -> None:
    import mss

    camera = None
    while (frame := frames.receive(daemon)) is not None:
        display, width, height = json.loads(frame)
        try:
            # Its default backend fails on Xvnc.
            camera = camera or mss.MSS(display=display, backend="xlib")
            reply = camera.grab({"left": 0, "top": 0, "width": width, "height": height}).bgra
        except mss.ScreenShotError as error:
            reply = str(error).encode("ascii", errors="replace")
        frames.send(daemon, reply)


def run_program(capability: object, daemon: socket.socket) -> None:
    """Answers when the program ends, and stays on so that its children end with the session."""
    while (frame := frames.receive(daemon)) is not None:
        argv, cwd, env = json.loads(frame)
        frames.send(daemon, json.dumps(_run(argv, cwd, env)).encode())


def _run(argv: list[str], cwd: str, env: dict[str, str]) -> tuple[int, str]:
    inherited = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
    try:
        program = subprocess.Popen(
            argv,
            cwd=cwd,
            env=inherited | env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
        )
    except (OSError, ValueError) as error:
        return 127 if isinstance(error, FileNotFoundError) else 126, str(error)
    assert program.stderr is not None
    errors, last = program.stderr, collections.deque[bytes](maxlen=10)
    lines = iter(lambda: errors.readline(200), b"")
    reading = threading.Thread(target=last.extend, args=(lines,), daemon=True)
    reading.start()
    code = program.wait()
    reading.join(0.2)
    return code, b"".join(last).decode(errors="replace").strip()
