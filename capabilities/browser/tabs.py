"""The tabs of one browser, and which is active."""

import contextlib
import itertools
from collections.abc import AsyncIterator

from capd.capabilities.browser.devtools import DevTools
from capd.capabilities.browser.logs import brief
from capd.capabilities.browser.pipe import Json
from capd.capabilities.browser.tab import Surroundings, Tab
from capd.core import errors
from capd.protos.browser_pb2 import BrowserState

MOST_TABS = 32


class Tabs:
    def __init__(self, devtools: DevTools, around: Surroundings) -> None:
        self.devtools = devtools
        self._around = around
        self._ids = itertools.count(1)
        self._tabs: list[Tab] = []  # from the one that was active longest ago to the active one
        self._opening = False
        self._aside: list[DevTools] | None = None

    async def watch(self) -> None:
        await self.devtools.call(
            "Target.setAutoAttach",
            autoAttach=True,
            waitForDebuggerOnStart=True,
            flatten=True,
            filter=[{"type": "page"}],
        )
        await self.active()

    @property
    def living(self) -> list[Tab]:
        return [tab for tab in self._tabs if not tab.gone]

    async def active(self) -> Tab:
        """There always is one."""
        wrecked = [tab for tab in self._tabs if tab.gone]
        tab = self.living[-1] if self.living else await self.open()
        for other in wrecked:  # only now, since a browser on a desktop ends with its last tab
            self._tabs = [kept for kept in self._tabs if kept is not other]
            self.devtools.tell("Target.closeTarget", targetId=other.target)
        tab.in_front = True
        return tab

    async def open(self) -> Tab:
        if len(self.living) >= MOST_TABS:
            raise errors.LimitExceeded(f"A browser has at most {MOST_TABS} tabs. Close one first.")
        self._opening = True
        try:
            made = await self.devtools.call("Target.createTarget", url="about:blank")
        finally:
            self._opening = False
        for tab in self.living:
            if tab.target == made["targetId"]:
                await tab.call("Page.getFrameTree")  # it must not be sent on while it is setting up
                return tab
        raise errors.PageError("The new tab closed as soon as it had opened.")

    @contextlib.asynccontextmanager
    async def aside(self) -> AsyncIterator[DevTools]:
        """A page for our own use, which is not one of the tabs."""
        pages: list[DevTools] = []
        self._aside = pages
        try:
            made = await self.devtools.call(
                "Target.createTarget", url="about:blank", background=True
            )
        finally:
            self._aside = None
        try:
            yield pages[0]
        finally:
            self.devtools.tell("Target.closeTarget", targetId=made["targetId"])

    def find(self, id: int) -> Tab:
        for tab in self.living:
            if tab.id == id:
                return tab
        raise errors.unknown("tab", id, (str(tab.id) for tab in self.living))

    def renumber(self, tab: Tab, id: int, highest: int) -> None:
        """Gives a tab the id that it had before a checkpoint, when `highest` was the last."""
        tab.id, self._ids = id, itertools.count(highest + 1)

    def switch(self, tab: Tab) -> None:
        self._put_in_front(tab)
        tab.devtools.tell("Page.bringToFront")

    async def describe(self) -> list[BrowserState.Tab]:
        active = await self.active()
        targets = (await self.devtools.call("Target.getTargets"))["targetInfos"]
        known = {target["targetId"]: target for target in targets}
        return [
            BrowserState.Tab(
                id=tab.id,
                url=brief(known.get(tab.target, {}).get("url", ""), 100_000),
                title=brief(_title(known.get(tab.target, {}))),
                active=tab is active,
                status=tab.traffic.status,
            )
            for tab in sorted({*self.living, active}, key=lambda tab: tab.id)
        ]

    def hear(self, event: str, details: Json) -> None:
        if event == "Target.attachedToTarget":
            self._admit(self.devtools.child(details["sessionId"]), details["targetInfo"])
        elif event == "Target.detachedFromTarget":
            for tab in self.living:
                if tab.target == details.get("targetId"):
                    tab.end(f"Tab {tab.id} has closed.")
                    self._around.note(f"Tab {tab.id} has closed.")
                    self._tabs.remove(tab)

    def _put_in_front(self, tab: Tab) -> None:
        self._tabs = [*(other for other in self._tabs if other is not tab), tab]
        for other in self._tabs:
            other.in_front = other is tab
            if not other.in_front:
                other.dismiss()

    def _admit(self, devtools: DevTools, target: Json) -> None:
        if self._aside == [] and "openerId" not in target:
            self._aside.append(devtools)
            devtools.tell("Runtime.runIfWaitingForDebugger")
            return
        for other in self._tabs:
            other.opening_tabs = 0
            other.wake()
        if len(self.living) >= MOST_TABS:
            devtools.tell("Runtime.runIfWaitingForDebugger")
            self.devtools.tell("Target.closeTarget", targetId=target["targetId"])
            self._around.note(f"A new tab was closed, since {MOST_TABS} are open already.")
            return
        tab = Tab(next(self._ids), target["targetId"], devtools, self._around)
        self._put_in_front(tab)
        if not self._opening:
            tab.stir()
            self._around.note(
                f"Tab {tab.id} has opened and is now active. There are {len(self.living)} tabs."
            )


def _title(target: Json) -> str:
    """For a page with none, Chromium gives its address."""
    title: str = target.get("title", "")
    return (
        ""
        if target.get("url", "").startswith(("data:", "about:"))
        and title.startswith(("data:", "about:"))
        else title
    )
