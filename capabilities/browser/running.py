"""One life of a session's Chromium, from its start to its death."""

import asyncio
import contextlib
import logging
from typing import Any, Self

from capd.capabilities.browser import loading
from capd.capabilities.browser.devtools import DevTools
from capd.capabilities.browser.downloads import Downloads
from capd.capabilities.browser.pipe import Json
from capd.capabilities.browser.process import Chromium
from capd.capabilities.browser.tab import DialogOpen, Surroundings, Tab, TabGone
from capd.capabilities.browser.tabs import Tabs
from capd.core import errors
from capd.core.sandbox import Sandbox

_START_SECONDS = 90
_PULSE_SECONDS = 5
_MOST_HOPS = 4  # from tab to tab, in one wait
_log = logging.getLogger("capd")


class RunningBrowser:
    devtools: DevTools
    tabs: Tabs
    downloads: Downloads

    def __init__(self, chromium: Chromium, around: Surroundings) -> None:
        self.chromium = chromium
        self.pipe = chromium.pipe
        self.settings = around.settings
        self._around = around
        self._verdict: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self._reading = asyncio.create_task(self.pipe.serve())
        self._ready = False
        self._life = asyncio.create_task(self._live())

    @classmethod
    async def start(
        cls,
        home: Sandbox,
        session: Sandbox,
        around: Surroundings,
        display: str | None,
        inherited: str | None,
    ) -> Self:
        """Raises `Crashed` if Chromium does not come up in `home`."""
        browser = cls(await Chromium.start(home, around.settings, display, inherited), around)
        greeting = asyncio.create_task(browser._greet(session))
        try:
            await asyncio.wait(
                [greeting, browser._life],
                timeout=_START_SECONDS,
                return_when=asyncio.FIRST_COMPLETED,
            )
            if greeting.done() and not greeting.exception():
                return browser
            if not greeting.done():
                browser.condemn(f"did not answer within {_START_SECONDS} s")
            elif not browser.dead:
                browser.condemn("does not speak the DevTools protocol")
            cause = await browser.cause_of_death()
            raise errors.Crashed(
                f"Chromium {cause} as it started. It must lie in a system folder, such as /usr or "
                f"/opt, for sessions to see it. It said: {browser.chromium.last_words or 'nothing'}"
            )
        except BaseException:
            browser.condemn("was given up")
            raise
        finally:
            greeting.cancel()

    @property
    def dead(self) -> bool:
        return self._reading.done() or self._verdict.done()

    def condemn(self, cause: str) -> None:
        if not self._verdict.done():
            self._verdict.set_result(cause)

    async def cause_of_death(self) -> str:
        """Such as "was killed by SIGKILL", once nothing of it is left running."""
        return await asyncio.shield(self._life)

    async def keep_watch(self) -> None:
        """Runs beside a call, and ends a browser that has stopped, so that the call ends too."""
        with contextlib.suppress(errors.PageError):
            while True:
                await asyncio.sleep(_PULSE_SECONDS)
                patience = max(_PULSE_SECONDS, self.settings.timeout)
                try:
                    await asyncio.wait_for(self.devtools.call("Browser.getVersion"), patience)
                except TimeoutError:
                    self.condemn(f"did not respond for {patience:g} s, and was killed")
                    return

    async def settle(self, *, fully: bool = True, seconds: float | None = None) -> Tab:
        """Waits for the effects of earlier actions, into any tab that they have opened."""
        wait = loading.settle if fully else loading.catch_up
        tab = await self.tabs.active()
        for _ in range(_MOST_HOPS):
            with contextlib.suppress(DialogOpen, TabGone):
                await wait(tab, seconds or self.settings.timeout)
            waited_for, tab = tab, await self.tabs.active()
            if tab is waited_for:
                break
        await self.downloads.wait()
        return await self.tabs.active()

    async def _greet(self, session: Sandbox) -> None:
        self.devtools = await DevTools.open(self.pipe)
        self.tabs = Tabs(self.devtools, self._around)
        home, folder = self.chromium.sandbox, f"{self.chromium.folder}/downloads"
        self.downloads = Downloads(self.devtools, home, folder, session, self._around.note)
        self._ready = True
        self.devtools.listen(self._hear)
        self.downloads.claim()
        await self.tabs.watch()

    def _hear(self, event: str, details: Json) -> None:
        self.tabs.hear(event, details)
        self.downloads.hear(event, details)

    async def _live(self) -> str:
        exiting = asyncio.create_task(self.chromium.wait())
        ends: list[asyncio.Future[Any]] = [exiting, self._reading, self._verdict]
        await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
        if self._reading.done() and (fault := self._reading.exception()):
            _log.warning("Chromium's message could not be handled.", exc_info=fault)
            self.condemn("broke the DevTools protocol, and was killed")
        if not self._verdict.done():
            await asyncio.wait([exiting], timeout=1)
            if not exiting.done():
                self.condemn("closed its pipe")
            elif exiting.exception():
                self.condemn("ended with its sandbox")
            else:
                self.condemn(exiting.result())
        exiting.cancel()
        self.pipe.close()
        if self._ready:
            for tab in self.tabs.living:
                tab.end("The browser has died.")
            await self.downloads.close()
        await self.chromium.kill()
        await asyncio.gather(exiting, self._reading, return_exceptions=True)
        return self._verdict.result()
