"""Runs in the session's own Python, with only the standard library, and runs one snippet.

The snippet arrives on stdin. Each pyautogui call is a line of JSON on stdout, answered by a line on
stdin. An empty line says that it leaves programs running. What it prints goes to stderr.
"""

from __future__ import annotations

import base64
import collections
import contextlib
import ctypes
import importlib
import io
import json
import linecache
import os
import sys
import time
import traceback
import types
from collections.abc import Iterator
from typing import Any

Point = collections.namedtuple("Point", "x y")
Size = collections.namedtuple("Size", "width height")

_PR_SET_CHILD_SUBREAPER = 36


class PyAutoGUIException(Exception):
    pass


class _Bridge:
    def __init__(self) -> None:
        self._answers = os.fdopen(os.dup(0))
        self._calls = os.fdopen(os.dup(1), "w")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)

    def receive(self) -> Any:
        return json.loads(self._answers.readline())

    def leave_running(self) -> None:
        print(file=self._calls, flush=True)

    def call(self, name: str, *args: Any, **keywords: Any) -> Any:
        print(json.dumps([name, args, keywords], default=_plain), file=self._calls, flush=True)
        failure, value = self.receive()
        if failure:
            raise PyAutoGUIException(failure)
        return value


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _install(bridge: _Bridge) -> Any:
    def remote(name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return lambda *args, **keywords: bridge.call(name, *args, **keywords)

    @contextlib.contextmanager
    def hold(keys: Any) -> Iterator[None]:
        bridge.call("keyDown", keys)
        try:
            yield
        finally:
            bridge.call("keyUp", keys)

    def screenshot(imageFilename: str | None = None, region: Any = None) -> Any:
        data = base64.b64decode(bridge.call("screenshot", region))
        if imageFilename:
            with open(imageFilename, "wb") as file:
                file.write(data)
        try:
            return importlib.import_module("PIL.Image").open(io.BytesIO(data))
        except ImportError:
            return None

    gui, clipboard = types.ModuleType("pyautogui"), types.ModuleType("pyperclip")
    vars(gui).update(
        __getattr__=remote,
        position=lambda: Point(*bridge.call("position")),
        size=lambda: Size(*bridge.call("size")),
        hold=hold,
        screenshot=screenshot,
        pixel=lambda x, y: importlib.import_module("PIL") and screenshot().getpixel((x, y)),
        Point=Point,
        PyAutoGUIException=PyAutoGUIException,
        FAILSAFE=False,
        PAUSE=0.1,
    )
    vars(clipboard).update(copy=remote("copy"), paste=remote("paste"))
    sys.modules.update(pyautogui=gui, pyperclip=clipboard)
    return gui


def _has_children() -> bool:
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return False
    return True


def _main() -> None:
    bridge = _Bridge()
    code, name = bridge.receive(), "snippet"
    linecache.cache[name] = len(code), None, code.splitlines(keepends=True), name
    names = {"__name__": "__main__", "pyautogui": _install(bridge), "time": time}
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)  # detached programs count too
    try:
        exec(compile(code, name, "exec"), names)
    except Exception as error:
        theirs = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == name]
        lines = traceback.format_list(theirs) + traceback.format_exception_only(type(error), error)
        sys.exit("".join(lines).rstrip())
    finally:
        if _has_children():
            bridge.leave_running()


if __name__ == "__main__":
    _main()
