"""The browser's tools. Their docstrings and results are what the model reads."""

import json
from collections.abc import Awaitable, Callable, Sequence
from typing import Annotated, Literal

from msgspec import Meta

from capd.capabilities.browser import BrowserClient, BrowserState
from capd.capabilities.screen import actions
from capd.capabilities.screen.client import Outcome
from capd.capabilities.screen.wheel import DIRECTIONS, Direction
from capd.core import errors
from capd.harnesses.base import Harness, Tool, ToolResult

_PAGE_CHARACTERS = 30_000
_AFTER_ACTION_CHARACTERS = 12_000
_LOG_LINES = 100

_Ref = Annotated[str, Meta(description='An element\'s reference in a snapshot, such as "e5".')]
_Find = Annotated[str, Meta(description="Shows only the lines that hold this, and those nearby.")]
_Offset = Annotated[int, Meta(ge=0, description="Where to go on after a result that was cut.")]
_Keys = Annotated[str, Meta(description='Such as "Enter", "ctrl+a", or several: "Tab Tab Enter".')]


class BrowserHarness(Harness):
    kinds = ("browser",)

    async def tools(self) -> Sequence[Tool]:
        browser: BrowserClient = self.session[self.capability]
        tools = _Tools(browser)
        offered: list[Callable[..., Awaitable[ToolResult | str]]] = [
            tools.navigate,
            tools.snapshot,
            tools.page_text,
            tools.screenshot,
            tools.click,
            tools.fill,
            tools.select,
            tools.hover,
            tools.drag,
            tools.press,
            tools.scroll,
            tools.wait,
            tools.tabs,
            tools.answer_dialog,
            tools.upload,
            tools.logs,
        ]
        if await browser.may_evaluate():
            offered.append(tools.evaluate)
        return [Tool.from_function(tool) for tool in offered]


class _Tools:
    def __init__(self, browser: BrowserClient) -> None:
        self._browser = browser

    async def navigate(self, url: str) -> str:
        """Opens a whole URL in the active tab, or goes "back", "forward" or "reload".

        Like every action in the browser, it returns a snapshot of the page afterwards.
        """
        return await self._report(await go(self._browser, url))

    async def snapshot(self, find: _Find = "", offset: _Offset = 0) -> str:
        """The whole page's accessibility tree. Other tools take its references: [ref=e5]."""
        tree = await self._browser.snapshot(find=find, offset=offset, max_chars=_PAGE_CHARACTERS)
        return _page(await self._browser.state(), (), tree)

    async def page_text(self, find: _Find = "", offset: _Offset = 0) -> str:
        """The text that the page shows. For reading, it is shorter than a snapshot."""
        text = await self._browser.text(find=find, offset=offset, max_chars=_PAGE_CHARACTERS)
        return _page(await self._browser.state(), (), text)

    async def screenshot(self) -> ToolResult:
        """A picture of the visible part of the page."""
        image = await self._browser.view().screenshot()
        return ToolResult("\n".join(image.notes), [image])

    async def click(
        self,
        ref: _Ref,
        count: Annotated[int, Meta(ge=1, le=3, description="2 is a double click.")] = 1,
        button: Literal["left", "middle", "right"] = "left",
        modifiers: Annotated[str, Meta(description='Keys to hold, such as "ctrl+shift".')] = "",
    ) -> str:
        """Scrolls to an element of the page and clicks it."""
        element = self._browser.element(ref)
        return await self._report(await element.click(count, button=button, modifiers=modifiers))

    async def fill(
        self,
        ref: _Ref,
        text: str,
        submit: Annotated[bool, Meta(description="Presses Enter afterwards.")] = False,
    ) -> str:
        """Replaces the text of a field. Empty text clears it. Dates are written as 2024-12-31."""
        filled = await self._browser.element(ref).fill(text)
        if submit and not filled.dialog:
            return await self._report(filled, await self._browser.key("Enter"))
        return await self._report(filled)

    async def select(self, ref: _Ref, options: list[str]) -> str:
        """Chooses from a drop-down or a list (a <select>), by the options' labels or values."""
        return await self._report(await self._browser.element(ref).select(*options))

    async def hover(self, ref: _Ref) -> str:
        """Moves the pointer over an element of the page."""
        return await self._report(await self._browser.element(ref).hover())

    async def drag(self, ref: _Ref, to: _Ref) -> str:
        """Drags one element of the page onto another."""
        return await self._report(await self._browser.element(ref).drag_to(to))

    async def press(self, keys: _Keys = "", text: str = "", ref: _Ref = "") -> str:
        """Types `text` key by key, then presses `keys`: in `ref`, or where the page's focus is."""
        if not (keys or text):
            raise errors.InvalidArgument("Give keys to press, text to type, or both.")
        batch = [actions.type(text), *([actions.key(keys)] if keys else [])]
        focused = [await self._browser.element(ref).focus()] if ref else []
        return await self._report(*focused, await self._browser.act(batch))

    async def scroll(
        self,
        direction: Direction = "down",
        amount: Annotated[int, Meta(ge=1, le=1000, description="Notches of 120 pixels.")] = 5,
        ref: _Ref = "",
    ) -> str:
        """Turns the wheel over the page, or over `ref`. Only a screenshot, or a page that loads
        more as it is scrolled, needs this."""
        x, y = DIRECTIONS[direction]
        screen = self._browser.view()
        if ref:
            aimed: BrowserState | Outcome = await screen.element(ref).hover()
        else:
            width, height = await screen.size()
            aimed = await screen.move(width // 2, height // 2)
        return await self._report(aimed, await screen.scroll(dx=x * amount, dy=y * amount))

    async def wait(self, seconds: Annotated[float, Meta(gt=0, le=60)] = 1) -> str:
        """Gives the page time, then shows it again."""
        return await self._report(await self._browser.wait(seconds))

    async def tabs(
        self,
        action: Literal["list", "open", "switch", "close"] = "list",
        id: Annotated[int, Meta(ge=1, description="The tab to switch to or close.")] | None = None,
        url: Annotated[str, Meta(description="What to open.")] = "about:blank",
    ) -> str:
        """Lists, opens, switches or closes the browser's tabs. Other tools use the active one."""
        if action == "open":
            return await self._report(await self._browser.open_tab(url))
        if action == "close":
            return await self._report(await self._browser.close_tab(id))
        if action == "switch":
            if id is None:
                raise errors.InvalidArgument("Give the id of the tab to switch to.")
            return await self._report(await self._browser.switch_tab(id))
        state = await self._browser.state()
        return "\n".join([*state.notes, *map(str, state.tabs)])

    async def answer_dialog(
        self, accept: bool, text: Annotated[str, Meta(description="For a prompt.")] | None = None
    ) -> str:
        """Accepts or dismisses the confirm or prompt that the page has opened."""
        return await self._report(await self._browser.answer_dialog(accept, text))

    async def upload(self, paths: list[str], ref: _Ref = "") -> str:
        """Gives files to the page. Paths start at /workspace, where downloads go too.

        `ref` is a file input, or a button that opens a file chooser. Leave it out if one is open.
        """
        return await self._report(await self._browser.element(ref).upload(*paths))

    async def logs(self, kind: Literal["console", "network"] = "console", find: str = "") -> str:
        """The browser's latest console messages or requests: those that hold `find`, if given."""
        logs = await self._browser.logs()
        if kind == "console":
            lines = [f"[{entry.level}] {entry.text:.500}" for entry in logs.console]
        else:
            lines = [
                f"{entry.method} {entry.url:.300} {entry.failure or entry.status or 'pending'}"
                for entry in logs.requests
            ]
        lines = [line for line in lines if find.casefold() in line.casefold()]
        dropped = logs.console_dropped if kind == "console" else logs.requests_dropped
        earlier = dropped + len(lines[:-_LOG_LINES])
        cut = [f"# {earlier} earlier entries are not shown."] if earlier else []
        return "\n".join(cut + lines[-_LOG_LINES:]) or "There are none."

    async def evaluate(self, script: str) -> str:
        """Runs JavaScript in the page, and gives the value of its last statement as JSON."""
        value = json.dumps(await self._browser.evaluate(script), ensure_ascii=False)
        cut = f"\n# Cut at {_PAGE_CHARACTERS} of {len(value)} characters."
        return value[:_PAGE_CHARACTERS] + cut * (len(value) > _PAGE_CHARACTERS)

    async def _report(self, *results: BrowserState | Outcome) -> str:
        notes = [note for result in results for note in result.notes]
        try:
            tree = await self._browser.snapshot(max_chars=_AFTER_ACTION_CHARACTERS)
        except errors.PageError as error:  # the model must not think that the action failed
            tree = f"# That was done, but the page cannot be read now. {error}"
        return _page(await self._browser.state(), notes, tree)


async def go(browser: BrowserClient, url: str) -> BrowserState:
    history = {"back": browser.back, "forward": browser.forward, "reload": browser.reload}
    return await (history[url]() if url in history else browser.goto(url))


def _page(state: BrowserState, notes: Sequence[str], content: str) -> str:
    told = dict.fromkeys(" ".join(note.splitlines()) for note in (*notes, *state.notes))
    lines = [f"# {line}" for line in (*told, str(state.tab)) if line not in content]
    return "\n".join([*lines, content]).rstrip()
