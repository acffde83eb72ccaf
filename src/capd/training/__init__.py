"""GRPO with LoRA on an environment's tasks. Training needs the `train` extra."""

from capd.training.running import Result, train
from capd.training.settings import Settings

__all__ = ["Result", "Settings", "train"]
