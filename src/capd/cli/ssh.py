"""`capd ssh`: a terminal or a command in a session, or an ssh config that leads there."""

import argparse
import asyncio
import contextlib
import shutil

from capd.cli.entering import add_session_arguments, hold, run_in_session
from capd.client.session import Session
from capd.core import errors


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_session_arguments(parser)
    parser.add_argument(
        "--config", action="store_true", help="print an ssh config, which works until Ctrl-C"
    )
    parser.add_argument(
        "command", nargs="*", metavar="COMMAND", help="what to run, after -- (default: a terminal)"
    )


def main(args: argparse.Namespace) -> int:
    if args.config and args.command:
        raise errors.InvalidArgument("Give either --config or a command.")
    if not args.config and not shutil.which("ssh"):
        raise errors.Unsupported("capd ssh needs ssh. Install it: apt-get install openssh-client")

    async def log_in(session: Session) -> int:
        async with session.forward("ssh") as endpoint:
            if args.config:
                print(endpoint.config, flush=True)
                await hold(session)
            *ssh, host = endpoint.command
            process = await asyncio.create_subprocess_exec(*ssh, "--", host, *args.command)
            try:
                return await process.wait()
            finally:
                with contextlib.suppress(ProcessLookupError):
                    process.terminate()
                await process.wait()

    return run_in_session(args, log_in)
