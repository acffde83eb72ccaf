"""A kit whose harnesses run in this process."""

import dataclasses
from collections.abc import Sequence
from typing import Self

from capd.client.session import Session
from capd.core import errors, json_text, plugins
from capd.harnesses.base import Harness, Tool, ToolResult
from capd.harnesses.kit import Kit

MISTAKES = (
    errors.InvalidArgument,
    errors.FileError,
    errors.NotFound,
    errors.WrongState,
    errors.LimitExceeded,
    errors.PageError,
    errors.Restarting,
    errors.Wrecked,
)


class LocalKit(Kit):
    def __init__(self) -> None:
        self.tools = []
        self._harnesses: list[Harness] = []

    @classmethod
    async def open(cls, session: Session, wanted: Sequence[str | type[Harness]]) -> Self:
        kit = cls()
        try:
            for choice in dict.fromkeys(wanted) or _defaults(session):
                await kit._add(session, choice, by_default=not wanted)
        except BaseException:
            await kit.close()
            raise
        return kit

    async def close(self) -> None:
        while self._harnesses:
            await self._harnesses.pop().close()

    async def _call(self, name: str, arguments_json: str) -> ToolResult:
        by_name = {tool.name: tool for tool in self.tools}
        try:
            if name not in by_name:
                raise errors.unknown("tool", name[:80], by_name)
            args = json_text.loads_object(arguments_json, f"The arguments of {name}")
            return await by_name[name].run(args)
        except errors.SessionClosed:
            raise
        except MISTAKES as mistake:
            return ToolResult(str(mistake), is_error=True)

    async def _add(self, session: Session, choice: str | type[Harness], by_default: bool) -> None:
        if isinstance(choice, str):
            name, _, only = choice.partition(":")
            harness_class: type[Harness] = plugins.load("harnesses", name)
        else:
            name, only, harness_class = choice.__name__, "", choice
        fitting = [
            info.name
            for info in session.capabilities.values()
            if (name in info.harnesses if by_default else info.kind in harness_class.kinds)
            and only in ("", info.name)
        ]
        # Where it is some capability's own harness, that one is meant.
        own = [other for other in fitting if name in session.capabilities[other].harnesses]
        fitting = own or fitting
        if not fitting:
            raise errors.NotFound(
                f"The harness {name!r} needs a {' or '.join(harness_class.kinds)} capability"
                f"{f' called {only!r}' if only else ''}, and the ones within reach are: "
                f"{', '.join(session.capabilities) or 'none'}."
            )
        for capability in fitting:
            harness = harness_class(session, capability)
            self._harnesses.append(harness)
            for tool in await harness.tools():
                self._offer(tool, capability, prefixed=len(fitting) > 1)

    def _offer(self, tool: Tool, capability: str, prefixed: bool) -> None:
        taken = {other.name for other in self.tools}
        if prefixed or tool.name in taken:
            tool = dataclasses.replace(tool, name=f"{capability}_{tool.name}")
        if tool.name in taken:
            raise errors.InvalidArgument(
                f"Two of these harnesses offer a tool called {tool.name!r}. Attach them apart."
            )
        self.tools.append(tool)


def _defaults(session: Session) -> dict[str, None]:
    return dict.fromkeys(name for info in session.capabilities.values() for name in info.harnesses)
