"""`capd export`."""

import argparse

from capd.cli import replay_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    replay_options.add_arguments(parser)
    parser.add_argument("out", metavar="DIR", help="a new folder for the dataset")
    parser.add_argument("--format", choices=["lerobot"], default="lerobot", help="(%(default)s)")


def main(args: argparse.Namespace) -> int:
    async def export() -> int:
        async with replay_options.opened(args) as (replayer, episodes):
            from capd.evals.robot import export_lerobot

            with replay_options.progress(len(episodes)) as advance:
                written = await export_lerobot(
                    replayer, episodes, args.out, cameras=args.camera, on_episode=advance
                )
        idle = f" The robot did not move in {len(episodes) - written} more."
        print(f"Wrote {written} episodes to {args.out}.{idle * (written < len(episodes))}")
        return 0

    return replay_options.run(export())
