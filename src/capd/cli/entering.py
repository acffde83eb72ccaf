"""The session that `capd ssh` and `capd mcp` enter: one that exists, or a new one."""

import argparse
import asyncio
import contextlib
import signal
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import NoReturn

from capd.cli import flags
from capd.client.daemon import connect
from capd.client.launching import launch
from capd.client.session import Session
from capd.core import errors, json_text


def add_session_arguments(parser: argparse.ArgumentParser) -> None:
    daemon = parser.add_mutually_exclusive_group()
    flags.add(daemon, "--url")
    daemon.add_argument("--env", metavar="ENV.py", help="serve this file for as long as it takes")
    parser.epilog = "A new session is closed afterwards. An agent's token implies its own session."
    flags.add_credentials(parser)
    session = parser.add_mutually_exclusive_group()
    flags.add(session, "--session")
    session.add_argument("--task", help="set this task up in the new session")
    flags.add(parser, "--args", "--seed")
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
        daemon = await stack.enter_async_context(
            connect(args.url, token=flags.token(args)) if args.env is None else launch(args.env)
        )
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
