"""Starting a program and waiting for its window."""

import asyncio
import contextlib
import time

from capd.capabilities.desktop.display import Display
from capd.capabilities.desktop.x11.screen import XScreen
from capd.capabilities.desktop.x11.windows import WindowFacts
from capd.capabilities.shell.finishing import to_the_end
from capd.core import errors
from capd.core.role import Role
from capd.protos import desktop_pb2 as pb

_USUAL_SECONDS, _MOST_SECONDS = 30, 100
_HAND_OVER_SECONDS = 5  # a launcher may end before what it started has a window
_LOOK_EVERY = 0.02
_NOT_INSTALLED = 127


async def launch(
    display: Display, screen: XScreen, request: pb.DesktopLaunchRequest, role: Role
) -> WindowFacts:
    seconds = request.timeout if request.HasField("timeout") else _USUAL_SECONDS
    if not 0 < seconds <= _MOST_SECONDS:
        raise errors.InvalidArgument(f"timeout is above 0 and at most {_MOST_SECONDS} seconds.")
    if not request.argv:
        raise errors.InvalidArgument('Name a program to launch, as in ["xterm"].')
    name = repr(request.argv[0][:80])
    await screen.windows.wait_for_manager()
    known = set(await screen.windows.ids())
    deadline = time.monotonic() + seconds
    program = await display.start(request, role)
    ending = asyncio.ensure_future(program.ending())
    try:
        while not (window := await _new_window(screen, known)):
            if ending.done():
                if ending.result()[0] or time.monotonic() > deadline:
                    raise _ended(name, *ending.result())
                deadline = min(deadline, time.monotonic() + _HAND_OVER_SECONDS)
            elif time.monotonic() > deadline:
                raise errors.Timeout(f"{name} opened no window in {seconds:g} s, and was ended.")
            await asyncio.sleep(_LOOK_EVERY)
    except BaseException:
        await to_the_end(program.kill())
        raise
    finally:
        if not ending.cancel():
            with contextlib.suppress(errors.Error):
                ending.result()
        program.let_run()
    return window


async def _new_window(screen: XScreen, known: set[int]) -> WindowFacts | None:
    present = await screen.windows.ids()
    known.intersection_update(present)  # a closed window's id goes to the next program
    for candidate in reversed(present):
        if candidate not in known:
            window = await screen.windows.describe(candidate)
            if window and window.visible:
                return window
    return None


def _ended(name: str, code: int, said: str) -> errors.Error:
    said = f" It said: {said}" if said else ""
    if code == _NOT_INSTALLED:
        return errors.NotFound(f"The program {name}, or one that it needs, is not installed.{said}")
    return errors.WrongState(f"{name} ended with status {code} and opened no window.{said}")
