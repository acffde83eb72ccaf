"""Replays, videos and datasets."""

import asyncio
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import av
import numpy as np
import pyarrow.parquet as pq
import pytest

import capd
from capd.evals.robot import export_lerobot, render_video, replaying
from tests.policy.world import ONE_ROBOT, move, replayed, told
from tests.support import ROOT, run_cli, write_env


def frames_of(path):
    with av.open(path) as file:
        return [frame.to_ndarray(format="rgb24") for frame in file.decode(video=0)]


async def test_a_replay_gives_every_step_as_it_was_applied(daemon):
    run = await capd.evals.run(daemon, "reference", tasks=[move(ends_at=9, warm_up=2)], seeds=[4])
    *steps, last = await replayed(run, daemon, run.episodes[0], "robot", every=3)
    assert [step.action.tolist() for step in steps] == told(run.episodes[0])[2:]
    assert steps[0].action[2] == 2  # clamped
    assert [step.observation["clock"][0] for step in (*steps, last)] == list(range(2, 10))
    assert [step.reward for step in steps] == [0] * 6 + [1]
    drawn = [at for at, step in enumerate((*steps, last)) if "image.top" in step.observation]
    assert (drawn, last.action) == ([0, 3, 6, 7], None)


async def test_calls_are_replayed_as_they_were_played_and_not_as_they_were_answered(daemon):
    run = await capd.evals.run(daemon, "reference")
    trace = run.folder / run.episodes[0].trace
    lines = trace.read_text().splitlines(keepends=True)
    one, other = (at for at, line in enumerate(lines) if re.search(r"Robot\.(Step|Play)", line))
    lines[one], lines[other] = lines[other], lines[one]
    trace.write_text("".join(lines))
    *steps, _ = await replayed(run, daemon, run.episodes[0], "robot")
    assert [step.action.tolist() for step in steps] == told(run.episodes[0])


async def test_a_replay_that_differs_is_refused_and_leaves_no_file(daemon, tmp_path):
    run = await capd.evals.run(daemon, "random", tasks=[move(unseeded=True)])
    async with replaying(run, daemon, robot="robot") as replayer:
        with pytest.raises(capd.WrongState, match="'clock' differs after step"):
            await render_video(replayer, run.episodes[0])
        with pytest.raises(capd.WrongState, match="not what was recorded"):
            await export_lerobot(replayer, run.episodes, "out/data")
    assert not [*(run.folder / "videos").iterdir(), *(tmp_path / "out").iterdir()]


async def test_a_live_robot_is_replayed_only_on_request_and_with_its_late_steps(daemon):
    async def dawdle(session, prompt):
        await session["live"].step([1, 1, 1])
        while (await session["live"].observe(cameras=[]))["clock"][0] < 4:
            await asyncio.sleep(0.05)
        await session["live"].play([[k, 0, 0] for k in range(9)])

    run = await capd.evals.run(daemon, dawdle, tasks=[move("move_live", ends_at=0)])
    with pytest.raises(capd.WrongState, match="--move-arm"):
        await replayed(run, daemon, run.episodes[0], "live")
    *steps, _ = await replayed(run, daemon, run.episodes[0], "live", move_arm=True, cameras=[])
    assert told(run.episodes[0])[:4] == [[1, 1, 1]] * 4
    assert [step.action.tolist() for step in steps] == told(run.episodes[0])


def test_the_commands_film_and_export_a_run(tmp_path):
    env = write_env(tmp_path, ONE_ROBOT)
    result = run_cli(
        "eval", env, "--agent", "reference", "--seeds", "0:2", "--out", "run", "--video"
    )
    assert (result.returncode, "Filmed 2 of 2 episodes" in result.stderr) == (0, True)
    frames = frames_of("run/videos/move-r0-s1-a0.mp4")
    assert [frame[24, 48, 2] for frame in frames[:7]] == pytest.approx(
        [0, 10, 20, 30, 40, 50, 50], abs=6
    )
    assert frames[0][8, 16].tolist() == pytest.approx([255, 0, 0], abs=6)

    assert run_cli("export", "run", "data", "--min-reward", 1).returncode == 0
    info = json.loads(Path("data/meta/info.json").read_text())
    assert (info["total_episodes"], info["total_frames"], info["fps"]) == (2, 10, 20)
    rows = pq.read_table("data/data/chunk-000/file-001.parquet").to_pydict()
    assert rows["action"][:2] == [[1, 2, 2], [0, 0, 1]]
    assert rows["observation.state"][1:] == rows["action"][:-1]  # a state precedes its action
    assert rows["index"] == [5, 6, 7, 8, 9]
    assert len(frames_of("data/videos/observation.images.top/chunk-000/file-001.mp4")) == 5

    assert "exists" in run_cli("export", "run", "data").stderr
    assert "no graded episode" in run_cli("replay", "run", "--max-reward", 0).stderr
    env.write_text(env.read_text().replace("self.joints = action", "self.joints = action + 1"))
    changed = run_cli("replay", "run")
    assert (changed.returncode, "'joints' differs after step 1" in changed.stderr) == (1, True)


@pytest.mark.full
def test_the_example_runs_from_demonstrations_to_videos():
    small = {"DEMOS": "6", "UPDATES": "600", "EPISODES": "1", "PYTHON": sys.executable}
    script = ROOT / "examples" / "policy" / "run.sh"
    subprocess.run([script, "out"], env=os.environ | small, check=True)
    assert capd.evals.load("out/demos").overall.mean == 1
    assert capd.evals.load("out/learned").complete
    (video,) = Path("out/learned/videos").iterdir()
    first, *_, last = frames_of(video)
    assert first.shape == (240, 640, 3)
    assert np.abs(first.astype(int) - last).mean() > 1
