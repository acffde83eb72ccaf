"""`capd replay`."""

import argparse
import json
import sys
from typing import TYPE_CHECKING

from capd.cli import flags, replay_options
from capd.cli.printing import printable
from capd.core import errors
from capd.core.wording import counted

if TYPE_CHECKING:
    from capd.evals.results import Episode
    from capd.evals.robot.replay import Replayer


def add_arguments(parser: argparse.ArgumentParser) -> None:
    replay_options.add_arguments(parser)
    flags.add(parser, "--video", "--parallel", "--unisolated", "--json")


def main(args: argparse.Namespace) -> int:
    from capd.cli.eval_loop import status_of

    return status_of(_replay(args))


async def _replay(args: argparse.Namespace) -> int:
    from capd.evals.replaying import Replayed, replay

    run, episodes = replay_options.chosen(args)
    if (args.camera or args.robot) and not args.video:
        raise errors.InvalidArgument("--camera and --robot choose what --video films.")
    if args.video:
        replay_options.require_robot(run, args.robot)  # before the replay, which may be long
    with replay_options.progress(len(episodes)) as advance:

        def tell(result: Replayed) -> None:
            if result.status != "same":
                print(printable(str(result)), file=sys.stderr)
            advance(result)

        results = await replay(
            run,
            args.target,
            episodes=episodes,
            parallel=args.parallel,
            move_arm=args.move_arm,
            token=flags.token(args),
            unisolated=args.unisolated,
            on_episode=tell,
        )
    same = [result.episode for result in results if result.status == "same"]
    if args.json:
        report = {"format": 1, "folder": str(run.folder), "episodes": [vars(r) for r in results]}
        print(json.dumps(report), flush=True)
    else:
        print(f"{len(same)} of {len(results)} episodes replayed as they were recorded.", flush=True)
    status = int(len(same) < len(results))
    if args.video:
        async with replay_options.opened(args) as (replayer, with_robot):
            status |= await film_all(replayer, with_robot, args.camera)
    return status


async def film_all(
    replayer: "Replayer", episodes: list["Episode"], cameras: list[str] | None = None
) -> int:
    """Reports on stderr. Gives 1 if some episode did not replay as it was recorded."""
    from capd.evals.concurrency import each
    from capd.evals.robot.video import render_video

    failures = 0

    async def work(episode: "Episode") -> None:
        nonlocal failures
        try:
            await render_video(replayer, episode, cameras=cameras)
        except (errors.NotFound, errors.Unavailable, errors.Unsupported):
            raise  # as it would for every episode
        except errors.Error as error:
            failures += 1
            print(f"{episode.id}: {printable(str(error))}", file=sys.stderr)
        advance(episode)

    with replay_options.progress(len(episodes)) as advance:
        await each(episodes, work, replayer.parallel)
    filmed = f"{len(episodes) - failures} of {counted(len(episodes), 'episode')}"
    print(f"Filmed {filmed} into {replayer.run.folder / 'videos'}", file=sys.stderr)
    return int(failures > 0)
