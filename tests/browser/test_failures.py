"""Sessions stay apart, whatever happens to a page, a browser or the driver."""

import asyncio
import os
import signal

import pytest

import capd
from capd.capabilities import Browser
from tests.browser.pages import ENV, SITE, element, ref, show, start_site
from tests.support import descendants, eventually, living, write_env

MAIN_PROCESS = "pgrep -of '^/usr/lib/chromium/'"
STATE = "[document.cookie, localStorage.length]"


@pytest.fixture(scope="module")
async def daemon(serve):
    return await serve(ENV.format(options="timeout=6"))


def drivers(daemon):
    return [child for child in living(descendants(daemon.pid)) if "run-driver" in child.cmdline()]


async def test_sessions_share_no_cookie_storage_or_tab(daemon, s):
    async def look(session):
        assert len((await session.browser.goto(SITE)).tabs) == 1
        await session.browser.snapshot()
        return await session.browser.evaluate(STATE)

    async with daemon.session() as first:
        await start_site(first)
        await show(first, "<script>document.cookie = 'who=A'; localStorage.k = 1</script>")
        assert await look(first) == ["who=A", 1]
        await first.browser.open_tab()
        assert await look(s) == ["", 0]
        assert len(drivers(daemon)) == 1
    async with daemon.session() as later:
        await start_site(later)
        assert await look(later) == ["", 0]


async def test_a_killed_browser_is_reported_once_and_replaced(daemon, s):
    await show(s, "<title>Bystander</title>")
    async with daemon.session() as victim, capd.harnesses.attach(victim, "browser") as kit:
        await victim.browser.state()
        await victim.shell.run(f"kill -9 $({MAIN_PROCESS})")
        result = await kit.call("navigate", {"url": "data:text/html,hi"})
        assert result.is_error
        assert "died: Chromium was killed by SIGKILL" in result.text
        assert "hi" in (await kit.call("navigate", {"url": "data:text/html,hi"})).text

        waiting = asyncio.create_task(
            victim.browser.evaluate("console.log('in'); new Promise(() => {})", timeout=100)
        )
        await eventually(lambda: _has_logged(victim))
        await victim.shell.run(f"kill -9 $({MAIN_PROCESS})")
        with pytest.raises(capd.Restarting, match="SIGKILL"):
            await asyncio.wait_for(waiting, 20)
        assert (await victim.shell.run("pgrep chromium; ls -A /tmp")).stdout == ""
    assert (await s.browser.state()).title == "Bystander"


async def _has_logged(session):
    return (await session.browser.logs()).console


async def test_a_crashed_tab_is_reported_and_replaced(s):
    await show(s, "<p>")
    await s.shell.run("kill -9 $(pgrep -f '^/usr/lib/chromium/.*type=renderer')")
    await eventually(lambda: _tells_of(s, "crashed"))
    assert (await show(s, "<title>Next</title>")).title == "Next"


async def _tells_of(session, word):
    return word in "".join((await session.browser.state()).notes)


@pytest.mark.full
async def test_what_hangs_ends_by_its_deadline_and_holds_up_nobody(daemon, s):
    async def spin(session):
        await show(session, "<button onclick='for (;;) console.log(1)'>Spin</button>")
        with pytest.raises(capd.PageTimeout, match="did not respond"):
            await (await element(session, "Spin")).click()

    async def freeze(session):
        await session.shell.run(f"kill -STOP $({MAIN_PROCESS})")
        with pytest.raises(capd.Restarting, match="did not respond"):
            await session.browser.screenshot()

    async def follow(session):
        await show(session, "<a href=/never>Link</a>")
        with pytest.raises(capd.PageTimeout, match="/never did not load"):
            await session.browser.click(15, 15)

    async def stall(session):
        with pytest.raises(capd.PageTimeout, match="script that it was running was stopped"):
            await session.browser.goto("data:text/html,<script>for (;;);</script>", timeout=1)

    async def suffer(trouble):
        async with daemon.session() as session:
            await start_site(session)
            await session.browser.state()
            await trouble(session)
            assert (await show(session, "<title>Well</title>")).title == "Well"

    troubles = asyncio.gather(*map(suffer, (spin, freeze, follow, stall)))
    while not troubles.done():
        await show(s, "<h1>Calm</h1>")
        assert "Calm" in await s.browser.snapshot()
        await asyncio.wait([troubles], timeout=3)
    await troubles


async def test_a_covered_element_names_what_covers_it(s):
    await show(s, "<button>Under</button><div id=veil style='position: fixed; inset: 0'></div>")
    with pytest.raises(capd.PageError, match=r"veil.* intercepts pointer events"):
        await (await element(s, "Under")).click()


async def test_a_killed_driver_costs_only_the_references(daemon, s):
    await show(s, "<input value=kept>")
    old = ref(await s.browser.snapshot(), "textbox")
    (driver,) = drivers(daemon)
    driver.kill()
    with pytest.raises(capd.Error, match="new snapshot"):
        await s.browser.element(old).fill("x")
    assert "kept" in await s.browser.snapshot()
    await (await element(s, "textbox")).fill("new")
    assert len(drivers(daemon)) == 1


@pytest.mark.parametrize(
    ("wreck", "reward"),
    [
        (lambda agent: agent.browser.evaluate("score = 1; setTimeout(() => confirm('?'))"), 1),
        (lambda agent: agent.browser.close_tab(), 0),
        (lambda agent: agent.shell.run(f"kill -9 $({MAIN_PROCESS})"), 0),
    ],
    ids=["dialog", "closed tab", "killed"],
)
async def test_a_wrecked_browser_is_graded_as_it_stands(daemon, wreck, reward):
    async with daemon.session() as session:
        await session.start("title")
        await wreck(session.as_agent())
        await session.shell.run("sleep 0.2")
        assert (await session.grade()).reward == reward


async def test_closing_a_tab_that_the_grader_needs_dodges_no_zero(daemon):
    async with daemon.session() as session:
        await session.start("first_tab")
        await session.as_agent().browser.close_tab()
        grade = await session.grade()
        assert (grade.reward, "no tab 1" in grade.reason) == (0, True)


async def test_a_browser_that_the_session_has_made_refuse_its_profile_is_replaced(daemon):
    stored = {"origin": "http://localhost:8000", "localStorage": [{"name": "k", "value": "v"}]}
    async with daemon.session() as session:
        await session.browser.load_profile({"origins": [stored]})
        await session.shell.run(
            "cd /usr/bin; cp chromium-headless-shell own; rm chromium-headless-shell;"
            """echo '#!/bin/sh\nexec own --disable-local-storage "$@"' > chromium-headless-shell;"""
            f"chmod +x chromium-headless-shell; kill -9 $({MAIN_PROCESS})"
        )
        with pytest.raises(capd.Restarting):
            await session.browser.state()
        assert "pristine" in (await session.browser.state()).notes[0]


async def test_a_graders_typo_is_an_error_but_a_syntax_error_from_the_page_is_a_zero(daemon):
    async with daemon.session() as session:
        await session.start("title")
        await session.as_agent().browser.goto("data:text/html,<script>let taken = '{'</script>")
        for script in ("JSON.parse(await taken)", "var taken = 1"):
            with pytest.raises(capd.PageError, match="SyntaxError"):
                await session.browser.evaluate(script)
        with pytest.raises(capd.TaskError, match="not valid JavaScript"):
            await session.grade("return score")


async def test_the_browser_starts_although_the_session_has_removed_it(daemon):
    async with daemon.session() as session:
        assert (await session.shell.run("rm /usr/bin/chromium*")).exit_code == 0
        assert (await session.browser.goto("data:text/html,<title>Up</title>")).title == "Up"


async def test_nonsense_in_place_of_the_browser_harms_nothing(daemon):
    async with daemon.session() as session:
        impostor = "#!/bin/sh\nprintf '[1]\\0' >&4; exec sleep 600\n"
        await session.files.write("/usr/bin/chromium-headless-shell", impostor)
        assert "pristine" in (await session.browser.state()).notes[0]
        assert (await session.shell.run("pgrep sleep")).stdout == ""


async def test_a_program_that_is_no_browser_is_our_fault(serve):
    async with (await serve(ENV.format(options="executable='false'"))).session() as session:
        with pytest.raises(capd.Crashed, match="exited with status 1 as it started") as failure:
            await session.browser.state()
        assert not isinstance(failure.value, capd.Restarting)


async def test_no_process_outlives_the_daemon(tmp_path):
    async with capd.launch(write_env(tmp_path, ENV.format(options=""))) as daemon:
        session = await daemon.session()
        await session.browser.snapshot()
        started = descendants(daemon.pid)
        assert drivers(daemon)
        os.kill(daemon.pid, signal.SIGTERM)
        await eventually(lambda: not living(started), timeout=10)


@pytest.mark.parametrize(
    "options",
    [{"size": (0, 5)}, {"evaluate": "no"}, {"timeout": -1}, {"args": "--lang=de"}, {"profile": 3}],
)
def test_wrong_settings_are_refused(options):
    with pytest.raises(capd.InvalidArgument, match=next(iter(options))):
        Browser(**options)


@pytest.mark.parametrize(
    ("options", "cause"),
    [("executable='nowhere'", "no such program"), ("profile={'cookies': [{}]}", "`name`")],
)
async def test_what_is_missing_is_reported_before_the_daemon_listens(serve, options, cause):
    with pytest.raises(capd.Error, match=cause):
        await serve(ENV.format(options=options))
