"""`capd view`."""

import dataclasses
import json
import random
import sys
from pathlib import Path

import msgspec

import capd.evals
from benchmarks.products.capd.launching import ENVIRONMENTS
from capd.client.records import TaskRow
from capd.evals.folder import EPISODES, PLAN, read_plan

_TASKS, _GROUP = 20, 4


async def write_run(folder: Path, episodes: int) -> None:
    """One episode is played, and its line is copied with other ids, rewards and answers."""
    await capd.evals.run(ENVIRONMENTS / "shell.py", "null", out=folder)
    line = json.loads((folder / EPISODES).read_bytes().splitlines()[0])
    plan = dataclasses.replace(
        read_plan(folder),
        tasks=[TaskRow(f"task_{number}", {"size": number}) for number in range(_TASKS)],
        seeds=list(range(episodes // (_TASKS * _GROUP))),
        group=_GROUP,
    )
    (folder / PLAN).write_bytes(msgspec.json.encode(plan))
    rng = random.Random(0)
    with (folder / EPISODES).open("w") as file:
        for slot in plan.slots():
            scores = [float(rng.random() < 0.6) for _ in range(3)]
            parts = [{"name": f"part {n}", "score": s, "weight": 1.0} for n, s in enumerate(scores)]
            played = {"reward": sum(scores) / 3, "parts": parts, "answer": rng.randbytes(200).hex()}
            print(json.dumps(line | vars(slot) | played), file=file)


def command(folder: Path) -> list[str]:
    return [sys.executable, "-m", "capd", "view", str(folder)]
