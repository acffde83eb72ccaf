"""One tool, which runs the pyautogui snippets that OSWorld-style agents write."""

import re
import textwrap
from collections.abc import Sequence
from typing import Any

from capd.core import errors
from capd.harnesses.base import Harness, Tool, ToolResult
from capd.harnesses.computer.shown import ShownScreen
from capd.harnesses.pyautogui import plain_calls, running
from capd.harnesses.pyautogui.gui import Gui

__all__ = ["PyautoguiHarness"]

_DESCRIPTION = (
    "Runs Python code that works a screen of {width} x {height} pixels through pyautogui, and "
    "returns what it printed and a screenshot. pyautogui and time are imported. {limits}"
)
_FENCED = re.compile(r"\s*```(?:[\w ]*\n)?(.*?)```\s*", re.DOTALL)
_WAIT_SECONDS = 2


class PyautoguiHarness(Harness):
    kinds = ("desktop", "browser")

    async def tools(self) -> Sequence[Tool]:
        session = self.session
        shown: ShownScreen[Any] = await ShownScreen.of(session[self.capability])
        # Python in the session is a shell by another name, so it takes the right to one.
        shells = [session[c.name] for c in session.capabilities.values() if c.kind == "shell"]

        async def pyautogui(code: str) -> ToolResult:
            fenced = _FENCED.fullmatch(code)
            code = textwrap.dedent(fenced[1] if fenced else code).strip()
            if code in ("DONE", "FAIL"):
                return ToolResult("To end the task, give your final answer and call no tool.")
            if code == "WAIT":
                code = f"time.sleep({_WAIT_SECONDS})"
            gui = Gui(shown)
            try:
                if shells:
                    said, failed = await running.run(shells[0], code, gui)
                else:
                    said, failed = await plain_calls.run(code, gui), False
            except (errors.InvalidArgument, errors.LimitExceeded) as mistake:
                said, failed = str(mistake), True
            if failed:
                await gui.let_go()
            return await shown.look(said, *gui.notes, is_error=failed)

        limits = running.LIMITS if shells else plain_calls.LIMITS
        description = _DESCRIPTION.format(width=shown.width, height=shown.height, limits=limits)
        return [Tool.from_function(pyautogui, description=description)]
