"""Claude's bash and text editor, on the shell harness's own tools."""

import dataclasses
import re
from typing import Literal

from capd.capabilities.shell.client import ShellClient
from capd.core import errors
from capd.harnesses.base import Tool, ToolResult
from capd.harnesses.native.actions import Given, action_tool
from capd.harnesses.shell.bash import BashTool
from capd.harnesses.shell.editing import EditTools
from capd.harnesses.shell.reading import ReadTool

_EDITOR_ARGUMENTS = {
    "command": Literal["view", "create", "str_replace", "insert"],
    "path": str,
    "view_range": tuple[int, int],
    "file_text": str,
    "old_str": str,
    "new_str": str,
    "insert_line": int,
    "insert_text": str,
}
_WHOLE_FILE = 1_000_000  # lines


class AnthropicShell:
    def __init__(self, shell: ShellClient) -> None:
        self._shell = shell
        self._bash = BashTool(shell)
        self._edits = EditTools(shell.files)

    def tools(self) -> list[Tool]:
        description = "Views, creates and edits files. A path is absolute, or starts at /workspace."
        return [
            Tool.from_function(self.bash),
            action_tool("str_replace_based_edit_tool", description, _EDITOR_ARGUMENTS, self._edit),
        ]

    async def bash(self, command: str = "", restart: bool = False) -> ToolResult:
        """Runs a command in a bash that keeps its state, or restarts that bash."""
        if restart:
            ended, self._bash = self._bash, BashTool(self._shell)
            await ended.close()
        if command:
            result = await self._bash.bash(command)
            advice = "Give it a longer timeout, or run it in the background.]"
            return dataclasses.replace(
                result, text=result.text.replace(advice, "Run it in the background.]")
            )
        if not restart:
            raise errors.InvalidArgument("Give a command, or restart.")
        return ToolResult("The shell has been restarted.")

    async def close(self) -> None:
        await self._bash.close()

    async def _edit(self, given: Given) -> ToolResult:
        path = given["path"]
        try:
            match given["command"]:
                case "view":
                    return await self._view(path, *given.get("view_range", (1, -1)))
                case "create":
                    return ToolResult(await self._edits.write(path, given["file_text"]))
                case "str_replace":
                    if not given["old_str"]:
                        raise errors.InvalidArgument("old_str is empty. Use insert or create.")
                    new = given.get("new_str", "")
                    return ToolResult(await self._edits.edit(path, new, given["old_str"]))
            if given["insert_line"] < 0:
                raise errors.InvalidArgument("insert_line is 0 for the top, or a line's number.")
            new = given["new_str"] if "new_str" in given else given["insert_text"]
            return ToolResult(await self._edits.edit(path, new, insert_line=given["insert_line"]))
        except errors.InvalidArgument as mistake:
            first, newline, excerpt = str(mistake).partition("\n")
            first = re.sub(r"\b(old|new)_string\b", r"\1_str", first)
            text = first.replace(", or set replace_all", "") + newline + excerpt
            return ToolResult(text, is_error=True)

    async def _view(self, path: str, first: int, last: int) -> ToolResult:
        if not 0 <= first <= 10**12 or (last != -1 and last < max(first, 1)):
            raise errors.InvalidArgument("view_range is [first, last], from 1. -1 is the end.")
        count = _WHOLE_FILE if last == -1 else last - max(first, 1) + 1
        result = await ReadTool(self._shell).read(path, first, count)
        text = re.sub(r"offset=(\d+)\.\]$", r"view_range [\1, -1].]", result.text)
        return dataclasses.replace(result, text=text)
