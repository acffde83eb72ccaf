"""`capd export`."""

import argparse

from capd.cli import replay_options
from capd.core.wording import counted


def add_arguments(parser: argparse.ArgumentParser) -> None:
    replay_options.add_arguments(parser)
    parser.add_argument(
        "out",
        metavar="OUT",
        help="a new FILE.jsonl for chats, or a new folder for a robot's dataset",
    )
    parser.add_argument(
        "--format", choices=["chat", "lerobot"], help="default: chat for an OUT that ends in .jsonl"
    )
    parser.add_argument("--metadata", action="store_true", help="add each chat's task and reward")


def main(args: argparse.Namespace) -> int:
    from capd.cli.eval_loop import status_of

    if args.format == "chat" or (not args.format and args.out.lower().endswith(".jsonl")):
        return _export_chats(args)

    async def export() -> int:
        async with replay_options.opened(args) as (replayer, episodes):
            from capd.evals.robot import export_lerobot

            with replay_options.progress(len(episodes)) as advance:
                written = await export_lerobot(
                    replayer, episodes, args.out, cameras=args.camera, on_episode=advance
                )
        idle = f" The robot did not move in {len(episodes) - written} more."
        print(
            f"Wrote {counted(written, 'episode')} to {args.out}.{idle * (written < len(episodes))}"
        )
        return 0

    return status_of(export())


def _export_chats(args: argparse.Namespace) -> int:
    from capd.rollouts import export_chat

    run, episodes = replay_options.chosen(args)
    written = export_chat(run, args.out, episodes, metadata=args.metadata)
    silent = f" The model said nothing in {len(episodes) - written} more."
    chats = counted(written, "conversation")
    print(f"Wrote {chats} to {args.out}.{silent * (written < len(episodes))}")
    return 0
