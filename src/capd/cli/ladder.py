"""`capd ladder`."""

import argparse
import contextlib
import itertools
import json
import shlex
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

from capd.cli import flags
from capd.cli.printing import columns, interval, number, printable, reserve_stdout, show
from capd.core import errors

if TYPE_CHECKING:
    from capd.evals.results import Episode, Run
    from capd.evals.tiers.standing import Ladder, Tier


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add(parser, "target")
    flags.add(parser, "--agent", action="append", default=[])
    flags.add(parser, "--agent-arg", "--tasks", "--seeds")
    flags.add(parser, "--group", default=4)
    flags.add(parser, "--full-marks", "--out", "--timeout", "--max-steps", "--token-budget")
    flags.add(parser, "--parallel")
    parser.epilog = (
        "null, random and reference always play, and each --agent adds a tier. "
        "On a physical arm, only random play waits for --move-arm."
    )
    flags.add_credentials(parser)
    flags.add(parser, "--move-arm", "--unisolated", "--json")


def main(args: argparse.Namespace) -> int:
    from capd.cli.eval_display import progress
    from capd.cli.eval_loop import status_of
    from capd.evals.tiers import ladder

    stdout = reserve_stdout() if args.json else sys.stdout
    display = contextlib.ExitStack()
    tiers: list[tuple[Run, Callable[[Episode], None]]] = []

    def begin(tier: str, run: "Run") -> None:
        display.close()
        tiers.append((run, display.enter_context(progress(run))))

    async def work() -> int:
        try:
            with display:
                result = await ladder(
                    args.target,
                    args.agent,
                    tasks=args.tasks,
                    seeds=flags.seeds(args),
                    group=args.group,
                    parallel=args.parallel,
                    out=args.out,
                    agent_args=flags.agent_args(args),
                    full_marks=args.full_marks,
                    timeout=args.timeout,
                    max_steps=args.max_steps,
                    token_budget=args.token_budget,
                    move_arm=args.move_arm,
                    token=flags.token(args),
                    unisolated=args.unisolated,
                    on_tier=begin,
                    on_episode=lambda episode: tiers[-1][1](episode),
                )
        except (errors.Unavailable, errors.LimitExceeded) as error:
            if not tiers:
                raise
            print(f"The ladder stopped: {printable(str(error))}", file=sys.stderr)
            return 1
        show(json.dumps(result._report()) if args.json else _text(result), stdout)
        return int(not result.complete)

    status = status_of(work())
    if status and tiers:
        folder = shlex.quote(str(tiers[0][0].folder.parent))
        print(f"To resume, run the same command with --out {folder}", file=sys.stderr)
    return status


def _text(result: "Ladder") -> str:
    ks = sorted(
        {k for task in result.tasks.values() for t in task.tiers.values() for k in t.pass_at}
    )
    head = ["tier", "episodes", "errors", "mean", "95% interval", *(f"pass@{k}" for k in ks)]
    head += ["spread", "groups that vary"]
    rows = [head]
    for standing in result.tasks.values():
        rows += [_cells(name, tier, ks) for name, tier in standing.tiers.items()]
    aligned = (f"  {line}" for line in columns(rows))  # all at once, so that the tables line up
    heading, lines = next(aligned), list[str]()
    for name, standing in result.tasks.items():
        lines += ["", printable(name), heading, *itertools.islice(aligned, len(standing.tiers))]
        lines += [f"  Skipped {tier}: {printable(why)}." for tier, why in standing.skipped.items()]
        lines.append(f"  {printable(standing.verdict)}")
    lines.append("")
    if level := [name for name, one in result.tasks.items() if one.separates is False]:
        lines.append(printable(f"Tiers do not separate: {', '.join(level)}"))
    if result.without_signal:
        lines.append(printable(f"No training signal: {', '.join(result.without_signal)}"))
    return "\n".join([*lines, f"A run folder for each tier: {result.folder}"])


def _cells(name: str, tier: "Tier", ks: list[int]) -> list[str]:
    return [
        printable(name),
        str(tier.score.episodes),
        str(tier.score.errors),
        number(tier.score.mean),
        interval(tier.score.interval),
        *(number(tier.pass_at.get(k)) for k in ks),
        number(tier.spread),
        f"{tier.varied} of {tier.groups}",
    ]
