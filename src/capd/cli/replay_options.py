"""What `capd replay` and `capd export` share: which episodes of which run, and on what."""

import argparse
import contextlib
import sys
from collections.abc import AsyncIterator, Callable, Iterator
from typing import TYPE_CHECKING

from capd.cli import flags
from capd.core import errors

if TYPE_CHECKING:
    from capd.evals.results import Episode, Run
    from capd.evals.robot.replay import Replayer


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("run", metavar="RUN", help="a run folder")
    add(
        "--episode",
        action="append",
        metavar="ID",
        help="only this episode; may be repeated (default: every graded one)",
    )
    add("--min-reward", type=float, metavar="R", help="only episodes that scored R or more")
    add("--max-reward", type=float, metavar="R", help="only episodes that scored R or less")
    add("--robot", metavar="NAME", help="the robot to film, if the environment has several")
    add(
        "--camera",
        action="append",
        metavar="NAME",
        help="film only this camera; may be repeated (default: every one)",
    )
    add("--target", help="an environment file, image:NAME or a URL (default: the run's own file)")
    flags.add_credentials(parser)
    flags.add(parser, "--move-arm", help="allow this to move a physical arm, or any live robot")


def chosen(args: argparse.Namespace) -> tuple["Run", list["Episode"]]:
    from capd.evals.folder import load
    from capd.evals.replaying.replayer import choose

    run = load(args.run)
    episodes = choose(run, args.episode)
    if args.min_reward is not None:
        episodes = [e for e in episodes if e.reward is not None and e.reward >= args.min_reward]
    if args.max_reward is not None:
        episodes = [e for e in episodes if e.reward is not None and e.reward <= args.max_reward]
    if not episodes:
        raise errors.InvalidArgument(f"{args.run} has no graded episode that fits.")
    return run, episodes


def require_robot(run: "Run", wanted: str | None) -> None:
    from capd.evals.folder import read_plan

    try:
        from capd.evals.robot.replay import only_robot
    except ModuleNotFoundError:
        raise errors.missing_extra("recording", "A robot's replay") from None
    only_robot(read_plan(run.folder).environment.capabilities, wanted)


@contextlib.asynccontextmanager
async def opened(args: argparse.Namespace) -> AsyncIterator[tuple["Replayer", list["Episode"]]]:
    run, episodes = chosen(args)
    require_robot(run, args.robot)
    from capd.evals.robot import replaying

    async with replaying(
        run, args.target, robot=args.robot, move_arm=args.move_arm, token=flags.token(args)
    ) as replayer:
        if not (episodes := replayer.with_the_robot(episodes)):
            raise errors.InvalidArgument("None of these episodes used the robot.")
        yield replayer, episodes


@contextlib.contextmanager
def progress(total: int) -> Iterator[Callable[[object], None]]:
    from rich.console import Console
    from rich.progress import Progress

    with Progress(
        console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()
    ) as display:
        bar = display.add_task("Replaying", total=total)
        yield lambda done: display.advance(bar)
