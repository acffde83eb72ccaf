"""`capd ladder`."""

import argparse
import contextlib
import json
import shlex
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

from capd.cli import replay_options

if TYPE_CHECKING:
    from capd.evals.results import Episode, Run
    from capd.evals.tiers import Ladder


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "target",
        metavar="TARGET",
        help="an environment file, image:NAME, a daemon's URL or openenv:URL",
    )
    add("--agent", action="append", default=[], help="a model, as in eval; may be repeated")
    add("--agent-arg", action="append", default=[], metavar="K=V", help="for every --agent")
    add("--attempts", type=int, default=4, metavar="N", help="for each tier, task and seed (4)")
    add("--tasks", metavar="FILE", help='one {"task": ..., "args": {...}} a line')
    add("--seeds", default="0:1", metavar="A:B", help="from A up to, not including, B (0:1)")
    add("--full-marks", type=float, default=1, metavar="R", help="the reward that passes (1)")
    add("--parallel", type=int, default=4, metavar="N", help="episodes at once (4)")
    add("--out", metavar="DIR", help="the folder; the same one resumes (a new one in runs/)")
    add("--timeout", type=float, metavar="SECONDS", help="an agent's time (the task's own)")
    add("--max-steps", type=int, metavar="N", help="an agent's steps (the task's own)")
    add("--token-budget", type=int, metavar="N", help="stop after this many tokens of one model")
    add("--move-arm", action="store_true", help="let random play move a physical arm")
    add("--unisolated", action="store_true", help="run agents' commands with no sandbox")
    add("--json", action="store_true", help="print the report as JSON")


def main(args: argparse.Namespace) -> int:
    from capd.cli.eval import _agent_args, _reserve_stdout, _seeds
    from capd.cli.eval_display import printable, progress
    from capd.core import errors
    from capd.evals.tiers import ladder

    stdout = _reserve_stdout() if args.json else sys.stdout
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
                    seeds=_seeds(args.seeds),
                    attempts=args.attempts,
                    parallel=args.parallel,
                    out=args.out,
                    agent_args=_agent_args(args.agent_arg),
                    full_marks=args.full_marks,
                    timeout=args.timeout,
                    max_steps=args.max_steps,
                    token_budget=args.token_budget,
                    move_arm=args.move_arm,
                    unisolated=args.unisolated,
                    on_tier=begin,
                    on_episode=lambda episode: tiers[-1][1](episode),
                )
        except (errors.Unavailable, errors.LimitExceeded) as error:
            if not tiers:
                raise
            print(f"The ladder stopped: {printable(str(error))}", file=sys.stderr)
            return 1
        replay_options.show(json.dumps(result._report()) if args.json else _text(result), stdout)
        return int(not result.complete)

    status = replay_options.run(work())
    if status and tiers:
        folder = shlex.quote(str(tiers[0][0].folder.parent))
        print(f"To resume, run the same command with --out {folder}", file=sys.stderr)
    return status


def _text(result: "Ladder") -> str:
    from capd.cli.eval_display import _number, printable

    ks = sorted(
        {k for task in result.tasks.values() for t in task.tiers.values() for k in t.pass_at}
    )
    head = ["tier", "episodes", "errors", "mean", "95% interval", *(f"pass@{k}" for k in ks)]
    head += ["spread", "groups that vary"]
    tables = {
        name: [
            [
                printable(tier),
                str(one.score.episodes),
                str(one.score.errors),
                _number(one.score.mean),
                " to ".join(map(_number, one.score.interval)) if one.score.interval else "-",
                *(_number(one.pass_at.get(k)) for k in ks),
                _number(one.spread),
                f"{one.varied} of {one.groups}",
            ]
            for tier, one in standing.tiers.items()
        ]
        for name, standing in result.tasks.items()
    }
    every = [head, *(row for rows in tables.values() for row in rows)]
    widths = [max(map(len, column)) for column in zip(*every, strict=True)]
    lines = []
    for name, standing in result.tasks.items():
        lines += ["", printable(name)]
        for tier, *cells in (head, *tables[name]):
            padded = map(str.rjust, cells, widths[1:])
            lines.append("  ".join(["", tier.ljust(widths[0]), *padded]))
        lines += [f"  Skipped {tier}: {printable(why)}." for tier, why in standing.skipped.items()]
        lines.append(f"  {printable(standing.verdict)}")
    lines.append("")
    if level := [name for name, one in result.tasks.items() if one.separates is False]:
        lines.append(printable(f"Tiers do not separate: {', '.join(level)}"))
    if result.without_signal:
        lines.append(printable(f"No training signal: {', '.join(result.without_signal)}"))
    return "\n".join([*lines, f"A run folder for each tier: {result.folder}"])
