import shutil
from pathlib import Path

import pytest
from playwright.async_api import async_playwright, expect

import capd

expect.set_options(timeout=60_000)


@pytest.fixture(scope="package")
async def daemon():
    async with capd.launch(Path(__file__).with_name("world.py")) as launched:
        yield launched


@pytest.fixture(scope="package")
async def chromium():
    program = shutil.which("chromium-headless-shell")
    async with (
        async_playwright() as playwright,
        await playwright.chromium.launch(executable_path=program) as browser,
    ):
        yield await browser.new_context(viewport={"width": 1200, "height": 800})


@pytest.fixture
async def page(chromium):
    """The test fails if the page throws, breaks its policy, or asks another host for anything."""
    faults = []

    def heard(message):
        if "Content Security Policy" in message.text:
            faults.append(message.text)

    def asked(request):
        if not request.url.startswith(("http://127.0.0.1:", "file:", "data:")):
            faults.append(request.url)

    async with await chromium.new_page() as opened:
        opened.set_default_timeout(60_000)
        opened.on("pageerror", lambda error: faults.append(error.stack))
        opened.on("console", heard)
        opened.on("request", asked)
        yield opened
    assert faults == []
