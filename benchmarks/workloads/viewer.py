"""A large run, from the command that serves it to its episodes on a page in Chromium."""

import asyncio
import shutil
from pathlib import Path
from typing import Protocol

from playwright.async_api import async_playwright

from benchmarks.results import AS_SHIPPED, Series, check
from benchmarks.workloads.sampling import Sampler

EPISODES = 10_000


class Adapter(Protocol):
    async def write_run(self, folder: Path, episodes: int) -> None: ...

    def command(self, folder: Path) -> list[str]:
        """Serves the run, and prints its address."""


async def open_run(adapter: Adapter) -> Series:
    """Each round has a new server and a new browser context. Only Chromium itself is running."""
    folder = Path("large").absolute()
    await adapter.write_run(folder, EPISODES)
    sampler = Sampler(seconds=4)
    program = shutil.which("chromium-headless-shell")
    async with (
        async_playwright() as playwright,
        await playwright.chromium.launch(executable_path=program) as browser,
    ):
        for _ in sampler:
            page = await browser.new_page()
            with sampler.timed():
                server = await asyncio.create_subprocess_exec(
                    *adapter.command(folder), stdout=asyncio.subprocess.PIPE
                )
                address = (await server.stdout.readline()).decode().strip()
                await page.goto(f"{address}#/run/{folder.name}", wait_until="commit")
                await page.wait_for_function("() => document.querySelector('.episodes tbody tr')")
            total = await page.inner_text(".total")
            check(total == f"{EPISODES:,} episodes", f"The page lists {total}.")
            await page.close()
            server.terminate()
            await server.wait()
    return {AS_SHIPPED: sampler.samples}
