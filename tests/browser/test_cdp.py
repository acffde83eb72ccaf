"""Stock DevTools clients, through forward("cdp")."""

import asyncio
import json

import pytest
import websockets
from playwright.async_api import async_playwright

from tests.browser.pages import SITE, show
from tests.support import eventually


@pytest.fixture
async def endpoint(s):
    async with s.forward("cdp") as forwarded:
        yield forwarded


async def fetch(endpoint, path, *headers):
    reader, writer = await asyncio.open_connection(endpoint.host, endpoint.port)
    lines = [f"GET {path} HTTP/1.1", f"Host: {endpoint.host}:{endpoint.port}", *headers]
    writer.write("\r\n".join([*lines, "\r\n"]).encode())
    head, _, body = (await reader.read()).partition(b"\r\n\r\n")
    writer.close()
    return int(head.split()[1]), json.loads(body)


async def test_several_playwrights_share_the_sessions_browser(s, endpoint):
    await show(s, "<title>Ours</title><input><a href=/attachment?r.csv>Get</a>")
    async with async_playwright() as playwright:
        one, two = [await playwright.chromium.connect_over_cdp(endpoint.url) for _ in range(2)]
        (page,) = one.contexts[0].pages
        await page.fill("input", "theirs")
        assert await two.contexts[0].pages[0].input_value("input") == "theirs"
        assert "theirs" in await s.browser.snapshot()
        await page.click("a")
        await eventually(lambda: _exists(s, "r.csv"))
        await two.close()
        page.on("dialog", lambda dialog: dialog.accept("yes"))
        assert await page.evaluate("alert('a'), prompt('b')") == "yes"

        context = await one.new_context()
        await (await context.new_page()).goto(f"{SITE}/slow")
        assert (await s.browser.state()).title == "Slow"
        await one.close()
    await eventually(lambda: _shows(s, "Ours"))
    assert (await s.browser.screenshot()).width == 1280
    await s.browser.goto(f"{SITE}/attachment?after.csv")
    await eventually(lambda: _exists(s, "after.csv"))


async def _exists(s, path):
    return (await s.shell.run(["test", "-s", path])).exit_code == 0


async def _shows(s, title):
    return (await s.browser.state()).title == title


async def test_a_pages_own_socket_works_and_survives_nonsense(s, endpoint):
    await show(s, "<title>Listed</title>")
    _, targets = await fetch(endpoint, "/json/list")
    (url,) = (target["webSocketDebuggerUrl"] for target in targets if target["title"] == "Listed")
    assert url.startswith(f"ws://{endpoint.host}:{endpoint.port}/")
    async with websockets.connect(url, proxy=None) as socket:
        for nonsense in ("{", "[]", '{"id": 1, "method": "A.b", "sessionId": "not ours"}'):
            await socket.send(nonsense)
            assert "error" in json.loads(await socket.recv())
        params = {"expression": "document.title"}
        await socket.send(json.dumps({"id": 7, "method": "Runtime.evaluate", "params": params}))
        answer = json.loads(await socket.recv())
    assert answer == {"id": 7, "result": {"result": {"type": "string", "value": "Listed"}}}


async def test_web_pages_on_the_callers_machine_are_kept_out(endpoint):
    assert (await fetch(endpoint, "/json/version"))[0] == 200
    assert (await fetch(endpoint, "/json/close/none"))[0] == 404
    for header in (
        "Origin: http://site.invalid",
        "Host: site.invalid",
        "Sec-Fetch-Site: cross-site",
    ):
        assert (await fetch(endpoint, "/json/version", header))[0] == 403
