"""`capd view`."""

import argparse
import asyncio
import sys
from pathlib import Path

from capd.cli import flags
from capd.core import errors


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("runs", nargs="*", metavar="RUN", help="a run folder, or a folder of them (default: runs)")
    flags.add(parser, "--url", default=None, help="also watch this daemon's sessions")
    flags.add_credentials(parser)
    add(
        "--port",
        type=int,
        default=0,
        metavar="N",
        help="the page's port, on 127.0.0.1 (default: a free one)",
    )
    add("--export", metavar="EPISODE", help="write this episode as one HTML file, and exit")
    add("--out", type=Path, metavar="FILE", help="where --export writes (default: EPISODE.html)")


def main(args: argparse.Namespace) -> int:
    errors.require_extra("view", "The viewer", "numpy", "starlette", "uvicorn")
    if args.out and not args.export:
        raise errors.InvalidArgument("--out names the file for --export EPISODE. Give both.")
    if not 0 <= args.port < 1 << 16:
        raise errors.InvalidArgument(f"A port is a number from 0 to 65535, not {args.port}.")
    from capd.viewer.runs import Shelf

    shelf = Shelf([Path(run) for run in args.runs or ([] if args.url else ["runs"])])
    if args.export:
        from capd.viewer.export import write_episode

        print(write_episode(shelf, args.export, args.out))
        return 0

    from capd.viewer.server import serve

    def announce(address: str) -> None:
        print(address, flush=True)
        print("capd: Open that address, which holds its token. Ctrl-C ends it.", file=sys.stderr)

    asyncio.run(serve(shelf, args.url, flags.token(args), args.port, announce))
    return 0
