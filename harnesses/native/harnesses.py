"""One harness for each provider. Its tools follow from the kind of capability."""

import abc
from collections.abc import Sequence
from typing import Any

from capd.capabilities.browser import BrowserClient
from capd.harnesses.base import Harness, Tool
from capd.harnesses.computer.desktop_tools import DesktopTools
from capd.harnesses.computer.shown import ShownScreen
from capd.harnesses.native import anthropic_browser, gemini_computer, openai_computer
from capd.harnesses.native.anthropic_computer import pixel_tool
from capd.harnesses.native.anthropic_shell import AnthropicShell
from capd.harnesses.native.openai_shell import OpenAIShell
from capd.harnesses.native.screens import SCREENS


class _NativeHarness(Harness):
    @property
    def _kind(self) -> str:
        return self.session.capabilities[self.capability].kind

    async def tools(self) -> Sequence[Tool]:
        shown = await ShownScreen.of(self.session[self.capability])
        if self._kind == "browser":
            return self._for_browser(shown)
        # A bare desktop has no other way to start a program.
        return [self._for_desktop(shown), *DesktopTools(shown).tools()]

    @abc.abstractmethod
    def _for_desktop(self, shown: ShownScreen[Any]) -> Tool: ...

    @abc.abstractmethod
    def _for_browser(self, shown: ShownScreen[BrowserClient]) -> list[Tool]: ...


class AnthropicHarness(_NativeHarness):
    kinds = ("shell", *SCREENS)
    _shell: AnthropicShell | None = None

    async def tools(self) -> Sequence[Tool]:
        if self._kind != "shell":
            return await super().tools()
        self._shell = AnthropicShell(self.session[self.capability])
        return self._shell.tools()

    def _for_desktop(self, shown: ShownScreen[Any]) -> Tool:
        return pixel_tool(shown)

    def _for_browser(self, shown: ShownScreen[BrowserClient]) -> list[Tool]:
        return [anthropic_browser.Toolset(shown).tool()]

    async def close(self) -> None:
        if self._shell:
            await self._shell.close()


class OpenAIHarness(_NativeHarness):
    kinds = ("shell", *SCREENS)

    async def tools(self) -> Sequence[Tool]:
        if self._kind != "shell":
            return await super().tools()
        return OpenAIShell(self.session[self.capability]).tools()

    def _for_desktop(self, shown: ShownScreen[Any]) -> Tool:
        return openai_computer.tool(shown)

    def _for_browser(self, shown: ShownScreen[BrowserClient]) -> list[Tool]:
        return [openai_computer.tool(shown), openai_computer.address_bar(shown.screen)]


class GeminiHarness(_NativeHarness):
    kinds = SCREENS

    def _for_desktop(self, shown: ShownScreen[Any]) -> Tool:
        return gemini_computer.tool(shown, None)

    def _for_browser(self, shown: ShownScreen[BrowserClient]) -> list[Tool]:
        return [gemini_computer.tool(shown, shown.screen)]
