"""`capd train`."""

import argparse
import dataclasses
import json
import sys
from typing import Any

from capd.cli import flags
from capd.cli.printing import printable
from capd.core import errors


def add_arguments(parser: argparse.ArgumentParser) -> None:
    from capd.training.settings import Settings

    add = parser.add_argument
    flags.add(parser, "target")
    add("--model", required=True, help="a name on the Hugging Face Hub, or a folder")
    flags.add(parser, "--out", required=True, help="the run's folder; the same one resumes")
    flags.add(parser, "--tasks")
    add("--held-out", metavar="FILE", help="tasks to evaluate on (default: a fifth of --tasks)")
    add("--vllm", metavar="URL", help="sample from this server, with $VLLM_API_KEY")
    for option in dataclasses.fields(Settings):
        flag = f"--{option.name.replace('_', '-')}"
        kind, meaning = option.metadata["kind"], option.metadata["help"]
        if option.default is not None:
            meaning += " (default: %(default)s)"
        metavar = {int: "N", float: "X", str: "TEXT"}[kind]
        if flag in ("--timeout", "--max-steps"):
            flags.add(parser, flag)
        else:
            add(flag, type=kind, default=option.default, metavar=metavar, help=meaning)
    flags.add_credentials(parser)
    flags.add(parser, "--unisolated", "--json")


def main(args: argparse.Namespace) -> int:
    from capd.cli.eval_loop import run_until_signal
    from capd.training import Result, Settings, train

    settings = Settings(**{o.name: getattr(args, o.name) for o in dataclasses.fields(Settings)})
    began = False
    result: Result | None = None

    def on_event(event: str, figures: dict[str, Any]) -> None:
        nonlocal began
        began = True
        print(_line(event, figures, settings.steps), file=sys.stderr, flush=True)

    async def work() -> None:
        nonlocal result
        try:
            result = await train(
                args.target,
                args.model,
                args.out,
                settings,
                tasks=args.tasks,
                held_out=args.held_out,
                vllm=args.vllm,
                token=flags.token(args),
                unisolated=args.unisolated,
                on_event=on_event,
            )
        except errors.Error as error:
            if not began:
                raise
            print(f"The run stopped: {printable(str(error))}", file=sys.stderr)

    with run_until_signal(work()) as ending:
        if result is None:
            again = "To resume from the last checkpoint, run the same command."
            print(again if began else "Stopped before any episode was played.", file=sys.stderr)
            ending.status = ending.status or 1
            return ending.status
        before, after = vars(result.before.overall), vars(result.after.overall)
        if args.json:
            paths = {"folder": str(result.folder), "adapter": str(result.adapter)}
            print(json.dumps({**paths, "steps": result.steps, "before": before, "after": after}))
        else:
            print(f"Held out, before: {_score(before)}\nHeld out, after:  {_score(after)}")
            print(f"Adapter: {result.adapter}\nCurve:   {result.folder / 'reward.png'}")
        return int(not (result.before.complete and result.after.complete))


def _line(event: str, found: dict[str, Any], steps: int) -> str:
    if event == "start":
        resumed = f" Resuming after step {found['step']}." if found["step"] else ""
        sizes = f"{found['tasks']} tasks to train on, and {found['held_out']} held out"
        return f"On {found['device']}, with {sizes}.{resumed}"
    if event == "eval":
        return f"held out at step {found['step']}: reward {_score(found)}"
    spread = f"spread in {found['groups_with_spread']} of {found['groups']} groups"
    text = f"reward {found['reward']:.2f}, {spread}, {found['tool_calls']:.1f} tool calls"
    if event == "calibration":
        return f"calibration: {text}"
    return f"step {found['step']}/{steps}: {text}, {found['seconds']:.0f} s"


def _score(score: dict[str, Any]) -> str:
    interval = " (95%: {:.2f} to {:.2f})".format(*score["interval"]) if score["interval"] else ""
    failed = f", of which {score['errors']} failed" if score["errors"] else ""
    return f"{score['mean']:.2f}{interval} in {score['episodes']} episodes{failed}"
