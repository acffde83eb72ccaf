"""An episode as a film, with its cameras side by side."""

import contextlib
import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from capd.capabilities.robot.spaces import FRAME_PREFIX
from capd.core import errors
from capd.evals.results import Episode
from capd.evals.robot import mp4
from capd.evals.robot.replay import Replay, Replayer

_MOST_FPS = 30
_FPS_WITHOUT_A_CLOCK = 10
_LAST_FRAME_SECONDS = 0.5  # long enough to see how it ended


def video_path(folder: Path, episode: Episode) -> Path:
    return folder / "videos" / f"{episode.id}.mp4"


async def render_video(
    replayer: Replayer, episode: Episode, *, cameras: Iterable[str] | None = None
) -> Path:
    """Writes videos/ID.mp4 in the run's folder, at the robot's own speed."""
    errors.require_extra("recording", "A video", "av")
    path = video_path(replayer.run.folder, episode)
    draft = path.with_name(f".{path.name}.tmp")
    async with replayer.open(episode) as replay:
        if not (chosen := replay.cameras(cameras)):
            raise errors.Unsupported(
                f"The robot {replay.spec.name} has no camera. Give it one in the environment, "
                'with cameras=[...] or render_mode="rgb_array": a replay can use a new one.'
            )
        try:
            await _film(replay, chosen, draft)
            return draft.replace(path)
        except errors.Error:
            raise
        except OSError as error:
            raise errors.FileError(f"{path} cannot be written: {error.strerror}.") from None
        finally:
            with contextlib.suppress(OSError):
                draft.unlink()


async def _film(replay: Replay, cameras: list[str], path: Path) -> None:
    rate = replay.spec.control_hz or _FPS_WITHOUT_A_CLOCK
    every = math.ceil(rate / _MOST_FPS)
    parts = [FRAME_PREFIX + camera for camera in cameras]
    with contextlib.closing(mp4.Mp4(path, rate / every, _MOST_FPS)) as film:
        async for moment in replay.moments(cameras=cameras, every=every):
            if parts[0] in moment.observation:
                frame = _side_by_side([moment.observation[part] for part in parts])
                await mp4.unhurried(film.add, frame)
        for _ in range(int(_LAST_FRAME_SECONDS * rate / every)):
            await mp4.unhurried(film.add, frame)


def _side_by_side(frames: list[NDArray[Any]]) -> NDArray[Any]:
    height, width = max(len(frame) for frame in frames), sum(frame.shape[1] for frame in frames)
    sheet = np.zeros((height + height % 2, width + width % 2, 3), np.uint8)
    left = 0
    for frame in frames:
        sheet[: len(frame), left : left + frame.shape[1]] = frame
        left += frame.shape[1]
    return sheet
