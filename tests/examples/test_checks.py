"""`capd check` passes on every example."""

import pytest

import capd
from tests.support import ROOT, run_cli

EXAMPLES = sorted(path.parent.name for path in ROOT.glob("examples/*/env.py"))
# All 130 pages share one setup and one grader. These have a reference, a canvas and animation.
PAGES = ["enter-text", "count-sides", "stock-market"]


async def test_the_starter_passes(tmp_path):
    assert run_cli("init", tmp_path / "mine").returncode == 0
    assert (await capd.evals.check(tmp_path / "mine" / "env.py", seeds=[0])).findings == []


@pytest.mark.full
@pytest.mark.timeout(1200)
@pytest.mark.parametrize("example", EXAMPLES)
async def test_an_example_passes(example):
    tasks = {"miniwob": PAGES, "train": ["code"]}.get(example)  # its rows differ only in a name
    report = await capd.evals.check(ROOT / "examples" / example / "env.py", tasks=tasks, seeds=[0])
    assert report.findings == []
    assert not [skip for skip in report.skipped if skip.kind == "all"]
