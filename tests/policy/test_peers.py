"""Against the real openpi client and the real LeRobot, each in an environment of its own."""

import asyncio
import json
import subprocess
import textwrap

import numpy as np
import pytest

import capd
from capd.evals.robot import export_lerobot, replaying
from tests.policy.peers import lerobot_python, openpi_python
from tests.policy.servers import policy_file, scripted, served
from tests.policy.world import evaluate, replayed
from tests.support import ROOT

pytestmark = [pytest.mark.full, pytest.mark.timeout(1200)]

TOUCH = ROOT / "examples" / "policy" / "env.py"

OPENPI_CLIENT = """
import json, sys
import numpy as np
from openpi_client.action_chunk_broker import ActionChunkBroker
from openpi_client.websocket_client_policy import WebsocketClientPolicy

client = WebsocketClientPolicy(sys.argv[1], api_key="open-sesame")
seen = {"state": np.arange(3, dtype="f4"), "images": {"top": np.full((480, 640, 3), 7, "u1")}}
reply = client.infer({**seen, "scale": np.float32(2)})
broker = ActionChunkBroker(client, action_horizon=2)
steps = [broker.infer({**seen, "scale": 1})["actions"].tolist() for _ in range(3)]
try:
    client.infer({})
except RuntimeError as error:
    found = [client.get_server_metadata(), reply["actions"].tolist(), steps, str(error)]
    print(json.dumps([*found, "infer_ms" in reply["server_timing"]]))
"""

OPENPI_RESIZE = """
import json, numpy as np
from openpi_client.image_tools import resize_with_pad
print(json.dumps(resize_with_pad(np.load("frame.npy"), 23, 21).tolist()))
"""

# Opens the dataset, takes a training step on it, and saves checkpoints with its statistics.
LEROBOT_TRAINING = """
import json, torch
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from lerobot.policies import make_pre_post_processors
from lerobot.policies.act.configuration_act import ACTConfig
from lerobot.policies.factory import make_policy

ahead = {"action": [step / 50 for step in range(10)]}
data = LeRobotDataset("local/touch", root="data", delta_timestamps=ahead, video_backend="pyav")
small = dict(dim_model=32, dim_feedforward=32, n_encoder_layers=1, n_vae_encoder_layers=1)
config = ACTConfig(
    chunk_size=10, n_action_steps=5, pretrained_backbone_weights=None, device="cpu", **small
)
policy = make_policy(config, ds_meta=data.meta)
before, after = make_pre_post_processors(config, dataset_stats=data.meta.stats)
policy(before(torch.utils.data.default_collate([data[0], data[len(data) - 1]])))[0].backward()
torch.optim.Adam(policy.parameters(), 1e-4).step()

item = data[data.meta.episodes[1]["dataset_from_index"]]
torch.set_grad_enabled(False)
import numpy as np
first = np.load("first.npz")
seen = {
    f"observation.images.{name}": torch.tensor(first[f"image.{name}"]).permute(2, 0, 1) / 255
    for name in ("front", "wrist")
}
error = (item["observation.images.front"] - seen["observation.images.front"]).abs().mean()
seen["observation.state"] = torch.tensor(first["joints"]).float()
chunk = after(policy.eval().predict_action_chunk(before(seen)))[0]
for folder in ("act", "ensembled"):
    for part in (policy, before, after):
        part.save_pretrained(folder)
    config.temporal_ensemble_coeff, config.n_action_steps = 0.01, 1
print(json.dumps({
    "episodes": data.num_episodes, "frames": len(data), "task": item["task"],
    "state": item["observation.state"].tolist(), "actions": item["action"].tolist(),
    "image_error": error.item(), "chunk": chunk.tolist(),
}))
"""


async def output_of(python, script, *arguments):
    command = [await asyncio.to_thread(python), "-c", textwrap.dedent(script), *arguments]
    result = await asyncio.to_thread(subprocess.run, command, stdout=subprocess.PIPE, check=True)
    return json.loads(result.stdout.splitlines()[-1])


async def test_openpis_client_talks_to_our_server_in_an_environment_without_capd(monkeypatch):
    monkeypatch.setenv("CAPD_POLICY_KEY", "open-sesame")
    source = policy_file("""
        import numpy as np

        class policy:
            metadata = {"name": "adder"}

            def infer(self, seen):
                row = seen["state"] * seen["scale"] + seen["images"]["top"].max()
                return {"actions": np.stack([row, -row])}
    """)
    async with served(source, "--python", await asyncio.to_thread(openpi_python)) as url:
        metadata, actions, steps, error, timed = await output_of(openpi_python, OPENPI_CLIENT, url)
    assert (metadata, actions, timed) == ({"name": "adder"}, [[7, 9, 11], [-7, -9, -11]], True)
    assert steps == [[7, 8, 9], [-7, -8, -9], [7, 8, 9]]
    assert "KeyError: 'state'" in error


async def test_a_padded_image_is_what_openpi_would_make_of_it(daemon):
    images = {"whole": "top", "padded": {"camera": "top", "size": [21, 23]}}
    async with scripted(lambda *_: [0, 0, 0]) as server:
        await evaluate(daemon, server.url, agent_args={"mapping": {"images": images}})
    np.save("frame.npy", server.seen[-1]["whole"])
    assert server.seen[-1]["padded"].tolist() == await output_of(openpi_python, OPENPI_RESIZE)


async def test_lerobot_trains_on_our_dataset_and_its_policy_drives_the_arm(monkeypatch):
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)  # torch is imported three times
    async with capd.launch(TOUCH) as daemon:
        demos = await capd.evals.run(daemon, "reference", seeds=[0, 1])
        async with replaying(demos, daemon) as replayer:
            await export_lerobot(replayer, demos.episodes, "data")
        shown = await replayed(demos, daemon, demos.episodes[1], every=100)
        np.savez("first.npz", **shown[0].observation)

        found = await output_of(lerobot_python, LEROBOT_TRAINING)
        assert (found["episodes"], found["task"]) == (2, "Touch the green ball.")
        assert found["frames"] == sum(episode.steps for episode in demos.episodes)
        assert np.allclose(found["state"], shown[0].observation["joints"])
        assert np.allclose(found["actions"], [moment.action for moment in shown[:10]])
        assert found["image_error"] < 0.02

        for checkpoint, same_for in ("act", 5), ("ensembled", 1):
            async with served(f"lerobot:{checkpoint}", "--python", lerobot_python()) as url:
                run = await evaluate(daemon, url, seeds=[0, 1, 2], max_steps=7)
            assert [episode.steps for episode in run.episodes] == [7] * 3, run.episodes[0].error
            driven = await replayed(run, daemon, run.episodes[1], cameras=[])
            actions = [moment.action for moment in driven[:-1]]
            assert np.allclose(actions[:same_for], found["chunk"][:same_for], atol=1e-4)
            assert not np.allclose(actions, found["chunk"][:7], atol=1e-4)
            assert np.abs(driven[-1].observation["joints"] - found["state"]).max() > 0.01
