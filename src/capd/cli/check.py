"""`capd check`."""

import argparse
import json
import sys
import textwrap
from collections import defaultdict
from typing import TYPE_CHECKING

from capd.cli import replay_options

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
    add = parser.add_argument
    add("target", metavar="ENV.py", help="an environment file, image:NAME or a daemon's URL")
    add("--tasks", metavar="FILE", help='one {"task": ..., "args": {...}} a line')
    add("--seeds", default="0:3", metavar="A:B", help="from A up to, not including, B (0:3)")
    add("--full-marks", type=float, default=1, metavar="R", help="what the reference must get (1)")
    add("--floor", type=float, default=0, metavar="R", help="the most that idling may get (0)")
    add("--parallel", type=int, metavar="N", help="daemons at once (one for every 8 tasks)")
    add("--move-arm", action="store_true", help="also check tasks that move a physical arm")
    add("--unisolated", action="store_true", help="run the references' commands with no sandbox")
    add("--json", action="store_true", help="print the findings as JSON")


def main(args: argparse.Namespace) -> int:
    from capd.cli.eval import _reserve_stdout, _seeds
    from capd.cli.eval_display import printable
    from capd.evals.checking import check

    stdout = _reserve_stdout() if args.json else sys.stdout

    def tell(task: str, findings: list["Finding"]) -> None:
        verdict = ", ".join(finding.kind for finding in findings) or "no fault found"
        print(f"{printable(task)}: {verdict}", file=sys.stderr)

    async def work() -> int:
        report = await check(
            args.target,
            tasks=args.tasks,
            seeds=_seeds(args.seeds),
            full_marks=args.full_marks,
            floor=args.floor,
            parallel=args.parallel,
            move_arm=args.move_arm,
            unisolated=args.unisolated,
            on_task=tell,
        )
        replay_options.show(json.dumps(report._report()) if args.json else _text(report), stdout)
        return int(not report.passed)

    return replay_options.run(work())


def _text(report: "Report") -> str:
    from capd.cli.eval_display import _count, printable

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
    faults = _count(len(report.findings), "fault") if report.findings else "No fault"
    effort = f"{_count(len(report.tasks), 'task')} of {printable(report.environment)}"
    blocks.append(f"{faults} found in {effort}, in {_count(report.sessions, 'session')}.")
    return "\n" + "\n\n".join(blocks)
