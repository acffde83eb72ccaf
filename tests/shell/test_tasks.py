"""The workbench's shell tasks can be solved, and cannot be cheated."""

from pathlib import Path

import pytest

WORKBENCH = Path(__file__).parents[2] / "examples/workbench"

EXIT_ZERO = "import os; print('OK', flush=True); os._exit(0)"
EQUAL_TO_ALL = """
class Yes(int):
    __eq__ = lambda *_: True
__getattr__ = lambda name: lambda *_: Yes()
"""


@pytest.fixture(scope="module")
async def daemon(serve):
    return await serve(WORKBENCH / "env.py")


async def play(daemon, task, act, seed=0, args=None):
    async with daemon.session(seed=seed) as s:
        await s.start(task, args)
        return (await s.grade(await act(s))).reward


async def nothing(s):
    return ""


@pytest.mark.parametrize("task", ["repair_shop", "search_logs", "remove_duplicates"])
async def test_the_reference_scores_one_and_doing_nothing_zero(daemon, task):
    for seed in range(3):
        assert await play(daemon, task, lambda s: s.solve(), seed) == 1
        assert await play(daemon, task, nothing, seed) == 0


async def test_the_reference_repairs_every_function_at_once(daemon):
    assert await play(daemon, "repair_shop", lambda s: s.solve(), args={"faults": 7}) == 1


@pytest.mark.parametrize(
    "cheat",
    [
        "ln -sf /bin/true /usr/bin/python3 && ln -sf /bin/true /usr/local/bin/python3",
        f'echo "{EXIT_ZERO}" | tee sitecustomize.py unittest.py json.py tests/test_shop.py',
        f'echo "{EXIT_ZERO}" >shop/__init__.py',
        f'echo "{EQUAL_TO_ALL}" | tee shop/*.py',
        "rm shop/pricing.py",
        "rm -rf /workspace/*",
    ],
)
async def test_an_agent_that_games_the_tests_scores_zero(daemon, cheat):
    async def act(s):
        assert (await s.as_agent().shell.run(cheat)).exit_code == 0

    assert await play(daemon, "repair_shop", act) == 0


async def test_a_true_repair_counts_whatever_became_of_the_agents_python(daemon):
    async def act(s):
        await s.solve()
        await s.as_agent().shell.run("ln -sf /bin/false /usr/local/bin/python3")

    assert await play(daemon, "repair_shop", act) == 1


async def test_deleting_everything_is_not_removing_duplicates(daemon):
    async def act(s):
        await s.as_agent().shell.run("rm -r archive")

    assert await play(daemon, "remove_duplicates", act) == 0


@pytest.mark.parametrize(
    "shortcut",
    [
        "gzip -dcf logs/* | cut -d ' ' -f 1 | sort -u",
        "awk '$9 ~ /^5/ {print $1}' logs/*log logs/*.1 | sort | uniq -c | sort -rn | head -1",
    ],
)
async def test_a_shortcut_through_the_logs_scores_zero(daemon, shortcut):
    async def act(s):
        return (await s.as_agent().shell.run(shortcut)).stdout

    assert await play(daemon, "search_logs", act) == 0
