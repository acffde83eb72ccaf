"""`capd openenv`."""

import argparse
import asyncio
import sys


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("target", metavar="TARGET", help="an environment file, image:NAME or a daemon's URL")
    add(
        "--listen",
        default="127.0.0.1:8000",
        metavar="HOST:PORT",
        help="port 0 takes a free one (default: %(default)s)",
    )
    add("--token-file", metavar="FILE", help="the daemon's token, for a URL (default: $CAPD_TOKEN)")
    add("--unisolated", action="store_true", help="run an environment file with no sandbox")
    parser.epilog = (
        "If $CAPD_OPENENV_TOKEN is set, clients must send it. Without it, only loopback is served."
    )


def main(args: argparse.Namespace) -> int:
    from capd.compat.openenv.protocol import require_extra
    from capd.core.tokens import given_token

    require_extra("starlette", "uvicorn", "websockets")
    from capd.compat.openenv.server import serve

    def announce(url: str) -> None:
        print(url, flush=True)
        print("capd: That is the base_url for OpenEnv's client. Ctrl-C ends it.", file=sys.stderr)

    token = given_token(args.token_file) if args.token_file else None
    asyncio.run(serve(args.target, token, args.unisolated, args.listen, announce))
    return 0
