"""The shell's tools as one set, and as a harness."""

from collections.abc import Sequence

from capd.capabilities.shell.client import ShellClient
from capd.client.session import Session
from capd.harnesses.base import Harness, Tool
from capd.harnesses.shell.bash import BashTool
from capd.harnesses.shell.editing import EditTools
from capd.harnesses.shell.reading import ReadTool
from capd.harnesses.shell.searching import SearchTools


class ShellTools:
    """The tools use only the shell's `run`, `terminal` and `files`."""

    def __init__(self, shell: ShellClient) -> None:
        self._shell = shell
        self._bash = BashTool(shell)

    def tools(self) -> list[Tool]:
        edits, searches = EditTools(self._shell.files), SearchTools(self._shell)
        read = ReadTool(self._shell).read
        functions = (self._bash.bash, read, edits.write, edits.edit, searches.glob, searches.grep)
        return [Tool.from_function(function) for function in functions]

    async def close(self) -> None:
        await self._bash.close()


class ShellHarness(Harness):
    kinds = ("shell",)

    def __init__(self, session: Session, capability: str) -> None:
        super().__init__(session, capability)
        self._tools = ShellTools(session[capability])

    async def tools(self) -> Sequence[Tool]:
        return self._tools.tools()

    async def close(self) -> None:
        await self._tools.close()
