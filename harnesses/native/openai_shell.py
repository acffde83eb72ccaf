"""OpenAI's shell and apply_patch."""

import asyncio
import json
from typing import Annotated, Any, Literal

from msgspec import Meta

from capd.capabilities.shell.client import ShellClient
from capd.capabilities.shell.result import Result
from capd.capabilities.shell.wire import to_bytes
from capd.core import errors
from capd.harnesses.base import Tool, ToolResult
from capd.harnesses.native import patches
from capd.harnesses.shell.editing import check_size
from capd.harnesses.shell.text import MOST_CHARACTERS, FilePath, clipped

_LONGEST_SECONDS = 3600
_LEAST_ROOM = 200  # characters for each command


class OpenAIShell:
    def __init__(self, shell: ShellClient) -> None:
        self._shell = shell
        self._turn = asyncio.Lock()

    def tools(self) -> list[Tool]:
        return [Tool.from_function(self.shell), Tool.from_function(self.apply_patch)]

    async def shell(
        self,
        commands: Annotated[list[str], Meta(min_length=1, max_length=100)],
        timeout_ms: Annotated[int, Meta(ge=0, le=10**12)] = 0,
        max_output_length: Annotated[int, Meta(ge=0)] = 0,
    ) -> ToolResult:
        """Runs each command in a bash of its own, in /workspace. The result is JSON."""
        seconds = min(timeout_ms / 1000 or 120, _LONGEST_SECONDS)
        room = min(max_output_length or MOST_CHARACTERS, MOST_CHARACTERS) // len(commands)
        outputs, failed = [], False
        for command in commands:
            try:
                result = await self._shell.run(command, timeout=seconds)
            except errors.InvalidArgument as mistake:  # the earlier ones have run
                result = Result(2, b"", str(mistake).encode(errors="replace"))
            outputs.append(_output(result, max(room, _LEAST_ROOM)))
            failed |= result.exit_code != 0
        return ToolResult(json.dumps({"output": outputs}, ensure_ascii=False), is_error=failed)

    async def apply_patch(
        self,
        type: Literal["create_file", "update_file", "delete_file"],
        path: FilePath,
        diff: Annotated[str, Meta(description="In the V4A format.")] = "",
    ) -> str:
        """Creates, changes or deletes one file."""
        files, patch = self._shell.files, to_bytes("diff", diff)
        async with self._turn:
            if type == "create_file":
                await files.write(path, patches.created(patch))
                return f"Created {path}."
            if type == "update_file":
                check_size((await files.stat(path)).size)
                data = await asyncio.to_thread(patches.applied, await files.read(path), patch)
                await files.write(path, data)
                return f"Updated {path}."
            removal = await self._shell.run(["rm", "--", path])
        if removal.exit_code:
            raise errors.FileError(removal.stderr.strip())
        return f"Deleted {path}."


def _output(result: Result, room: int) -> dict[str, Any]:
    out, err = result.stdout, result.stderr
    notes = "".join(f"\n[{note}]" for note in result.notes)
    exited = {"type": "exit", "exit_code": result.exit_code}
    return {
        "stdout": clipped(out, max(room // 2, room - len(err))),
        "stderr": clipped(err, max(room // 2, room - len(out))) + notes,
        "outcome": {"type": "timeout"} if result.timed_out else exited,
    }
