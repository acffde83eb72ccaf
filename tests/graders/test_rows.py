import json

import pytest

import capd

ENV = """
import capd
from capd.capabilities import Shell
from capd.graders import numeric

env = capd.Environment("rows", [Shell()])


@env.tool
def add(a: int, b: int) -> int:
    '''Adds.'''
    return a + b


@env.tool
def hint(task: capd.Task) -> str:
    '''Gives a hint.'''
    return task.metadata["hint"]


@env.reward(weight=3)
def accuracy(answer, task):
    return numeric(answer, task.metadata["answer"])


@env.reward(precondition=True)
def brief(args, messages):
    return len(messages[-1]["content"]) <= args.variables.get("most", 10)


@env.reward
async def saved(s):
    return bool(await s.files.read("seed"))


@env.task
class Seeded(capd.RowTask):
    async def setup(self, s):
        await s.files.write("seed", "x")
        return "Leave it."
"""
ROW = {
    "messages": [{"role": "user", "content": "What is $a + ${b}? $$x$ costs $5."}],
    "rewards": ["accuracy", "brief"],
    "variables": {"a": 5, "b": "7"},
    "metadata": {"answer": "12", "hint": "Add."},
}


def task_file(folder, *rows):
    (folder / "train.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return folder / "train.jsonl"


async def test_rows_are_played_and_graded_by_the_rewards_that_they_list(daemon, tmp_path, caplog):
    prompts = []

    async def agent(session, prompt):
        prompts.append(prompt)
        return (await session.tools.call("add", {"a": 5, "b": 7})).text

    rows = [
        {**ROW, "docker": "python:3.11-slim"},
        {**ROW, "metadata": {"answer": 13}, "tools": None},
        {**ROW, "variables": {"most": 1}},
        {"task": "seeded", "rewards": ["saved"]},
    ]
    run = await capd.evals.run(
        daemon, agent, tasks=task_file(tmp_path, *rows), parallel=1, out=tmp_path / "run"
    )
    assert [episode.reward for episode in run.episodes] == [1, 0.25, 0, 1]
    assert prompts[0] == [{"role": "user", "content": "What is 5 + 7? $$x$ costs $5."}]
    assert [part["name"] for part in run.episodes[0].parts] == ["accuracy", "brief"]
    assert "'docker'" in caplog.text


@pytest.mark.parametrize(
    ("tools", "offered"),
    [
        (None, {"add", "hint", "bash"}),
        (["hint"], {"hint"}),
        (["shell", "hint"], {"hint", "bash"}),
        ([], set()),
    ],
)
async def test_a_row_chooses_its_agents_tools(daemon, tools, offered):
    async with daemon.session() as s:
        await s.start("row", {**ROW, "tools": tools})
        agent = s.as_agent()
        async with capd.harnesses.attach(agent) as kit:
            assert {tool.name for tool in kit.tools} & {"add", "hint", "bash"} == offered
        assert (await agent.tools.call("add", {"a": 1, "b": 2})).is_error == ("add" not in offered)
        if "hint" in offered:
            assert (await agent.tools.call("hint")).text == "Add."


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"rewards": ["acuracy"]}, "Did you mean 'accuracy'"),
        ({"rewards": None}, "needs the argument 'rewards'"),
        ({"rewards": []}, "must list a reward"),
        ({"rewards": "accuracy"}, "rewards"),
        ({"rewards": ["brief", "brief"]}, "twice"),
        ({"tools": ["ad"]}, "Did you mean 'add'"),
        ({"messages": []}, "at least one message"),
        ({"messages": [{"role": "human", "content": "Hi"}]}, r"messages\[0\]"),
        ({"metadata": [1]}, "metadata"),
    ],
)
async def test_a_wrong_row_is_named_before_any_is_played(daemon, tmp_path, change, said):
    with pytest.raises(capd.Error, match=f"line 2: .*{said}"):
        await capd.evals.run(daemon, "null", tasks=task_file(tmp_path, ROW, {**ROW, **change}))
