"""What a policy is sent, and what is made of its answer."""

import json
import math
from pathlib import Path

import numpy as np
import pytest

import capd
from tests.policy.servers import scripted
from tests.policy.world import evaluate, plays, told

TOML = """
angles = "deg"
lengths = "mm"
prompt = "task"

[images]
"observation/image" = { camera = "top", size = [16, 16] }
upside_down = { camera = "top", flip = "both", layout = "chw", dtype = "float32", within = "more" }
"observation/wrist" = { blank = true, size = [8, 4] }

[state]
"observation/state" = ["gripper", "joints.turn", "joints[1:2]", "clock[0]"]

[action]
order = ["gripper", "turn", "slide"]

[gripper]
closed = 1
open = -1
"""


async def first_exchange(daemon, actions, mapping=None, metadata=None):
    async with scripted(lambda *_: actions, metadata) as server:
        run = await evaluate(daemon, server.url, agent_args={"mapping": mapping})
    return server.seen[0], told(run.episodes[0])[0]


async def test_without_a_mapping_the_policy_gets_the_robots_own_names_and_units(daemon):
    seen, action = await first_exchange(daemon, [1.0, 2.0, 0.5])
    assert seen.keys() == {"joints", "clock", "image.top", "prompt"}
    assert (seen["joints"].tolist(), seen["prompt"]) == ([math.pi / 2, 0.25, 0.5], "Move.")
    assert (seen["image.top"].shape, action) == ((32, 64, 3), [1, 2, 0.5])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
async def test_a_mapping_converts_both_ways(daemon, encoding):
    Path("map.toml").write_text(TOML, encoding, newline="\r\n")
    seen, action = await first_exchange(daemon, [[-0.5, 180, 30]], "map.toml")
    assert action == pytest.approx([math.pi, 0.03, 1.5])
    assert seen.keys() == {f"observation/{k}" for k in ("image", "wrist", "state")} | {
        "more",
        "task",
    }
    assert seen["observation/state"] == pytest.approx([0.5, 90, 250, 0])
    red = seen["observation/image"][:, 2, 0]
    assert (red > 127).tolist() == [False] * 4 + [True] * 4 + [False] * 8  # padded above and below
    flipped = seen["more"]["upside_down"]
    assert (flipped.shape, flipped.dtype, flipped[0, -1, -1]) == ((3, 32, 64), np.float32, 1)
    assert seen["observation/wrist"].shape == (4, 8, 3)


async def test_a_users_mapping_amends_the_servers(daemon):
    declared = {
        "images": {"observation.images.front": {"size": [8, 6]}},
        "state": {"s": {"size": 3}},
    }
    amended = json.dumps({"images": {"observation.images.front": "top"}, "angles": "deg"})
    seen, _ = await first_exchange(daemon, [[0, 0, 0]], amended, {"capd": {"mapping": declared}})
    assert seen["observation.images.front"].shape == (6, 8, 3)
    assert seen["s"][:2] == pytest.approx([90, 0.25])


@pytest.mark.parametrize(
    ("mapping", "policy_side", "robot_side"),
    [
        ({"images": {"observation/image": "wrist"}}, "'wrist'", "cameras are: top"),
        ({"state": {"state": ["elbow"]}}, "'elbow'", "joints (turn, slide, gripper)"),
        ({"state": {"state": ["joints[1:9]"]}}, "'joints[1:9]'", "joints (turn, slide, gripper)"),
        ({"state": {"state": {"size": 8}}}, "has 8 values", "3 (turn, slide, gripper)"),
        ({"action": {"size": 7}}, "has 7 values", "3 (turn, slide, gripper)"),
        ({"action": {"order": ["turn", "turn", "gripper"]}}, "turn, turn", "turn, slide, gripper"),
        ({"control_hz": 30}, "30 Hz", "20 Hz"),
        ({"gripper": {"closed": 0, "open": 1, "names": ["jaw"]}}, "jaw", "turn, slide, gripper"),
    ],
)
async def test_a_mismatch_names_both_sides_before_any_step(
    daemon, mapping, policy_side, robot_side
):
    async with scripted(lambda *_: [[0, 0, 0]]) as server:
        run = await evaluate(daemon, server.url, agent_args={"mapping": mapping})
    (episode,) = run.episodes
    assert policy_side in episode.error
    assert robot_side in episode.error
    assert not server.seen
    assert not plays(run, episode)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('angle = "deg"', "unknown field `angle`"),
        ('angles = "degrees"', "rad or deg, not 'degrees'"),
        ('[images]\nobservation.image = "top"', "needs quotes"),
        ('{"angles": "deg", "angles": "rad"}', "given twice"),
        ("gripper = {closed = 1, open = 1}", "two different"),
        ("angles: deg", "neither a JSON object nor TOML"),
        ("", "empty"),
    ],
)
async def test_a_wrong_mapping_is_a_wrong_call(daemon, text, cause):
    Path("map.toml").write_text(text)
    async with scripted(lambda *_: []) as server:
        with pytest.raises(capd.InvalidArgument, match=rf"map\.toml.*{cause}"):
            await evaluate(daemon, server.url, agent_args={"mapping": "map.toml"})
