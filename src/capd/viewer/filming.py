"""A robot episode's film, made on request by playing its actions again."""

import asyncio

from capd.core import errors
from capd.viewer import episodes
from capd.viewer.runs import ShownRun


class Studio:
    """Films one episode at a time. That runs the environment's file, so only a click asks."""

    def __init__(self) -> None:
        self._turn = asyncio.Lock()

    async def film(self, run: ShownRun, episode_id: str, robot: str | None) -> None:
        from capd.evals.robot import render_video, replaying  # they load NumPy

        episode = await asyncio.to_thread(run.episode, episode_id)
        if (run.folder / "videos").is_symlink():
            raise errors.InvalidArgument(f"{run.folder / 'videos'} is a link. Remove it.")
        async with self._turn:
            try:
                episodes.video_of(run, episode.id)
            except errors.NotFound:
                async with replaying(run.folder, robot=robot) as replayer:
                    await render_video(replayer, episode)
