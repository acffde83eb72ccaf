"""Runs a snippet in the session's Python, and does what it asks of the screen."""

import asyncio
import contextlib
import json
from pathlib import Path

from capd.capabilities.shell.client import ShellClient
from capd.capabilities.shell.finishing import to_the_end
from capd.capabilities.shell.process_client import Process
from capd.core import errors
from capd.core.limits import MIB
from capd.harnesses.pyautogui.gui import Gui

_SECONDS = 60
LIMITS = f"Each call is a new process, which has {_SECONDS} s."

_GUEST = Path(__file__).with_name("guest.py").read_text()
_MOST_SAID = 10_000
_MOST_CALL = 8 * MIB
_MISTAKES = (errors.InvalidArgument, errors.LimitExceeded, errors.WrongState, errors.Restarting)


async def run(shell: ShellClient, code: str, gui: Gui) -> tuple[str, bool]:
    """What it printed, and whether it failed. Programs that it started live on."""
    process = await shell.spawn(["python3", "-u", "-c", _GUEST])
    said, pending, cut, left_programs = "", b"", False, False
    try:
        async with asyncio.timeout(_SECONDS), contextlib.aclosing(process.output()) as output:
            await _send(process, code)
            async for piece in output:
                if piece.stream == "stderr":
                    said += piece.text
                    said, cut = said[-_MOST_SAID:], cut or len(said) > _MOST_SAID
                    continue
                *lines, pending = (pending + piece.data).split(b"\n")
                if len(pending) > _MOST_CALL:
                    raise errors.LimitExceeded("The arguments of a pyautogui call are too large.")
                left_programs |= not all(lines)
                for line in filter(None, lines):
                    await _send(process, await _answer(line, gui))
        failed = await process.poll() != 0
        if not left_programs:  # closing would end them
            await process.close()
    except BaseException as error:
        with contextlib.suppress(errors.Error):
            await to_the_end(process.close())
        if type(error) is not TimeoutError:
            raise
        said, failed = f"{said}\nThe code was stopped after {_SECONDS} s.", True
    return ("[... earlier output cut]\n" if cut else "") + said.strip(), failed


async def _send(process: Process, value: object) -> None:
    with contextlib.suppress(errors.WrongState):  # it has ended, and its output says why
        await process.write(json.dumps(value) + "\n")


async def _answer(line: bytes, gui: Gui) -> tuple[str, object]:
    try:
        call = json.loads(line)
    except (ValueError, RecursionError):
        call = None
    match call:
        case [str(name), list(args), dict(keywords)]:
            try:
                return "", await gui.call(name, args, keywords)
            except _MISTAKES as mistake:
                return str(mistake), None
    raise errors.InvalidArgument("The code wrote to the channel that pyautogui uses.")
