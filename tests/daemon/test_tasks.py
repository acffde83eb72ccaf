import asyncio
import random

import pytest

import capd
from tests.support import eventually


async def test_the_manifest_describes_the_environment(daemon):
    manifest = await daemon.manifest()
    assert (manifest.name, manifest.isolation) == ("tests", "namespaces")
    assert [(c.name, c.kind) for c in manifest.capabilities.values()] == [
        ("shell", "shell"),
        ("spare", "shell"),
    ]
    task = manifest.tasks["count_lines"]
    assert task.description == "Count a file's lines."
    assert task.schema["properties"]["n"] == {"type": "integer", "default": 3}
    assert (task.capabilities, task.solvable) == (("shell",), True)
    assert [row.args["n"] for row in manifest.taskset] == [1, 5]
    assert manifest.limits == capd.Limits()


async def test_a_task_is_set_up_solved_and_graded(s):
    assert await s.start("count_lines", {"n": 5.0}) == "How many lines has notes.txt?"
    assert await s.solve() == "5\n"
    assert (await s.grade("4")).reward == 0.0
    assert (await s.grade("5")).reward == 1.0


async def test_a_prompt_may_be_messages(s):
    prompt = await s.start("count_lines", {"style": "messages"})
    assert prompt == [{"role": "user", "content": "How many lines has notes.txt?"}]


@pytest.mark.parametrize(
    ("task", "args", "error", "says"),
    [
        ("count_line", {}, capd.NotFound, "Did you mean 'count_lines'"),
        ("count_lines\udc80", {}, capd.NotFound, "Did you mean 'count_lines'"),
        ("count_lines", {"m": 1}, capd.InvalidArgument, "no argument 'm'. It takes: n, style"),
        ("count_lines", {"n": "5"}, capd.InvalidArgument, "Expected `int`, got `str` for `n`"),
        ("count_lines", {"n": 5.5}, capd.InvalidArgument, "got `float`"),
        ("count_lines", {"n": True}, capd.InvalidArgument, "got `bool`"),
        ("count_lines", {"n": float("nan")}, capd.InvalidArgument, "JSON"),
        ("count_lines", {"style": "odd"}, capd.InvalidArgument, "'odd' for `style`"),
        ("count_lines", [5], capd.InvalidArgument, "a dict of its arguments"),
    ],
)
async def test_a_wrong_start_is_named_and_leaves_the_session_usable(s, task, args, error, says):
    with pytest.raises(error, match=says):
        await s.start(task, args)
    await s.start("count_lines")
    assert (await s.grade("3")).reward == 1.0


async def test_calls_out_of_order_say_what_to_do(s):
    with pytest.raises(capd.WrongState, match="Call start first"):
        await s.grade("")
    await s.start("count_lines")
    with pytest.raises(capd.WrongState, match="plays one task"):
        await s.start("count_lines")
    await s.grade("")
    with pytest.raises(capd.WrongState, match="has been graded"):
        await s.solve()


@pytest.mark.parametrize("seed", [0, 7, 2**64 - 1])
async def test_what_setup_stored_reaches_the_grader_and_follows_the_seed(daemon, seed):
    async with daemon.session(seed=seed) as s:
        await s.start("scripted", {"on_setup": "self.rng.random()", "on_grade": "self.kept"})
        assert (await s.grade()).reward == random.Random(seed).random()


async def test_a_stored_terminal_keeps_working_but_never_lends_the_solver_its_rights(s):
    hooks = {
        "on_setup": "s.shell.terminal(env={'WORD': '0.25'})",
        "on_solve": "stdout(self.kept, 'echo $WORD')",
        "on_grade": "exit_code(type('S', (), {'shell': self.kept}), '[ $WORD = 0.25 ] && exit 7')",
    }
    await s.start("patient", hooks)
    with pytest.raises(capd.TaskError, match="no open terminal"):
        await s.solve()
    assert (await s.grade()).reward == 7


async def test_parts_are_weighted_and_the_grader_sees_the_conversation(s):
    parts = "[capd.Part('said', len(answer.messages), weight=3, reason=answer), capd.Part('b', 0)]"
    await s.start("scripted", {"on_grade": f"capd.Grade(parts={parts})"})
    grade = await s.grade(capd.Answer("hello", messages=[{"role": "user", "content": "hi"}]))
    assert grade.reward == 0.75
    assert grade.parts == (capd.Part("said", 1, weight=3, reason="hello"), capd.Part("b", 0))


@pytest.mark.parametrize(
    ("grader", "says"),
    [
        ("1 / 0", r"scripted.grade raised ZeroDivisionError.*env.py, line \d+"),
        ("float('nan')", "returned nan"),
        ("float('inf')", "returned inf"),
        ("None", "returned None"),
        ("'1.0'", "returned '1.0'"),
        ("capd.Grade(parts=[capd.Part('a', float('nan'))])", "score of 'a' must be a finite"),
        ("time.sleep(600)", "timed out after 3 s.*grade_timeout"),
        ("os._exit(3)", "exited with status 3"),
        ("exit(3)", "SystemExit"),
        ("grouped(asyncio.to_thread(divmod, 1, 0))", "ZeroDivisionError"),
        ("open('/no/such/answer-key')", "FileNotFoundError"),
        ("s.files.upload('/no/such/hidden-tests', 'tests')", "hidden-tests"),
    ],
)
async def test_a_faulty_grader_is_an_error_and_the_daemon_goes_on(daemon, s, grader, says):
    await s.start("scripted", {"on_grade": grader})
    with pytest.raises(capd.TaskError, match=says):
        await s.grade()
    async with daemon.session() as other:
        await other.start("count_lines")
        assert (await other.grade("3")).reward == 1.0


@pytest.mark.parametrize(
    ("task", "args", "says"),
    [
        ("scripted", {"on_setup": "{}['key']"}, "scripted.setup raised KeyError"),
        ("scripted", {"on_setup": "threading.Lock()"}, "stored self.kept"),
        ("scripted", {"on_setup": "s.files.read('absent')"}, "absent"),
        ("no_prompt", {}, "must return the prompt"),
    ],
)
async def test_a_faulty_setup_is_an_error_that_cannot_be_graded(s, task, args, says):
    with pytest.raises(capd.TaskError, match=says):
        await s.start(task, args)
    with pytest.raises(capd.WrongState, match="setup failed"):
        await s.grade()


@pytest.mark.parametrize("sabotage", ["true", "mkdir out", "mkfifo out", "ln -s out out"])
async def test_a_graded_file_that_is_not_there_scores_zero_with_the_reason(s, sabotage):
    await s.start("scripted", {"on_grade": "s.files.read('out')"})
    await s.as_agent().shell.run(sabotage)
    grade = await s.grade()
    assert grade.reward == 0.0
    assert "out" in grade.reason


async def test_a_missing_file_scores_zero_from_inside_task_groups(s):
    await s.start("patient", {"on_grade": "grouped(grouped(s.files.read('out')))"})
    assert (await s.grade()).reward == 0.0


async def test_a_grader_that_is_stopped_leaves_no_command_running(s):
    await s.start("scripted", {"on_grade": "s.shell.run('sleep 600')"})
    with pytest.raises(capd.TaskError, match="timed out"):
        await s.grade()
    assert (await s.shell.run(["pgrep", "sleep"])).stdout == ""


async def test_a_trace_that_ends_at_its_limit_says_so(serve):
    daemon = await serve(
        "import capd\nenv = capd.Environment('e', limits=capd.Limits(trace_bytes=1))"
    )
    async with daemon.session() as s:
        for _ in range(3):
            with pytest.raises(capd.WrongState):
                await s.grade()
        events = s.trace()
        assert (await anext(events)).method == "capd.v1.Session.Grade"
        with pytest.raises(capd.LimitExceeded, match="last 2 calls"):
            await anext(events)


async def test_a_blocking_grader_delays_nobody(daemon, s, tmp_path):
    release = tmp_path / "release"
    await s.start("patient", {"on_grade": f"block(s, {str(release)!r})"})
    grading = asyncio.create_task(s.grade())
    await eventually(lambda: s.files.exists("blocking"))
    async with capd.connect(daemon.url, token=daemon.token) as third, third.session() as other:
        await other.start("count_lines")
        assert (await other.shell.run("echo hi")).stdout == "hi\n"
        assert (await other.grade("3")).reward == 1.0
    assert not grading.done()
    release.touch()
    assert (await grading).reward == 1.0


async def test_the_trace_holds_every_call_in_order(s):
    await s.start("count_lines")
    agent = s.as_agent()
    for _ in range(3):  # enough to go to disk
        await agent.shell.run("head -c 200000 /dev/zero")
    with pytest.raises(capd.FileNotFound):
        await agent.files.read("absent")
    await s.grade("3")
    events = [event async for event in s.trace()]
    assert [(event.role, event.method.rpartition(".")[2]) for event in events][1:] == [
        ("controller", "Start"),
        *[("agent", "Run")] * 3,
        ("agent", "ReadFile"),
        ("controller", "Grade"),
    ]
    assert events[3].responses[0]["stdout"] == bytes(200000)
    assert events[5].error["kind"] == "FileNotFound"
    assert events[6].responses == [{"reward": 1.0}]
    assert s.agent_token not in repr(events)
