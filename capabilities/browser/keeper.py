"""Keeps a session supplied with a browser: where it runs, and a fresh one after a death."""

import asyncio
from typing import Any, cast

from capd.capabilities.browser.profile import load_profile
from capd.capabilities.browser.resuming import open_tabs
from capd.capabilities.browser.running import RunningBrowser
from capd.capabilities.browser.screen import PageScreen
from capd.capabilities.browser.storage import Storage
from capd.capabilities.browser.tab import Surroundings
from capd.core import errors
from capd.core.capability import World
from capd.core.removing import remove
from capd.core.sandbox import Sandbox


class Keeper:
    def __init__(self, world: World, around: Surroundings, storage: Storage, name: str) -> None:
        self._world = world
        self._around = around
        self._name = name
        self._sidecar: Sandbox | None = None
        self.storage = storage
        self.current: PageScreen | None = None

    @property
    def living(self) -> RunningBrowser | None:
        return self.current.browser if self.current and not self.current.browser.dead else None

    async def screen(self) -> PageScreen:
        """One caller at a time."""
        await self.report_death()
        if self.current is None:
            self.current = PageScreen(await self._start())
            if saved := self.storage.saved:
                self.storage.saved = None
                for failure in await open_tabs(self.current.browser, saved.tabs):
                    self._around.note(failure)
        return self.current

    async def report_death(self) -> None:
        if self.current and (browser := self.current.browser).dead:
            cause = await browser.cause_of_death()
            await remove(browser.chromium.sandbox, browser.chromium.folder)
            self.current = None
            raise errors.Restarting(
                f"The browser has died: Chromium {cause}. Its tabs and what it had stored are "
                "lost. The next call starts a fresh one, on a blank page."
            ) from None

    async def close(self) -> None:
        if self.current:
            self.current.browser.condemn("was closed")
            await self.current.browser.cause_of_death()

    async def _start(self) -> RunningBrowser:
        settings, session = self._around.settings, await self._world.sandbox()
        display = await self._display()
        failure, saved = None, self.storage.saved
        if settings.evaluate and self._sidecar is None and not (saved and saved.in_sidecar):
            try:
                return await self._start_in(session, session, display)
            except (errors.Crashed, errors.FileError, errors.LimitExceeded) as error:
                # The agent may have done that. The fault is ours if a pristine system fails too.
                failure = error
        try:
            self._sidecar = self._sidecar or await session.sidecar("shared", name=self._name)
            browser = await self._start_in(self._sidecar, session, display)
        except errors.Unsupported as error:
            raise failure or error from None
        if failure:
            self._around.note(
                "Chromium no longer starts on the session's own system, so it runs on a pristine "
                "one, which shares only /workspace and localhost."
            )
        return browser

    async def _start_in(
        self, home: Sandbox, session: Sandbox, display: str | None
    ) -> RunningBrowser:
        saved = self.storage.saved
        inherited = saved.folder if saved and saved.in_sidecar == (home is not session) else None
        browser = await RunningBrowser.start(home, session, self._around, display, inherited)
        try:
            async with asyncio.timeout(60):
                for profile in [saved.profile] if saved else self.storage.profiles:
                    await load_profile(browser.tabs, profile)
        except BaseException as error:
            browser.condemn("was given up")
            if isinstance(error, errors.Error | TimeoutError):
                raise errors.Crashed(f"Chromium did not take its profile. {error}") from None
            raise
        return browser

    async def _display(self) -> str | None:
        if (name := self._around.settings.desktop) is None:
            return None
        try:
            desktop = cast(Any, await self._world.service(name))
            return cast(str, await desktop.ensure_display())
        except (errors.NotFound, AttributeError) as error:
            if isinstance(error, errors.SessionClosed):
                raise
            raise errors.BadEnvironment(
                f"Browser(desktop=) needs a Desktop called {name!r} in the same environment."
            ) from None
