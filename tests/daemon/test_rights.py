import asyncio

import pytest

import capd
from tests.support import eventually


@pytest.fixture
async def agents_daemon(daemon, s):
    async with capd.connect(daemon.url, token=s.agent_token) as connection:
        yield connection


async def test_a_wrong_token_is_refused(daemon, monkeypatch):
    with pytest.raises(capd.Unauthenticated, match="does not know this token"):
        await capd.connect(daemon.url, token="guess")
    monkeypatch.delenv("CAPD_TOKEN", raising=False)
    with pytest.raises(capd.Unauthenticated, match="CAPD_TOKEN"):
        await capd.connect(daemon.url)


async def test_an_agent_uses_what_its_task_grants_and_no_more(daemon, s, agents_daemon):
    early = await agents_daemon.attach(s.id)
    await s.start("count_lines", {"n": 4321})
    agent = await agents_daemon.attach(s.id)
    assert (await agent.shell.run("wc -l < notes.txt")).stdout == "4321\n"
    async with daemon.session() as other:
        for forbidden in (
            lambda: agent.grade("3"),
            lambda: agent.start("count_lines"),
            agent.solve,
            agent.clean_room,
            lambda: anext(agent.trace()),
            lambda: agent["spare"].run("true"),
            lambda: early["spare"].run("true"),
            agents_daemon.session,
            agents_daemon.sessions,
            lambda: agents_daemon.hide("/usr"),
            lambda: agents_daemon.attach(other.id),
        ):
            with pytest.raises(capd.PermissionDenied):
                await forbidden()
    await agent.close()
    assert (await s.info()).state == "started"


async def test_an_agent_is_told_neither_arguments_nor_seed(daemon):
    async with daemon.session(seed=987654) as s:
        await s.start("count_lines", {"n": 4321})
        async with capd.connect(daemon.url, token=s.agent_token) as connection:
            agent, manifest = await connection.attach(), await connection.manifest()
            info = await agent.info()
    assert info.prompt == "How many lines has notes.txt?"
    assert (info.args, agent.seed, s.as_agent().seed) == (None, None, None)
    assert (manifest.tasks, manifest.taskset, list(manifest.capabilities)) == ({}, [], ["shell"])


async def test_the_reference_has_only_the_agents_rights(s):
    await s.start("patient", {"on_solve": "s.clean_room()"})
    with pytest.raises(capd.TaskError, match="needs the controller's token"):
        await s.solve()


async def test_grading_ends_the_agents_calls_processes_and_rights(s):
    await s.start("patient", {"on_grade": "exit_code(s, ['pgrep', '-f', 'sleep 70'])"})
    await s.shell.run("sleep 800 & until pgrep -x sleep; do :; done")
    agent = s.as_agent()
    await agent.shell.run("setsid nohup sleep 701 >/dev/null 2>&1 &")
    running = asyncio.create_task(agent.shell.run("touch begun; sleep 702"))
    await eventually(lambda: s.files.exists("begun"))
    assert (await s.grade()).reward == 1  # pgrep found nothing
    with pytest.raises(capd.PermissionDenied, match="Grading"):
        await running
    with pytest.raises(capd.PermissionDenied, match="Grading"):
        await agent.files.write("late", "")
    assert (await s.shell.run(["pgrep", "-f", "sleep 800"])).exit_code == 0


async def test_a_task_can_keep_the_agents_background_processes(s):
    await s.start("keeps_processes", {"on_grade": "exit_code(s, ['pgrep', '-f', 'sleep 703'])"})
    async with capd.harnesses.attach(s.as_agent(), "shell:shell") as kit:
        await kit.call("bash", {"command": "sleep 703 & until pgrep -x sleep; do :; done"})
    assert (await s.grade()).reward == 0  # pgrep found it


async def test_an_agent_cannot_lie_in_wait_for_setup(s):
    await s.as_agent().shell.run("sleep 704 &")
    await s.start(
        "keeps_processes",
        {"on_setup": "exit_code(s, ['pgrep', '-f', 'sleep 704'])", "on_grade": "self.kept"},
    )
    assert (await s.grade()).reward == 1


async def test_steps_are_counted_by_the_daemon_and_a_tool_call_is_one(s):
    await s.start("count_lines", max_steps=2)
    agent = s.as_agent()
    async with capd.harnesses.attach(agent, "shell") as kit:
        await agent.shell.run("true")
        assert (await kit.call("bash", {"command": "echo hi"})).text.strip() == "hi"
        assert (await s.info()).limit_reached is None
        with pytest.raises(capd.OutOfSteps, match="all 2"):
            await kit.call("bash", {"command": "touch third"})
    assert not await s.files.exists("third")
    info = await s.info()
    assert (info.steps, info.limit_reached) == (2, "max_steps")


async def test_the_daemon_stops_an_agent_whose_time_is_up(s):
    await s.start("count_lines", timeout=1)
    with pytest.raises(capd.OutOfTime, match="all 1 s"):
        await s.as_agent().shell.run("sleep 705")
    assert (await s.info()).limit_reached == "timeout"
    assert (await s.grade("3")).reward == 1.0
    assert (await s.shell.run(["pgrep", "sleep"])).stdout == ""


async def test_an_upload_that_is_refused_midway_says_why(s):
    await s.start("count_lines", max_steps=1)
    agent = s.as_agent()
    await agent.shell.run("true")
    for _ in range(20):
        with pytest.raises(capd.OutOfSteps):
            await agent.files.write("large", bytes(32 << 20))
