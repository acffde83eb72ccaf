"""`capd check`."""

import argparse
import json
import sys
import textwrap
from collections import defaultdict
from typing import TYPE_CHECKING

from capd.cli import flags
from capd.cli.printing import printable, reserve_stdout, show
from capd.core.wording import counted

if TYPE_CHECKING:
    from capd.evals.checking import Finding, Report

_WIDTH = 100
_NAMED = 4
_TITLES = {
    "reference": "the reference does not score full marks",
    "null": "doing nothing scores",
    "random": "acting at random scores",
    "seed": "the same seed gives another scene",
    "grader": "the grader gives two answers for one state",
    "answer": "the expected answer can be read",
    "leak": "set-up leaks between sessions",
    "error": "the task's code fails",
}
_CHECKS = {"all": "everything", "random": "random play", "null": "doing nothing"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add(parser, "target", "--tasks")
    flags.add(parser, "--seeds", default="0:3")
    flags.add(parser, "--full-marks")
    parser.add_argument(
        "--floor",
        type=float,
        default=0,
        metavar="R",
        help="the most that doing nothing may score (default: 0)",
    )
    flags.add(parser, "--daemons", help="daemons to share the tasks (default: one for every 8)")
    flags.add_credentials(parser)
    flags.add(parser, "--move-arm", "--unisolated", "--json")


def main(args: argparse.Namespace) -> int:
    from capd.cli.eval_loop import status_of
    from capd.evals.checking import check

    stdout = reserve_stdout() if args.json else sys.stdout

    def tell(task: str, findings: list["Finding"]) -> None:
        verdict = ", ".join(finding.kind for finding in findings) or "no fault found"
        print(f"{printable(task)}: {verdict}", file=sys.stderr)

    async def work() -> int:
        report = await check(
            args.target,
            tasks=args.tasks,
            seeds=flags.seeds(args),
            full_marks=args.full_marks,
            floor=args.floor,
            daemons=args.daemons,
            move_arm=args.move_arm,
            token=flags.token(args),
            unisolated=args.unisolated,
            on_task=tell,
        )
        show(json.dumps(report._report()) if args.json else _text(report), stdout)
        return int(not report.passed)

    return status_of(work())


def _text(report: "Report") -> str:
    def wrapped(text: str, indent: str = "  ") -> str:
        return textwrap.fill(
            printable(text),
            _WIDTH,
            initial_indent="  ",
            subsequent_indent=indent,
            break_long_words=False,
            break_on_hyphens=False,
        )

    blocks = []
    for one in report.findings:
        args = f" {json.dumps(one.args):.120}" if one.args else ""
        title = printable(f"{one.task}{args}, seed {one.seed}: {_TITLES[one.kind]}")
        blocks.append("\n".join([title, wrapped(one.evidence), wrapped(f"Remedy: {one.remedy}")]))
    skipped = defaultdict(list)
    for skip in report.skipped:
        skipped[_CHECKS.get(skip.kind, f"the {skip.kind}"), skip.reason].append(skip.task)
    lines = ["Not checked, or only in part:"]
    for (what, reason), tasks in skipped.items():
        more = f" and {len(tasks) - _NAMED} more" * (len(tasks) > _NAMED)
        lines.append(wrapped(f"{what} in {', '.join(tasks[:_NAMED])}{more}: {reason}", "    "))
    blocks += ["\n".join(lines)] if skipped else []
    faults = counted(len(report.findings), "fault") if report.findings else "No fault"
    effort = f"{counted(len(report.tasks), 'task')} of {printable(report.environment)}"
    blocks.append(f"{faults} found in {effort}, in {counted(report.sessions, 'session')}.")
    return "\n" + "\n\n".join(blocks)
