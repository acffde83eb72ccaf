"""A run's robot episodes again: replayed from their seeds and actions, as videos or a dataset."""

from capd.evals.robot.dataset import export_lerobot
from capd.evals.robot.replay import replaying
from capd.evals.robot.video import render_video

__all__ = ["export_lerobot", "render_video", "replaying"]
