from collections.abc import Sequence

from capd.client.session import Session
from capd.harnesses.base import Harness, Tool
from capd.harnesses.shell.bash import BashTool
from capd.harnesses.shell.editing import EditTools
from capd.harnesses.shell.reading import ReadTool
from capd.harnesses.shell.searching import SearchTools


class ShellHarness(Harness):
    """The tools use only the shell's `run`, `terminal` and `files`."""

    kinds = ("shell",)

    def __init__(self, session: Session, capability: str) -> None:
        super().__init__(session, capability)
        self._shell = session[capability]
        self._bash = BashTool(self._shell)

    async def tools(self) -> Sequence[Tool]:
        edits, searches = EditTools(self._shell.files), SearchTools(self._shell)
        read = ReadTool(self._shell).read
        functions = (self._bash.bash, read, edits.write, edits.edit, searches.glob, searches.grep)
        return [Tool.from_function(function) for function in functions]

    async def close(self) -> None:
        await self._bash.close()
