"""Snapshots, and actions on their references, through Playwright."""

import contextlib
import itertools
import re
from collections.abc import AsyncIterator, Awaitable, Iterator
from typing import TYPE_CHECKING, Any, cast

from capd.capabilities.browser import roles
from capd.capabilities.browser.driver import Attachment, Driver
from capd.capabilities.browser.logs import brief
from capd.capabilities.browser.screen import PageScreen
from capd.capabilities.browser.tab import DialogOpen, Tab, TabGone
from capd.capabilities.screen import keys
from capd.core import errors
from capd.protos.browser_pb2 import ElementRequest

if TYPE_CHECKING:
    from playwright.async_api import Locator

_MOST_REFERENCES = 200_000
_MARK = "\0"  # a snapshot escapes the page's own
_REFERENCE = re.compile(rf"\[ref={_MARK}(\w+)\]")
_OBSTACLE = re.compile(r"- (.*(?:intercepts pointer events|element is (?:not|outside) .*))")


class _DriverLost(errors.PageError):
    """The driver died or hung. The tab is unharmed."""


class _Known:
    """A tab's references. Ours never repeat in a session, so an old one cannot hit a stranger."""

    def __init__(self, attachment: Attachment) -> None:
        self.attachment = attachment
        self.ours: dict[str, str] = {}
        self.playwrights: dict[str, str] = {}


class Elements:
    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._numbers: Iterator[int] = itertools.count(1)
        self._tabs: dict[Tab, _Known] = {}

    def forget(self) -> None:
        while self._tabs:
            self._tabs.popitem()[1].attachment.close()

    async def tree(self, screen: PageScreen, tab: Tab, boxes: bool) -> str:
        """With Playwright's references, marked: what is shown of it goes through `publish`."""
        with contextlib.suppress(_DriverLost):
            return await self._tree(screen, tab, boxes)
        return await self._tree(screen, tab, boxes)

    def publish(self, tab: Tab, text: str) -> str:
        known = self._tabs[tab]
        if len(known.ours) > _MOST_REFERENCES:
            known.ours.clear()
            known.playwrights.clear()

        def renumber(found: re.Match[str]) -> str:
            if found[1] not in known.ours:
                known.ours[found[1]] = ours = f"e{next(self._numbers)}"
                known.playwrights[ours] = found[1]
            return f"[ref={known.ours[found[1]]}]"

        return _REFERENCE.sub(renumber, text).replace(_MARK, "")  # a cut may leave one

    async def act(self, tab: Tab, request: ElementRequest) -> None:
        tab.require_free()
        kind = request.WhichOneof("action")
        if kind is None:
            raise errors.InvalidArgument("Say what to do with the element.")
        options = _click_options(request.click)
        async with self._translating(tab, f"Cannot {kind.replace('_', ' ')} {request.ref:.40}"):
            element = await self._find(tab, request.ref)
            goal = await self._find(tab, request.drag_to) if kind == "drag_to" else element
            tab.stir()
            with contextlib.suppress(DialogOpen, TabGone):  # which is what the action led to
                await tab.attend(
                    _perform(element, goal, request, options, 400 * tab.around.settings.timeout)
                )

    async def _tree(self, screen: PageScreen, tab: Tab, boxes: bool) -> str:
        self._tabs = {tab: known for tab, known in self._tabs.items() if not tab.gone}
        async with self._translating(tab, "Cannot take a snapshot"):
            if tab not in self._tabs or not self._tabs[tab].attachment.alive:
                await self._driver.ready()

                def follow(x: int, y: int) -> None:
                    screen.pointer = x, y

                attachment = Attachment(screen.browser.pipe, tab.target, follow)
                await tab.attend(self._driver.attach(attachment))
                self._tabs[tab] = _Known(attachment)
            page = self._tabs[tab].attachment.page
            patience = 2000 * tab.around.settings.timeout  # so that the tab's runs out first
            tree = await tab.attend(page.aria_snapshot(mode="ai", boxes=boxes, timeout=patience))
        return roles.with_prefix(re.sub(r'(?m)^ *- /baseURI: "?data:.*\n?', "", tree), _MARK)

    async def _find(self, tab: Tab, ref: str) -> "Locator":
        name = ref.strip("[] ").removeprefix("ref=")
        if not re.fullmatch(r"e\d+", name):
            raise errors.NotFound(
                f"{ref!r:.80} is no reference: an element is not named by a selector or by its "
                'text. Take a snapshot, and use one of its references, such as "e5".'
            )
        known = self._tabs.get(tab)
        if known and known.attachment.alive and name in known.playwrights:
            element = known.attachment.page.locator(f"aria-ref={known.playwrights[name]}")
            if await tab.attend(_exists(element)):
                return element
        for other, known in self._tabs.items():
            if other is not tab and not other.gone and name in known.playwrights:
                raise errors.NotFound(f"{name} is in tab {other.id}. Switch to that tab first.")
        raise errors.NotFound(
            f"The reference {ref!r:.80} is stale or unknown: no such element is on the page now. "
            'Take a new snapshot, and use one of its references, such as "e5".'
        )

    @contextlib.asynccontextmanager
    async def _translating(self, tab: Tab, attempt: str) -> AsyncIterator[None]:
        try:
            yield
        except Exception as error:  # Playwright raises a bare one when its driver dies
            ours = isinstance(error, errors.Error)
            if ours and not isinstance(error, errors.PageTimeout):
                raise
            if not await self._driver.check():
                self.forget()
                raise _DriverLost(
                    f"{attempt}: Playwright's driver was restarted. Take a new snapshot."
                ) from None
            if ours:
                raise
            if "Timeout" in type(error).__name__ and not await tab.responds():
                tab.require_free()
                raise await tab.recover(tab.around.settings.timeout) from None
            raise errors.PageError(f"{attempt}: {_reason(str(error))}.") from None


async def _exists(element: "Locator") -> bool:
    from playwright.async_api import Error

    try:
        return await element.count() > 0
    except Error:  # its frame has gone
        return False


def _perform(
    element: "Locator",
    goal: "Locator",
    request: ElementRequest,
    click: dict[str, Any],
    timeout: float,
) -> Awaitable[object]:
    match request.WhichOneof("action"):
        case "click":
            return element.click(**click, no_wait_after=True, timeout=timeout)
        case "fill":
            return element.fill(request.fill, timeout=timeout)
        case "select":
            return element.select_option(list(request.select.options), timeout=timeout)
        case "check":
            return element.set_checked(request.check, timeout=timeout)
        case "hover":
            return element.hover(timeout=timeout)
        case "focus":
            return element.focus(timeout=timeout)
        case "drag_to":
            return element.drag_to(goal, steps=8, timeout=timeout)
        case _:
            return element.scroll_into_view_if_needed(timeout=timeout)


def _click_options(click: ElementRequest.Click) -> dict[str, Any]:
    button = click.button.lower() or "left"
    if button not in ("left", "middle", "right"):
        raise errors.InvalidArgument(
            f"A button is left, middle or right, not {click.button!r:.80}."
        )
    if click.count > 100:
        raise errors.InvalidArgument(f"count is from 1 to 100, not {click.count}.")
    held = (
        {key.name for chord in keys.parse(click.modifiers) for key in chord}
        if click.modifiers
        else set()
    )
    if not held <= {"Alt", "Control", "Meta", "Shift"}:
        raise errors.InvalidArgument(
            f"Modifiers are alt, ctrl, meta and shift, not {click.modifiers!r:.80}."
        )
    return {"button": button, "click_count": click.count or 1, "modifiers": sorted(held)}


def _reason(message: str) -> str:
    """The cause in one of Playwright's errors, which for a timeout is deep in its log."""
    if "did not find some options" in message:
        return "it has no such option. Give a label exactly as the snapshot shows it, or a value"
    obstacles = _OBSTACLE.findall(message)
    first = re.sub(r"^\w+\.\w+: (Error: )?", "", message.partition("\n")[0])
    return brief(cast(str, obstacles[-1]) if obstacles else first, 500).rstrip(".")
