"""`capd openenv`."""

import argparse
import asyncio
import sys

from capd.cli import flags
from capd.core import errors


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add(parser, "target", "--listen")
    parser.epilog = (
        "If $CAPD_OPENENV_TOKEN is set, clients must send it. Without it, only loopback is served."
    )
    flags.add_credentials(parser)
    flags.add(parser, "--unisolated")


def main(args: argparse.Namespace) -> int:
    errors.require_extra("openenv", "OpenEnv", "starlette", "uvicorn", "websockets")
    from capd.compat.openenv.server import serve

    def announce(url: str) -> None:
        print(url, flush=True)
        print("capd: That is the base_url for OpenEnv's client. Ctrl-C ends it.", file=sys.stderr)

    asyncio.run(serve(args.target, flags.token(args), args.unisolated, args.listen, announce))
    return 0
