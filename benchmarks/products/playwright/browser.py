"""Playwright's own `page.screenshot()`."""

import contextlib
import shutil
from collections.abc import AsyncIterator

from playwright.async_api import async_playwright

from benchmarks.workloads.browser import SIZE, Page


@contextlib.asynccontextmanager
async def show(url: str) -> AsyncIterator[Page]:
    program = shutil.which("chromium-headless-shell")
    async with (
        async_playwright() as playwright,
        await playwright.chromium.launch(executable_path=program) as browser,
    ):
        page = await browser.new_page(viewport={"width": SIZE[0], "height": SIZE[1]})
        await page.goto(url)
        yield Page(page.evaluate, page.screenshot)
