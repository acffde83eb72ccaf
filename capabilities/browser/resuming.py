"""A browser's part of a checkpoint: reading its tabs, and opening them again."""

import asyncio
import contextlib
import json
from dataclasses import dataclass

from capd.capabilities.browser import loading
from capd.capabilities.browser.profile import Profile
from capd.capabilities.browser.running import RunningBrowser
from capd.capabilities.browser.tab import Tab
from capd.core import errors

_READ_SECONDS = 3
_READ = """(() => {
  let stored = [];
  try { stored = Object.entries(sessionStorage); } catch {}
  return JSON.stringify([location.href, scrollX, scrollY, stored]);
})()"""


@dataclass(frozen=True)
class SavedTab:
    id: int
    url: str
    scroll: tuple[float, float] = (0, 0)
    stored: str = "[]"
    """Its session storage, as JSON."""


@dataclass(frozen=True)
class SavedBrowser:
    profile: Profile
    tabs: list[SavedTab]
    """The active one comes last."""
    folder: str
    """Chromium's own, among the sandbox's files. IndexedDB is there."""
    in_sidecar: bool


async def read_tabs(browser: RunningBrowser) -> list[SavedTab]:
    urls = {tab.id: tab.url for tab in await browser.tabs.describe()}
    tabs = [tab for tab in browser.tabs.living if tab.id in urls]
    return await asyncio.gather(*(_read_tab(tab, urls[tab.id]) for tab in tabs))


async def open_tabs(browser: RunningBrowser, saved: list[SavedTab]) -> list[str]:
    """Returns what went wrong, for each page that did not load."""
    tabs, failures = browser.tabs, []
    for index, wanted in enumerate(saved):
        tab = await (tabs.open() if index else tabs.active())
        tabs.renumber(tab, wanted.id, max(one.id for one in saved))
        try:
            await _open(tab, wanted, browser.settings.timeout)
        except (errors.PageError, errors.InvalidArgument) as error:
            failures.append(f"Tab {wanted.id} could not be opened again. {error}")
    return failures


async def _read_tab(tab: Tab, url: str) -> SavedTab:
    """It goes around the tab's own calls, which close a tab that hangs."""
    with contextlib.suppress(errors.Error, TimeoutError, LookupError, ValueError, TypeError):
        async with asyncio.timeout(0 if tab.dialog else _READ_SECONDS):
            world = await tab.devtools.call("Page.createIsolatedWorld", frameId=tab.target)
            read = await tab.devtools.call(
                "Runtime.evaluate", expression=_READ, contextId=world["executionContextId"]
            )
        href, x, y, stored = json.loads(read["result"]["value"])
        whole = url if href.startswith("chrome-error:") else href
        return SavedTab(tab.id, whole, (float(x), float(y)), json.dumps(stored))
    return SavedTab(tab.id, url)


async def _open(tab: Tab, saved: SavedTab, seconds: float) -> None:
    if saved.url in ("", "about:blank"):
        return
    fill = f"if (top == self) for (const [k, v] of {saved.stored}) sessionStorage.setItem(k, v)"
    script = await tab.call("Page.addScriptToEvaluateOnNewDocument", source=fill)
    try:
        await loading.go_to(tab, saved.url, seconds)
    finally:
        tab.devtools.tell("Page.removeScriptToEvaluateOnNewDocument", **script)
    if any(saved.scroll):
        await loading.settle(tab, seconds)
        await tab.run_apart(
            "scrollTo({{left: {}, top: {}, behavior: 'instant'}})".format(*saved.scroll)
        )
