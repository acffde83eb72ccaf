"""The session that `capd ssh` and `capd mcp` enter: one that exists, or a new one."""

import argparse
import asyncio
import contextlib
import signal
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import NoReturn

from capd.cli.reaching import add_token_file, reach
from capd.client.daemon import launch
from capd.client.session import Session
from capd.core import errors, json_text


def add_session_arguments(parser: argparse.ArgumentParser) -> None:
    add_token_file(parser)
    parser.epilog = f"An agent's token implies its session. {parser.epilog}"
    daemon = parser.add_mutually_exclusive_group(required=True)
    daemon.add_argument("--url", help="a running daemon's address")
    daemon.add_argument("--env", metavar="ENV.py", help="serve this file for as long as it takes")
    session = parser.add_mutually_exclusive_group()
    session.add_argument("--session", metavar="ID", help="default: a new one, closed afterwards")
    session.add_argument("--task", help="set this task up in the new session")
    parser.add_argument("--args", default="{}", metavar="JSON", help="the task's arguments")
    parser.add_argument("--seed", type=int, default=0, help="the new session's seed (default: 0)")
    parser.add_argument(
        "--controller", action="store_true", help="use the controller's rights, not the agent's"
    )


def run_in_session(args: argparse.Namespace, work: Callable[[Session], Awaitable[int]]) -> int:
    """SIGTERM and SIGHUP end it as Ctrl-C does, so that its files and its session go too."""

    async def run() -> int:
        task = asyncio.current_task()
        assert task is not None
        for number in (signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        async with _entered(args) as session:
            return await work(session)

    try:
        return asyncio.run(run())
    except asyncio.CancelledError:
        return 128 + signal.SIGTERM


@contextlib.asynccontextmanager
async def _entered(args: argparse.Namespace) -> AsyncIterator[Session]:
    task_args = json_text.loads_object(args.args, "--args")
    async with contextlib.AsyncExitStack() as stack:
        daemon = await stack.enter_async_context(reach(args) if args.url else launch(args.env))
        opening = daemon.attach(args.session) if args.session else daemon.session(args.seed)
        try:
            session = await stack.enter_async_context(opening)
        except errors.PermissionDenied:
            if args.session:
                raise
            session = await stack.enter_async_context(daemon.attach())
        if args.task:
            print(await session.start(args.task, task_args), file=sys.stderr)
        yield session if args.controller else session.as_agent()


async def hold(session: Session) -> NoReturn:
    """Waits until the session ends, which raises, or until the command is stopped."""
    print("capd: Listening. Ctrl-C ends it.", file=sys.stderr)
    while True:
        await asyncio.sleep(2)
        await session.info()
