"""The workbench's browser tasks."""

import re

import pytest

from tests.support import WORKBENCH, descendants, living

DESK = "http://localhost:7410"


@pytest.fixture(scope="module")
async def daemon(serve):
    return await serve(WORKBENCH)


@pytest.mark.parametrize("task", ["reassign_tickets", "close_duplicate"])
async def test_the_reference_scores_one_until_something_else_is_changed(daemon, task):
    async with daemon.session(seed=4) as s:
        await s.start(task)
        await s.solve()
        assert (await s.grade()).reward == 1
        await s.browser.goto(f"{DESK}/?status=waiting")
        path = re.search(r"/tickets/\d+", await s.browser.snapshot())[0]
        await s.browser.goto(DESK + path)
        await s.browser.evaluate("document.forms[0].status.value = 'open'")
        save = re.search(r'button "Save".*?\[ref=(\w+)\]', await s.browser.snapshot())[1]
        await s.browser.element(save).click()
        grade = await s.grade()
        assert grade.reward == 0
        assert path.rpartition("/")[2] in grade.reason


@pytest.mark.parametrize("task", ["reassign_tickets", "close_duplicate"])
async def test_doing_nothing_scores_zero(daemon, task):
    async with daemon.session() as s:
        await s.start(task)
        assert (await s.grade()).reward == 0


async def test_the_help_desk_runs_only_on_demand(daemon):
    def is_running():
        return any("server.py" in process.cmdline() for process in living(descendants(daemon.pid)))

    async with daemon.session() as s:
        await s.shell.run("true")
        assert not is_running()
        await s.app.ready()
        assert is_running()
