"""What a session's browser keeps beyond one Chromium: its profiles, and its checkpoint."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass, replace
from typing import Self

from capd.capabilities.browser.profile import Profile, load_profile, parse_profile, read_profile
from capd.capabilities.browser.resuming import SavedBrowser, read_tabs
from capd.capabilities.browser.running import RunningBrowser
from capd.core import errors
from capd.core.sandbox import Sandbox

_MOST_ORIGINS = 50


@dataclass
class Storage:
    """A copy shares nothing that changes."""

    profiles: tuple[Profile, ...]
    """What each Chromium starts with."""
    origins: tuple[str, ...] = ()
    """Those that were shown, and so may have local storage. The latest comes last."""
    saved: SavedBrowser | None = None
    """What the next Chromium takes up, in place of the profiles."""

    def visit(self, origin: str) -> None:
        others = (other for other in self.origins if other != origin)
        self.origins = (*others, origin)[-_MOST_ORIGINS:]

    async def load_into(self, browser: RunningBrowser, profile: Profile) -> None:
        async with _in_time(browser):
            await load_profile(browser.tabs, profile)
        self.profiles += (profile,)

    async def read_from(self, browser: RunningBrowser) -> str:
        """Its profile, as JSON."""
        seeded = (stored.origin for profile in self.profiles for stored in profile.origins)
        async with _in_time(browser):
            return await read_profile(browser.tabs, dict.fromkeys((*seeded, *self.origins)))

    async def checkpoint(self, browser: RunningBrowser, session: Sandbox) -> tuple[Self, int]:
        """A copy that resumes this browser, and its size."""
        stored = await self.read_from(browser)
        async with _in_time(browser):
            tabs = await read_tabs(browser)
        chromium = browser.chromium
        in_sidecar = chromium.sandbox is not session
        saved = SavedBrowser(parse_profile(stored), tabs, chromium.folder, in_sidecar)
        size = len(stored) + sum(len(tab.url) + len(tab.stored) for tab in tabs)
        return replace(self, saved=saved), size


@contextlib.asynccontextmanager
async def _in_time(browser: RunningBrowser) -> AsyncIterator[None]:
    seconds = browser.settings.timeout
    try:
        async with asyncio.timeout(seconds):
            yield
    except TimeoutError:
        raise errors.PageTimeout(f"The profile was not reached within {seconds:g} s.") from None
