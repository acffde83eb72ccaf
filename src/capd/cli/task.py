"""`capd task`: play a task by hand, or from a script, one command at a time."""

import argparse
import asyncio
import dataclasses
import json
import sys
from typing import Any

from capd.cli import flags
from capd.client.daemon import Daemon, connect
from capd.client.records import TaskInfo
from capd.core import errors, json_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(metavar="ACTION", required=True)
    listing = flags.add_action(actions, "list", "show the tasks and their arguments")
    start = flags.add_action(actions, "start", "set a task up, and print its session and prompt")
    grade = flags.add_action(actions, "grade", "grade a session, and close it")
    for action, run in ((listing, _list), (start, _start), (grade, _grade)):
        flags.add(action, "--url")
        flags.add_credentials(action)
        flags.add(action, "--json")
        action.set_defaults(run=run)

    start.add_argument("task", metavar="TASK", help="a name from `capd task list`")
    flags.add(start, "--args")
    flags.add(start.add_mutually_exclusive_group(), "--session", "--seed")
    flags.add(start, "--lease", default=3600)

    flags.add(grade, "--session", help="grade this session (default: the only one with a task)")
    grade.add_argument("--answer", default="", help="the agent's answer; - reads standard input")
    grade.add_argument("--keep", action="store_true", help="leave the session open")


def main(args: argparse.Namespace) -> int:
    async def run() -> None:
        async with connect(args.url, token=flags.token(args)) as daemon:
            data, text = await args.run(daemon, args)
        print(json.dumps(data, indent=2) if args.json else text)

    try:
        asyncio.run(run())
    except errors.TaskError as error:
        print(f"capd: {error}", file=sys.stderr)
        return 1
    return 0


async def _list(daemon: Daemon, args: argparse.Namespace) -> tuple[Any, str]:
    tasks = (await daemon.manifest()).tasks.values()
    lines = [f"{_signature(task)}  {task.description.partition(chr(10))[0]}" for task in tasks]
    text = "\n".join(line.rstrip() for line in lines) or "This environment has no tasks."
    return [dataclasses.asdict(task) for task in tasks], text


async def _start(daemon: Daemon, args: argparse.Namespace) -> tuple[Any, str]:
    task_args = json_text.loads_object(args.args, "--args")
    if args.session:
        session = await daemon.attach(args.session)
    else:
        session = await daemon.session(args.seed, lease=args.lease)
    try:
        prompt = await session.start(args.task, task_args)
    except BaseException:
        if not args.session:
            await session.close()
        raise
    shown = prompt if isinstance(prompt, str) else json.dumps(prompt, indent=2)
    return (
        {"session": session.id, "agent_token": session.agent_token, "prompt": prompt},
        f"session: {session.id}\nagent token: {session.agent_token}\n\n{shown}",
    )


async def _grade(daemon: Daemon, args: argparse.Namespace) -> tuple[Any, str]:
    answer = sys.stdin.buffer.read().decode(errors="replace") if args.answer == "-" else args.answer
    session = await daemon.attach(args.session or await _only_started(daemon))
    grade = await session.grade(answer)
    if not args.keep:
        await session.close()
    lines = [f"reward: {grade.reward}"]
    lines += [
        f"  {p.name}: {p.score} (weight {p.weight:g}) {p.reason}".rstrip() for p in grade.parts
    ]
    lines += [grade.reason] if grade.reason else []
    return {"session": session.id, **dataclasses.asdict(grade)}, "\n".join(lines)


async def _only_started(daemon: Daemon) -> str:
    started = [info for info in await daemon.sessions() if info.task]
    if not started:
        raise errors.WrongState("No session has a task. Run `capd task start` first.")
    if len(started) > 1:
        choices = ", ".join(f"{info.id} ({info.task})" for info in started[:10])
        raise errors.InvalidArgument(f"Choose a session with --session: {choices}.")
    return started[0].id


def _signature(task: TaskInfo) -> str:
    arguments = (
        f"{name}={json.dumps(schema['default'])}" if "default" in schema else name
        for name, schema in task.schema["properties"].items()
    )
    return f"{task.name}({', '.join(arguments)})"
