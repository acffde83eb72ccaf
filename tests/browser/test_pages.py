"""Navigation, references, dialogs, tabs, files, scripts, logs and the harness."""

import asyncio
import re

import pytest

import capd
from tests.browser.pages import SITE, element, publish, ref, show


@pytest.fixture
async def kit(s):
    async with capd.harnesses.attach(s, "browser") as attached:
        yield attached


async def test_history_goes_back_and_forward(s):
    await show(s, "<title>One</title>")
    assert (await s.browser.goto("localhost:8000/slow")).title == "Slow"
    assert (await s.browser.back()).title == "One"
    assert (await s.browser.forward()).title == "Slow"
    await s.browser.evaluate("window.kept = 1")
    await s.browser.reload()
    assert await s.browser.evaluate("window.kept") is None
    with pytest.raises(capd.WrongState, match="no page to go forward"):
        await s.browser.forward()


async def test_an_http_error_is_a_page_and_a_refused_connection_is_an_error(s, kit):
    assert (await s.browser.goto(f"{SITE}/missing")).tab.status == 404
    result = await kit.call("navigate", {"url": "http://localhost:8001/"})
    assert result.is_error
    assert "ERR_CONNECTION_REFUSED. No server or app" in result.text
    assert "whole URL" in (await kit.call("navigate", {"url": "/missing"})).text


@pytest.mark.parametrize("url", ["", "javascript:alert(1)", "chrome://crash", "http://[", "a b"])
async def test_what_is_no_page_is_refused(kit, url):
    result = await kit.call("navigate", {"url": url})
    assert result.is_error, result.text


@pytest.mark.parametrize("path", ["never", "half"])
async def test_a_page_that_never_loads_is_stopped(s, path):
    with pytest.raises(capd.PageTimeout, match=r"did not load within 0\.7 s"):
        await s.browser.goto(f"{SITE}/{path}", timeout=0.7)
    assert (await s.browser.screenshot()).width == 1280
    assert (await show(s, "<title>Next</title>")).title == "Next"


async def test_a_click_returns_once_its_page_has_loaded(s):
    await show(s, "<form action=/slow><button>Send</button></form>")
    assert (await (await element(s, '"Send"')).click()).title == "Slow"


async def test_a_control_in_a_shadow_root_in_a_frame_is_listed_once_and_clicked(s):
    inner = await publish(
        s,
        """<p id=host></p><script>
        host.attachShadow({mode: "open"}).innerHTML =
          `<button onclick="top.postMessage('hit', '*')">Go</button>`</script>""",
    )
    for source in (inner, inner.replace("localhost", "127.0.0.1")):
        await show(
            s,
            f"""<script>onmessage = event => document.title = event.data</script>
            <iframe src="{source}" style="position: absolute; top: 200px"></iframe>""",
        )
        assert (await s.browser.snapshot()).count("Go") == 1
        assert await s.browser.text() == "Go"
        await (await element(s, 'button "Go"')).click()
        assert await s.browser.evaluate("document.title") == "hit"


async def test_filling_with_nothing_clears_a_field_and_tells_the_page(s, kit):
    await show(s, """<input value=draft oninput="document.title = `[${value}]`">""")
    field = ref((await kit.call("snapshot")).text, "textbox")
    result = await kit.call("fill", {"ref": field, "text": ""})
    assert '"[]"' in result.text
    assert await s.browser.evaluate("document.querySelector('input').value") == ""


async def test_a_form_is_completed_by_reference(s, kit):
    url = await publish(
        s,
        """<form action=/cookies><input name=a aria-label=A><input name=b aria-label=B>
        <select name=c><option value=1>One<option value=2>Two</select>
        <input type=checkbox name=d><button>Send</button></form>""",
    )
    page = (await kit.call("navigate", {"url": url})).text
    await kit.call("select", {"ref": ref(page, "combobox"), "options": ["Two"]})
    await s.browser.element(ref(page, "checkbox")).check()
    await kit.call("press", {"ref": ref(page, '"B"'), "text": "xyz", "keys": "Backspace"})
    result = await kit.call("fill", {"ref": ref(page, '"A"'), "text": "é", "submit": True})
    assert "/cookies?a=%C3%A9&b=xy&c=2&d=on" in result.text


async def test_a_stale_reference_never_hits_another_element(s, kit):
    html = "<button onclick='this.remove()'>Once</button><button>Other</button>"
    await show(s, html)
    page = await s.browser.snapshot()
    assert not (await kit.call("click", {"ref": ref(page, "Once")})).is_error
    removed = await kit.call("click", {"ref": ref(page, "Once")})
    await s.browser.open_tab(await publish(s, html))
    await s.browser.snapshot()
    assert "Switch to that tab" in (await kit.call("click", {"ref": ref(page, "Other")})).text
    await s.browser.close_tab()
    await show(s, html)
    await s.browser.snapshot()
    left_behind = await kit.call("click", {"ref": ref(page, "Other")})
    invented = await kit.call("click", {"ref": "e1 >> css=button"})
    for result, cause in ((removed, "stale"), (left_behind, "stale"), (invented, "no reference")):
        assert result.is_error
        assert cause in result.text


async def test_an_element_is_found_by_its_role_and_whole_name(s):
    names = ["Add", "Add all", 'It\'s: "so" \\', "/a/", "[ref=x]", "Twin", "Twin"]
    buttons = (
        f"<button onclick='document.title = {at}'>{n}</button>" for at, n in enumerate(names)
    )
    await show(s, "".join(buttons))
    for at, name in enumerate(names[:5]):
        assert (await s.browser.by_role("button", name).click()).title == str(at)
    assert (await s.browser.by_role("button", "Twin", index=-1).click()).title == "6"
    for missing, cause in (
        (s.browser.by_role("button", "Twin"), "2 of button 'Twin'. Choose with index="),
        (s.browser.by_role("button", index=7), "from 0 to 6"),
        (s.browser.by_role("button", "add"), "it has: 'Add', 'Add all'"),
        (s.browser.by_role("input"), "Its roles: .*button"),
    ):
        with pytest.raises(capd.PageError, match=cause):
            await missing.click()


async def test_text_that_looks_like_a_reference_stays_as_it_is(s):
    names = ["See [ref=e1]", "It's: [ref=f1e2]", 'a" [ref=e3]']
    buttons = [
        f"<button onclick='document.title = {at}'>{n}</button>" for at, n in enumerate(names)
    ]
    for _ in range(2):  # the second page's references differ from Playwright's
        await show(s, f"<p>Quote [ref=e2] here</p>{''.join(buttons)}")
        snapshot = await s.browser.snapshot(boxes=True)
    for text in ("Quote [ref=e2] here", "See [ref=e1]", "[ref=f1e2]", '" [ref=e3]'):
        assert text in snapshot
    for at, name in enumerate(names):
        assert (await s.browser.by_role("button", name).click()).title == str(at)


async def test_an_action_that_does_not_fit_its_element_says_why(s):
    await show(s, "<h1>Title</h1>")
    with pytest.raises(capd.PageError, match=r"Cannot fill e\d+: Element is not an <input>"):
        await (await element(s, "heading")).fill("x")


async def test_a_confirm_waits_for_the_agents_answer(s, kit):
    await show(s, """<button onclick="document.title = confirm('Sure?')">Ask</button>""")
    button = ref(await s.browser.snapshot(), "Ask")
    for accept in (True, False):
        assert "Sure?" in (await kit.call("click", {"ref": button})).text
        seen = await kit.call("screenshot")
        assert (seen.images[0].width, seen.images[0].height) == (1280, 800)
        assert "Sure?" in seen.text
        assert "Sure?" in (await kit.call("click", {"ref": button})).text
        answered = await kit.call("answer_dialog", {"accept": accept})
        assert f'"{str(accept).lower()}"' in answered.text
    assert (await kit.call("answer_dialog", {"accept": True})).is_error


async def test_the_keyboard_answers_a_prompt(s):
    await show(s, """<html onmousedown="document.title = prompt('Name?')" style="height: 100%">""")
    assert "Name?" in (await s.browser.click(50, 50)).notes[0]
    with pytest.raises(capd.PageError, match="Name"):
        await s.browser.click(50, 50)
    await s.browser.type("Ada\n")
    assert await s.browser.evaluate("document.title") == "Ada"


async def test_no_dialog_keeps_the_agent_on_a_page(s):
    shown = await show(
        s, "<script>alert('Hello'); onbeforeunload = e => e.preventDefault()</script>"
    )
    assert "Hello" in shown.notes[0]
    await s.browser.click(5, 5)
    assert (await show(s, "<script>confirm('Stay?')</script>")).dialog.message == "Stay?"
    left = await show(s, "<title>Free</title>")
    assert left.title == "Free"
    assert "dismissed" in left.notes[0]


async def test_endless_dialogs_do_not_trap_the_agent(s):
    await show(s, "<script>for (;;) confirm('Again?')</script>")
    assert (await s.browser.answer_dialog()).dialog
    assert (await show(s, "<title>Free</title>")).title == "Free"


async def test_a_dialog_behind_the_active_tab_does_not_block_it(s):
    await show(s, "<title>Behind</title>")
    await s.browser.evaluate("void (child = open())")
    await s.browser.snapshot()
    assert await s.browser.evaluate("opener.confirm('Hidden?')") is False
    assert "Hidden?" in (await s.browser.state()).notes[0]


async def test_a_link_opens_a_tab_that_becomes_active(s, kit):
    second = await publish(s, "<title>Second</title><button onclick='window.close()'>Bye</button>")
    first = (
        await show(s, f"<title>First</title><a href={second} target=_blank rel=opener>Link</a>")
    ).tab
    page = (await kit.call("click", {"ref": ref(await s.browser.snapshot(), "Link")})).text
    assert f'Tab {first.id}: "First"' in page
    opened = int(re.search(r'Tab (\d+) \(active\): "Second"', page)[1])
    assert (await s.browser.switch_tab(first.id)).title == "First"
    assert (await kit.call("tabs", {"action": "switch", "id": 999})).is_error
    await s.browser.switch_tab(opened)
    closed = await s.browser.element(ref(page, "Bye")).click()
    assert [tab.title for tab in closed.tabs] == ["First"]
    assert [tab.url for tab in (await s.browser.close_tab()).tabs] == ["about:blank"]


async def test_downloads_land_in_the_workspace_under_their_names(s, daemon):
    await show(s, "<a href=/attachment?r.csv>Get</a> <a href=/attachment?../../etc/x>Climb</a>")
    assert "/workspace/r.csv" in (await (await element(s, "Get")).click()).notes[0]
    assert await s.files.read("r.csv") == b"a,b\n"
    assert "r (1).csv" in (await s.browser.goto(f"{SITE}/attachment?r.csv")).notes[0]
    (note,) = (await (await element(s, "Climb")).click()).notes
    assert re.match(r"Downloaded /workspace/[^/]+x\S* ", note)
    async with daemon.session() as other:
        assert (await other.shell.run("ls")).stdout == ""


async def test_uploads_come_from_the_session_and_not_from_the_host(s, kit, tmp_path):
    await show(
        s,
        """<button onclick=f.click()>Attach</button><input id=f type=file hidden
        onchange="files[0].text().then(text => document.title = files[0].name + text)">""",
    )
    await s.files.write("up/a.txt", " one")
    await s.files.write("b.txt", " two")
    (host_file := tmp_path / "secret").write_text("no")
    button = ref(await s.browser.snapshot(), "Attach")
    assert "a.txt one" in (await kit.call("upload", {"ref": button, "paths": ["up/a.txt"]})).text
    assert "file chooser" in (await s.browser.click(20, 20)).notes[0]
    for paths in ([str(host_file)], ["up"], [], ["b.txt", "up/a.txt"]):
        assert (await kit.call("upload", {"paths": paths})).is_error
    assert "b.txt two" in (await kit.call("upload", {"paths": ["b.txt"]})).text


async def test_scripts_give_json_values(s):
    await show(s, "<p>")
    for script, value in {
        "1 + 1": 2,
        "let a = [null, 'é\\ud800']; a": [None, "é\ud800"],
        "undefined": None,
        "NaN": None,
        "2n ** 70n": 2**70,
        "({when: new Date(0)})": {"when": "1970-01-01T00:00:00.000Z"},
        "await Promise.resolve(true)": True,
        "Promise.resolve(3)": 3,
        "async () => 4": 4,
        "function () { return 5 }": 5,
    }.items():
        assert await s.browser.evaluate(script) == value
    assert await s.browser.evaluate("x => x.n + 1", {"n": 1}) == 2
    for script, cause in {
        "nothing": "ReferenceError",
        "JSON.parse('{')": "SyntaxError",
        "Promise.reject('no')": "no",
        "window": "circular",
        "'x'.repeat(9 << 20)": "8 MiB",
    }.items():
        with pytest.raises(capd.PageError, match=cause):
            await s.browser.evaluate(script)
    with pytest.raises(capd.PageTimeout, match="no result"):
        await s.browser.evaluate("new Promise(() => {})", timeout=0.2)


async def test_a_long_page_is_read_in_parts_or_searched(s):
    await show(s, "".join(f"<p>Line {number}</p>" for number in range(300)))
    seen, offset = [], 0
    while offset is not None:
        part = await s.browser.snapshot(max_chars=3000, offset=offset)
        assert len(part) < 3500
        seen += re.findall(r"Line (\d+)", part)
        offset = int(cut[1]) if (cut := re.search(r"offset=(\d+)", part)) else None
    assert seen == [str(number) for number in range(300)]
    assert re.findall(r"\d+", await s.browser.text(find="LINE 150")) == ["149", "150", "151"]


async def test_logs_hold_the_latest_entries_and_count_the_rest(s, kit):
    await s.browser.logs(clear=True)
    await show(s, "<script>console.warn('a', 1, {b: [2]}, null); fetch('/gone'); boom()</script>")
    await s.browser.snapshot()
    logs = await s.browser.logs(clear=True)
    assert (logs.console[0].level, logs.console[0].text) == ("warning", "a 1 {b: Array(1)} null")
    assert "boom is not defined" in logs.console[1].text
    assert [(r.kind, r.status) for r in logs.requests] == [("document", 200), ("fetch", 404)]
    await s.browser.evaluate(
        "for (let n = 0; n < 1200; n++) console.log(n); console.log('x'.repeat(9999))"
    )
    logs = await s.browser.logs()
    assert (len(logs.console), logs.console_dropped) == (1000, 201)
    assert logs.console[-1].text.endswith("[7999 more characters]")
    assert "1101 earlier entries" in (await kit.call("logs")).text


async def test_overlapping_calls_take_turns(s):
    await show(s, "<script>n = 0</script>")
    counts = await asyncio.gather(*(s.browser.evaluate("++n") for _ in range(10)))
    assert sorted(counts) == list(range(1, 11))


async def test_every_tool_works(s, kit):
    await show(
        s,
        """<p draggable=true>Box</p><h1 ondragover="return false" ondrop="document.title = 'in'"
        onmouseover="this.innerText = 'Over'">Bin</h1><div style="height: 3000px"></div>""",
    )
    page = await s.browser.snapshot()
    assert "Over" in (await kit.call("hover", {"ref": ref(page, "heading")})).text
    page = await s.browser.snapshot()
    assert (
        '"in"'
        in (
            await kit.call("drag", {"ref": ref(page, "paragraph"), "to": ref(page, "heading")})
        ).text
    )
    await kit.call("scroll", {"amount": 2})
    assert (await kit.call("evaluate", {"script": "scrollY"})).text == "240"
    for tool, args in {"wait": {"seconds": 0.01}, "page_text": {}, "tabs": {}}.items():
        assert '"in"' in (await kit.call(tool, args)).text
    for dialect in ("chat", "openai", "anthropic", "gemini", "mcp"):
        assert kit.specs(dialect)
