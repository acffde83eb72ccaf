"""`capd eval`."""

import argparse
import json
import shlex
import sys
from typing import TYPE_CHECKING

from capd.cli import flags
from capd.cli.printing import printable, reserve_stdout, show
from capd.core import errors

if TYPE_CHECKING:
    from capd.evals.sitting import Sitting


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add(parser, "target", nargs="+")
    flags.add(parser, "--agent", required=True)
    flags.add(parser, "--agent-arg", "--tasks", "--seeds", "--group", "--out")
    flags.add(parser, "--timeout", "--max-steps", "--token-budget", "--video", "--parallel")
    flags.add(parser, "--daemons", help="daemons to start (default: 1; on Ray, one for each node)")
    parser.add_argument(
        "--runtime",
        choices=("local", "ray"),
        default="local",
        help="where those daemons run (default: %(default)s)",
    )
    parser.add_argument(
        "--ray-address",
        metavar="HOST:PORT",
        help="the cluster's head, or auto (default: $RAY_ADDRESS, or else Ray is started here)",
    )
    parser.epilog = "Several daemons' URLs share the episodes."
    flags.add_credentials(parser)
    flags.add(parser, "--unisolated", "--json")


def main(args: argparse.Namespace) -> int:
    from capd.cli.eval_display import summary_text
    from capd.cli.eval_loop import run_until_signal

    stdout = reserve_stdout() if args.json else sys.stdout
    command = _Command(args)
    with run_until_signal(command.play()) as ending:
        if command.sitting is None:
            print("Stopped before any episode was played.", file=sys.stderr)
            return ending.status
        run = command.sitting.writer.so_far()
        if args.json:
            episodes = [vars(episode) for episode in run.episodes]
            show(json.dumps({**run._report(), "episodes": episodes}), stdout)
        else:
            show(summary_text(run), stdout)
        if command.failure:
            print(f"The run stopped: {printable(str(command.failure))}", file=sys.stderr)
        if not run.complete:
            left = run.planned - len(run.episodes) + run.overall.errors
            print(
                f"{left} of {run.planned} episodes have no grade. To resume, run the same command "
                f"with --out {shlex.quote(str(run.folder))}",
                file=sys.stderr,
            )
        ending.status = ending.status or int(not run.complete)
        return ending.status


class _Command:
    def __init__(self, args: argparse.Namespace) -> None:
        self._args = args
        self.sitting: Sitting | None = None
        self.failure: errors.Error | None = None
        """What ended the run early. Unlike a wrong call, it leaves results to show."""

    async def play(self) -> None:
        from capd.cli.eval_display import progress
        from capd.evals.runner import prepare

        args = self._args
        async with prepare(
            args.target,
            args.agent,
            tasks=args.tasks,
            seeds=flags.seeds(args),
            group=args.group,
            parallel=args.parallel,
            out=args.out,
            agent_args=flags.agent_args(args),
            timeout=args.timeout,
            max_steps=args.max_steps,
            token_budget=args.token_budget,
            token=flags.token(args),
            unisolated=args.unisolated,
            daemons=args.daemons,
            runtime=args.runtime,
            ray_address=args.ray_address,
        ) as self.sitting:
            with progress(self.sitting.writer.so_far()) as on_episode:
                try:
                    await self.sitting.play(on_episode)
                except errors.Error as error:
                    self.failure = error
            if args.video and not self.failure:
                await _film(self.sitting, args.target[0] if args.runtime == "ray" else None)


async def _film(sitting: "Sitting", target: str | None) -> None:
    """On `target`, or else on the run's daemon. The scores stand, whatever comes of this."""
    from capd.cli.replay import film_all

    run = sitting.writer.so_far()
    try:
        from capd.evals.robot.replay import replaying
        from capd.evals.robot.video import video_path

        graded = [episode for episode in run.episodes if episode.status == "graded"]
        if unfilmed := [each for each in graded if not video_path(run.folder, each).exists()]:
            async with replaying(run, target or sitting.daemon) as replayer:
                await film_all(replayer, replayer.with_the_robot(unfilmed))
    except (errors.Error, ModuleNotFoundError) as error:
        cause = (
            error if isinstance(error, errors.Error) else errors.missing_extra("recording", "It")
        )
        again = f"capd replay {shlex.quote(str(run.folder))} --video"
        print(f"No video was made. {cause} To try again: {again}", file=sys.stderr)
