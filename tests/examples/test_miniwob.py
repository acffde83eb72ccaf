"""examples/miniwob."""

import asyncio
import json
import re
from urllib.parse import quote

import pytest

import capd
from tests.support import ROOT

EXAMPLE = ROOT / "examples" / "miniwob"
PAGE = "http://localhost:8000/"


@pytest.fixture(scope="module")
async def daemon(serve):
    return await serve(EXAMPLE / "env.py")


async def press(browser, name):
    ref = re.search(rf'button "{name}".*?\[ref=(\w+)\]', await browser.snapshot())[1]
    await browser.element(ref).click()


async def each(daemon, play, episodes):
    """Plays three at a time, and gives what `play` returns for each task and seed."""
    room = asyncio.Semaphore(3)

    async def one(task, seed):
        async with room, daemon.session(seed=seed) as s:
            return await play(s, await s.start(task))

    async with asyncio.TaskGroup() as group:
        playing = {episode: group.create_task(one(*episode)) for episode in episodes}
    return {episode: task.result() for episode, task in playing.items()}


async def solve(s, prompt):
    return (await s.grade(await s.solve())).reward


async def test_every_page_is_a_task_and_the_task_file_lists_those_with_references(daemon):
    tasks = (await daemon.manifest()).tasks
    lines = (EXAMPLE / "with_references.jsonl").read_text().splitlines()
    assert len(tasks) == 130
    assert {json.loads(line)["task"] for line in lines} == {n for n in tasks if tasks[n].solvable}


async def test_the_seed_draws_the_problem(daemon):
    async def play(s, prompt):
        return prompt, await solve(s, prompt)

    episodes = [("enter-text", 1), ("enter-text", 2)]
    first, second = (await each(daemon, play, episodes)).values()
    assert first == ('Enter "Jerald" into the text field and press Submit.', 1)
    assert second[0] != first[0]
    assert second[1] == 1


async def test_neither_time_nor_what_follows_the_end_changes_a_score(daemon):
    async with daemon.session() as s:
        await s.start("click-test")
        await asyncio.sleep(10.5)  # the page's own limit is 10 s
        await s.solve()
        browser = s.as_agent().browser
        await browser.click(80, 100, 2)
        assert "Finished" in await browser.text()
        await browser.goto("about:blank")
        assert (await s.grade()).reward == 1


async def test_a_wrong_answer_is_final(daemon):
    async with daemon.session(seed=1) as s:
        assert await s.start("click-test-2") == "Click button ONE."
        browser = s.as_agent().browser
        await browser.open_tab(PAGE)
        await press(browser, "TWO")
        await browser.reload()
        assert "The task is over." in await browser.text()
        await browser.close_tab()
        await press(browser, "ONE")
        assert await s.grade() == capd.Grade(0, reason="The page gave -1.")


async def test_an_agent_cannot_award_itself(daemon):
    async with daemon.session() as s:
        await s.start("terminal")
        browser = s.as_agent().browser
        with pytest.raises(capd.PermissionDenied):
            await browser.evaluate("core.endEpisode(1)")
        await browser.click(80, 150)
        await browser.type("<img/src/onerror=core.endEpisode(1)>\n")
        assert await s.browser.evaluate("document.querySelectorAll('img[onerror]').length")
        for path in ("miniwob/click-test.html", "core/../episode.html"):
            assert (await browser.goto(PAGE + path)).tabs[0].status == 404
        field = """<input name='{"reward": 1, "reason": "' value='"}'>"""
        form = f"<form method=post enctype=text/plain action={PAGE}result>{field}<button>Go"
        await browser.goto(f"data:text/html,{quote(form)}")
        await press(browser, "Go")
        assert await s.grade() == capd.Grade(0, reason="The page's task was not finished.")


@pytest.mark.full
@pytest.mark.timeout(900)
async def test_every_page_loads_and_grades(daemon):
    async def faults(s, prompt):
        logs = await s.browser.logs()
        # jQuery probes for inline handlers, which the page's policy refuses.
        harmless = re.compile("inline event handler|Failed to load resource")
        found = [m.text for m in logs.console if m.level == "error" and not harmless.search(m.text)]
        found += [r.url for r in logs.requests if r.status >= 400 and "favicon" not in r.url]
        if not prompt or (await s.grade()).reward > 0.01:
            found.append(f"the prompt is {prompt!r}, or doing nothing scores")
        return found

    played = await each(daemon, faults, [(task, 0) for task in (await daemon.manifest()).tasks])
    assert {episode: found for episode, found in played.items() if found} == {}


@pytest.mark.full
@pytest.mark.timeout(900)
async def test_the_references_solve_their_pages(daemon):
    solvable = [name for name, task in (await daemon.manifest()).tasks.items() if task.solvable]
    played = await each(daemon, solve, [(task, seed) for task in solvable for seed in range(3)])
    assert len(solvable) >= 15
    assert [episode for episode, reward in played.items() if reward != 1] == []
