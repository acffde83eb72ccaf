"""A browser whose scripts are withheld from the agent, with a seeded profile and a window."""

import asyncio

import pytest

import capd
from tests.browser.pages import SITE, element, pixel, show, start_site
from tests.support import eventually

ENV = """
import capd
from capd.capabilities import Browser, Desktop, Shell

profile = {
    "cookies": [{"name": "who", "value": "Ada", "url": "http://localhost:8000", "httpOnly": True}],
    "origins": [{"origin": "http://localhost:8000", "localStorage": [{"name": "k", "value": "v"}]}],
}
env = capd.Environment("withheld", [
    Shell(),
    Desktop(),
    Browser((800, 600), evaluate=False, profile=profile),
    Browser(evaluate=False, desktop=True, name="windowed"),
])
"""


@pytest.fixture(scope="module")
async def daemon(serve):
    return await serve(ENV)


async def test_the_agent_gets_no_script_and_no_cdp(s):
    agent = s.as_agent()
    await show(s, "<script>answer = 42</script>")
    assert await s.browser.evaluate("answer") == 42
    for call in (agent.browser.evaluate("answer"), agent.browser.profile()):
        with pytest.raises(capd.PermissionDenied):
            await call
    for url in (
        "javascript:answer",
        " JavaScript:answer",
        "java\tscript:answer",
        f"view-source:{SITE}",
        "/tmp",
    ):
        with pytest.raises(capd.InvalidArgument):
            await agent.browser.goto(url)
    async with capd.harnesses.attach(agent, "browser:browser") as kit:
        assert "evaluate" not in [tool.name for tool in kit.tools]
    for caller, answered in ((agent, False), (s, True)):
        async with caller.forward("cdp") as endpoint:
            reader, writer = await asyncio.open_connection(endpoint.host, endpoint.port)
            writer.write(b"GET /json/version HTTP/1.1\r\n\r\n")
            (reply,) = await asyncio.gather(reader.read(), return_exceptions=True)
            writer.close()
            assert ("webSocketDebuggerUrl" in str(reply)) == answered


async def test_withholding_without_isolation_is_reported_or_refused(serve, capfd):
    with pytest.raises(capd.Unsupported, match="without isolation"):
        await serve(ENV, unisolated=True)
    capfd.readouterr()
    await serve(ENV.replace("desktop=True, ", ""), unisolated=True)
    assert "Browser(evaluate=False) is weaker" in capfd.readouterr().err


async def test_the_shell_sees_no_process_port_or_file_of_the_browser(s):
    await show(s, "<p>")
    assert (await s.shell.run("pgrep chrom; ls -A /tmp")).stdout == "site.py\n"
    listening = await s.shell.run("""awk '$4 == "0A" {print $2}' /proc/net/tcp*""")
    assert listening.stdout == "0100007F:1F40\n"


async def test_files_still_pass_both_ways_and_links_mean_what_the_shell_sees(s):
    await s.browser.goto(f"{SITE}/attachment?r.csv")
    assert await s.files.read("r.csv") == b"a,b\n"
    await s.shell.run("echo ours > /tmp/site.txt; ln -s /tmp/site.txt link.txt")
    await show(s, "<input id=f type=file>")
    await (await element(s, "button")).upload("link.txt")
    assert await s.browser.evaluate("f.files[0].text()") == "ours\n"
    await s.shell.run("rm /tmp/site.txt")


async def test_the_profile_is_there_from_the_first_request_and_can_be_read_back(s):
    await s.browser.goto(f"{SITE}/cookies")
    assert "who=Ada" in await s.browser.text()
    assert await s.browser.evaluate("localStorage.k") == "v"
    assert (await s.browser.screenshot()).width == 800
    more = {"origin": "http://localhost:8001", "localStorage": [{"name": "a", "value": "b"}]}
    await s.browser.load_profile({"origins": [more]})
    profile = await s.browser.profile()
    assert [cookie["value"] for cookie in profile["cookies"]] == ["Ada"]
    assert more in profile["origins"]
    assert len((await s.browser.state()).tabs) == 1
    with pytest.raises(capd.InvalidArgument, match="`url` or a `domain`"):
        await s.browser.load_profile({"cookies": [{"name": "a", "value": "b"}]})


async def test_a_window_shows_the_page_but_offers_no_way_to_a_script(daemon):
    async with daemon.session() as s:
        await start_site(s)
        browser = s["windowed"]
        page = "<html style='background: #0f0'><script>n = 0; onclick = () => n++</script>"
        await s.files.write("index.html", page)
        await browser.goto(SITE)

        async def shows_the_page():
            return pixel(await s.desktop.screenshot(), 1200, 700) == (0, 255, 0)

        await eventually(shows_the_page)
        await s.desktop.click(600, 500, screenshot=True)
        picture = await browser.screenshot()
        assert (picture.width, picture.height) == await browser.size()
        assert pixel(picture, picture.width - 1, picture.height - 1) == (0, 255, 0)

        await s.desktop.key("ctrl+l", screenshot=True)
        await s.desktop.type("javascript:void(n = 99)\n", screenshot=True)
        await s.desktop.key("ctrl+shift+j", screenshot=True)  # the console, ready for typing
        await s.desktop.wait(1)
        await s.desktop.type("n = 99\n", screenshot=True)
        assert await browser.evaluate("n") == 1
        assert await browser.size() == (picture.width, picture.height)
