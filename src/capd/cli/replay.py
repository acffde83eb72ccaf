"""`capd replay`."""

import argparse
import asyncio
import sys
from typing import TYPE_CHECKING

from capd.cli import replay_options
from capd.core import errors

if TYPE_CHECKING:
    from capd.evals.results import Episode
    from capd.evals.robot import Replayer


def add_arguments(parser: argparse.ArgumentParser) -> None:
    replay_options.add_arguments(parser)
    parser.add_argument("--video", action="store_true", help="also write RUN/videos/ID.mp4")


def main(args: argparse.Namespace) -> int:
    async def replay() -> int:
        async with replay_options.opened(args) as (replayer, episodes):
            return await replay_all(replayer, episodes, args.video, args.camera)

    return replay_options.run(replay())


async def replay_all(
    replayer: "Replayer", episodes: list["Episode"], video: bool, cameras: list[str] | None
) -> int:
    """Reports on stderr. Gives 1 if some episode did not replay as it was recorded."""
    from capd.cli.eval_display import printable
    from capd.evals.robot.video import render_video

    waiting, failures = iter(episodes), 0

    async def work() -> None:
        nonlocal failures
        for episode in waiting:
            try:
                if video:
                    await render_video(replayer, episode, cameras=cameras)
                else:
                    async with replayer.open(episode) as replay:
                        async for _ in replay.moments(cameras=[]):
                            pass
            except (errors.NotFound, errors.Unavailable, errors.Unsupported):
                raise  # as it would for every episode
            except errors.Error as error:
                failures += 1
                print(f"{episode.id}: {printable(str(error))}", file=sys.stderr)
            advance(episode)

    with replay_options.progress(len(episodes)) as advance:
        workers = [asyncio.create_task(work()) for _ in range(replayer.parallel)]
        try:
            await asyncio.gather(*workers)
        finally:
            for worker in workers:
                worker.cancel()
            await asyncio.wait(workers)
    videos = f" Videos: {replayer.run.folder / 'videos'}" if video else ""
    matched = f"{len(episodes) - failures} of {len(episodes)}"
    print(f"{matched} episodes replayed as they were recorded.{videos}", file=sys.stderr)
    return int(failures > 0)
