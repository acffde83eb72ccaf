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
from capd.evals.robot.replay import Replayer

_MOST_FPS = 30
_FPS_WITHOUT_A_CLOCK = 10
_LAST_FRAME_SECONDS = 0.5  # long enough to see how it ended


def video_path(folder: Path, episode: Episode) -> Path:
    return folder / "videos" / f"{episode.id}.mp4"


def filmed_cameras(replayer: Replayer, cameras: Iterable[str] | None) -> list[str]:
    mp4.require("av", needed_for="A video")
    if not (chosen := replayer.cameras(cameras)):
        raise errors.InvalidArgument(
            f"The robot {replayer.spec.name} has no camera to film with. Give it one with "
            "cameras=[...] in the environment: a replay can use cameras that the run did not."
        )
    return chosen


async def render_video(
    replayer: Replayer, episode: Episode, *, cameras: Iterable[str] | None = None
) -> Path:
    """Writes videos/ID.mp4 in the run's folder, at the robot's own speed."""
    chosen = filmed_cameras(replayer, cameras)
    rate = replayer.spec.control_hz or _FPS_WITHOUT_A_CLOCK
    every = math.ceil(rate / _MOST_FPS)
    path = video_path(replayer.run.folder, episode)
    draft = path.with_name(f".{path.name}.tmp")
    moments = replayer.moments(episode, cameras=chosen, every=every)
    try:
        with contextlib.closing(mp4.Mp4(draft, rate / every, _MOST_FPS)) as film:
            async with contextlib.aclosing(moments):
                async for moment in moments:
                    if FRAME_PREFIX + chosen[0] in moment.observation:
                        frame = _side_by_side(
                            [moment.observation[FRAME_PREFIX + c] for c in chosen]
                        )
                        await mp4.unhurried(film.add, frame)
            for _ in range(int(_LAST_FRAME_SECONDS * rate / every)):
                await mp4.unhurried(film.add, frame)
        return draft.replace(path)
    except errors.Error:
        raise
    except OSError as error:
        raise errors.FileError(f"{path} cannot be written: {error.strerror}.") from None
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def _side_by_side(frames: list[NDArray[Any]]) -> NDArray[Any]:
    height, width = max(len(frame) for frame in frames), sum(frame.shape[1] for frame in frames)
    sheet = np.zeros((height + height % 2, width + width % 2, 3), np.uint8)
    left = 0
    for frame in frames:
        sheet[: len(frame), left : left + frame.shape[1]] = frame
        left += frame.shape[1]
    return sheet
