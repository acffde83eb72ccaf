"""A LeRobot checkpoint as a policy. Only LeRobot's own environment can import this."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lerobot.configs.policies import PreTrainedConfig
from lerobot.configs.types import FeatureType
from lerobot.policies import get_policy_class, make_pre_post_processors
from lerobot.policies.utils import prepare_observation_for_inference

from capd.core import errors


def policy_class(checkpoint: str) -> type:
    """`checkpoint` is a folder, or a model's name on the Hugging Face Hub."""
    folder = Path(checkpoint).expanduser()
    if (folder / "pretrained_model").is_dir():  # as training leaves it
        folder /= "pretrained_model"
    if folder.is_dir():
        checkpoint = str(folder)
    elif checkpoint.count("/") != 1 or checkpoint[0] in "./~" or folder.parent.is_dir():
        raise errors.NotFound(f"There is no checkpoint folder {checkpoint}.")

    class Loaded:
        def __new__(cls, device: str | None = None) -> Any:
            model = _Model(checkpoint, device)
            try:
                return _Chunks(model, model.network.chunk_inference_spec().execution_steps)
            except (ValueError, NotImplementedError):
                return _Steps(model)

    return Loaded


class _Model:
    def __init__(self, checkpoint: str, device: str | None) -> None:
        config = PreTrainedConfig.from_pretrained(checkpoint)
        config.device = device or config.device
        self._config = config
        kind = get_policy_class(config.type)
        self.network = kind.from_pretrained(checkpoint, config=config).eval()
        self._before, self._after = make_pre_post_processors(
            config,
            checkpoint,
            preprocessor_overrides={"device_processor": {"device": config.device}},
        )
        # The checkpoint may rename a dataset's keys to the network's. A client sends the former.
        renames = [getattr(step, "rename_map", {}) for step in self._before.steps]
        outer = {new: old for rename in renames for old, new in rename.items()}
        self._inputs = {
            outer.get(key, key): feature
            for key, feature in config.input_features.items()
            if ".empty_camera" not in key
        }

    def mapping(self) -> dict[str, Any]:
        images, state = {}, {}
        for key, feature in self._inputs.items():
            if feature.type is FeatureType.VISUAL:
                _, height, width = feature.shape
                images[key] = {"size": [width, height]}
            else:
                state[key] = {"size": feature.shape[0]}
        action = {"size": self._config.action_feature.shape[0]}
        return {"images": images, "state": state, "action": action}

    def reset(self) -> None:
        for part in (self.network, self._before, self._after):
            part.reset()

    def predict(self, method: Any, observations: list[dict[str, Any]]) -> Any:
        device = torch.device(self._config.device)
        frames = [
            prepare_observation_for_inference({key: each[key] for key in self._inputs}, device)
            for each in observations
        ]
        batch = frames[0] | {key: torch.cat([each[key] for each in frames]) for key in self._inputs}
        batch["task"] = [each.get("prompt", "") for each in observations]
        with torch.inference_mode():
            output = method(self._before(batch))
            actions = self._after(output["action"] if isinstance(output, Mapping) else output)
        return actions.float().cpu().numpy()


class _Chunks:
    """A policy that needs only the present observation, such as ACT. Episodes can share it."""

    def __init__(self, model: _Model, replan: int) -> None:
        self._model = model
        self.mapping = model.mapping()
        self.replan = replan

    def infer_batch(self, observations: list[dict[str, Any]]) -> Any:
        self._model.reset()
        return self._model.predict(self._model.network.predict_action_chunk, observations)


class _Steps:
    """A policy that remembers, such as Diffusion Policy. It must see every step of its episode."""

    def __init__(self, model: _Model) -> None:
        self._model = model
        self.mapping = model.mapping()
        self.reset = model.reset

    def infer(self, observation: dict[str, Any]) -> Any:
        return np.atleast_2d(self._model.predict(self._model.network.select_action, [observation]))
