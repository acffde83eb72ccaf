"""`capd eval`."""

import argparse
import json
import os
import re
import shlex
import sys
from typing import TYPE_CHECKING, TextIO

from capd.core import errors

if TYPE_CHECKING:
    from capd.evals.sitting import Sitting


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "target",
        nargs="+",
        metavar="TARGET",
        help="an environment file, image:NAME, openenv:URL, or daemons' URLs ($CAPD_TOKEN)",
    )
    add(
        "--agent",
        required=True,
        help="reference, null, random, anthropic:MODEL, openai:MODEL, gemini:MODEL, chat:MODEL, "
        "browser-use:MODEL, vla:URL, command:LINE or FILE.py:FUNCTION",
    )
    add(
        "--agent-arg",
        action="append",
        default=[],
        metavar="K=V",
        help="a keyword argument for the agent; may be repeated",
    )
    add("--tasks", metavar="FILE", help='one {"task": ..., "args": {...}} a line')
    add("--seeds", default="0:1", metavar="A:B", help="from A up to, not including, B (0:1)")
    add("--group", type=int, default=1, metavar="N", help="attempts at each task and seed (1)")
    add("--parallel", type=int, metavar="N", help="episodes at once (4 for each daemon)")
    add("--daemons", type=int, metavar="N", help="daemons to start (1; on Ray, one for each node)")
    add("--runtime", choices=("local", "ray"), default="local", help="where they run (local)")
    add(
        "--ray-address",
        metavar="HOST:PORT",
        help="the cluster's head, or auto ($RAY_ADDRESS; with neither, Ray is started here)",
    )
    add("--out", metavar="DIR", help="the run folder; the same one resumes (a new one in runs/)")
    add("--timeout", type=float, metavar="SECONDS", help="the agent's time (the task's own)")
    add("--max-steps", type=int, metavar="N", help="the agent's steps (the task's own)")
    add("--token-budget", type=int, metavar="N", help="stop the run after this many tokens")
    add("--unisolated", action="store_true", help="run agents' commands with no sandbox")
    add("--video", action="store_true", help="then film each robot episode, into videos/")
    add("--json", action="store_true", help="print the summary and the episodes as JSON")


def main(args: argparse.Namespace) -> int:
    from capd.cli.eval_display import printable, summary_text
    from capd.cli.eval_loop import run_until_signal

    stdout = _reserve_stdout() if args.json else sys.stdout
    command = _Command(args)
    with run_until_signal(command.play()) as ending:
        if command.sitting is None:
            print("Stopped before any episode was played.", file=sys.stderr)
            return ending.status
        run = command.sitting.writer.so_far()
        if args.json:
            episodes = [vars(episode) for episode in run.episodes]
            print(json.dumps({**run._report(), "episodes": episodes}), file=stdout, flush=True)
        else:
            text = summary_text(run).encode(stdout.encoding, "backslashreplace")
            print(text.decode(stdout.encoding), file=stdout, flush=True)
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
            seeds=_seeds(args.seeds),
            group=args.group,
            parallel=args.parallel,
            out=args.out,
            agent_args=_agent_args(args.agent_arg),
            timeout=args.timeout,
            max_steps=args.max_steps,
            token_budget=args.token_budget,
            token=None,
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


def _seeds(text: str) -> range:
    match = re.fullmatch(r"\s*([0-9]{1,20}):([0-9]{1,20})\s*", text)
    if not match or int(match[1]) >= int(match[2]):
        raise errors.InvalidArgument(
            f"--seeds takes A:B with 0 <= A < B, not {text!r}. "
            "0:10 is ten seeds, and 7:8 is seed 7 alone."
        )
    return range(int(match[1]), int(match[2]))


def _agent_args(pairs: list[str]) -> dict[str, str]:
    from capd.evals.agents import FlagText

    args: dict[str, str] = {}
    for pair in pairs:
        name, equals, value = pair.partition("=")
        name = name.strip().replace("-", "_")
        if not equals or not name.isidentifier():
            raise errors.InvalidArgument("--agent-arg takes NAME=VALUE, as in temperature=0.7.")
        if name in args:
            raise errors.InvalidArgument(f"--agent-arg {name} is given twice.")
        args[name] = FlagText(value)
    return args


def _reserve_stdout() -> TextIO:
    """From here on, what an agent or its children print goes to stderr, even at exit."""
    sys.stdout.flush()
    reserved = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    return reserved
