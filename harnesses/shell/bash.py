"""The bash tool."""

import asyncio
from typing import Annotated

from msgspec import Meta

from capd.capabilities.shell.client import ShellClient, Terminal
from capd.capabilities.shell.result import Result
from capd.core import errors
from capd.harnesses.base import ToolResult
from capd.harnesses.shell.text import MOST_CHARACTERS, clipped


class BashTool:
    def __init__(self, shell: ShellClient) -> None:
        self._shell = shell
        self._terminal: Terminal | None = None
        self._turn = asyncio.Lock()

    async def bash(
        self,
        command: Annotated[str, Meta(description="One or more lines of bash.")],
        timeout: Annotated[
            float, Meta(description="Seconds before the command is killed.", gt=0, le=3600)
        ] = 120,
    ) -> ToolResult:
        """Runs a command in bash, and returns its output and any exit code other than 0.

        The shell starts in /workspace and keeps its folder, variables and functions between calls.
        Nothing can be typed in, so use commands that do not prompt. Start a server in the
        background with its output in a file: `server >server.log 2>&1 &`. Long output is cut in
        the middle.
        """
        async with self._turn:
            try:
                result = await self._run(command, timeout)
            except errors.NotFound:  # the session went back to a time before its terminal
                self._terminal = None
                result = await self._run(command, timeout)
        return ToolResult(_describe(result, timeout), is_error=result.exit_code != 0)

    async def close(self) -> None:
        if self._terminal:
            await self._terminal.close()

    async def _run(self, command: str, timeout: float) -> Result:
        self._terminal = self._terminal or await self._shell.terminal(label="bash tool")
        return await self._terminal.run(command, timeout=timeout)


def _describe(result: Result, timeout: float) -> str:
    out, err = result.stdout, result.stderr
    half = MOST_CHARACTERS // 2
    parts = [clipped(out, max(half, MOST_CHARACTERS - len(err)))]
    if err:
        parts.append("[stderr]\n" + clipped(err, max(half, MOST_CHARACTERS - len(out))))
    if result.truncated or len(out) + len(err) > MOST_CHARACTERS:
        parts.append("[The output was truncated. Send it to a file, and read or grep that.]")
    if result.timed_out:
        parts.append(
            f"[The command timed out after {timeout:g} s and was killed. Give it a longer "
            "timeout, or run it in the background.]"
        )
    elif result.exit_code:
        parts.append(f"[exit code {result.exit_code}]")
    if result.restarted:
        parts.append("[The shell ended. A new one has its folder, variables and functions.]")
    parts += (f"[{note}]" for note in result.notes)
    text = ""
    for part in filter(None, parts):
        text += part if not text or text.endswith("\n") else "\n" + part
    return text or "[no output]"
