"""`capd mcp`: a session's tools as an MCP server, on standard input and output or over HTTP."""

import argparse
import asyncio
import sys
import threading
from collections.abc import AsyncIterator
from typing import Any, cast

from capd.cli.entering import add_session_arguments, hold, run_in_session
from capd.client.session import Session
from capd.harnesses.attaching import attach


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_session_arguments(parser)
    parser.add_argument(
        "--harness",
        action="append",
        default=[],
        metavar="NAME",
        help="offer this harness; may be repeated (default: those of every capability)",
    )
    parser.add_argument(
        "--http", action="store_true", help="print a URL, which works until Ctrl-C (default: stdio)"
    )


def main(args: argparse.Namespace) -> int:
    async def over_http(session: Session) -> int:
        async with session.forward(f"{','.join(args.harness)}:mcp") as endpoint:
            print(endpoint.url, flush=True)
            await hold(session)

    async def over_stdio(session: Session) -> int:
        from capd.harnesses.mcp.server import server_of, stdio_server

        async with (
            attach(session, *args.harness) as kit,
            stdio_server(cast(Any, _input_lines())) as (incoming, outgoing),
        ):
            server = server_of(kit)
            await server.run(incoming, outgoing, server.create_initialization_options())
        return 0

    return run_in_session(args, over_http if args.http else over_stdio)


async def _input_lines() -> AsyncIterator[str]:
    """The library's own reader cannot be cancelled, so a signal would wait for the next line."""
    loop = asyncio.get_running_loop()
    lines: asyncio.Queue[bytes] = asyncio.Queue()

    def read() -> None:
        with open(sys.stdin.fileno(), "rb", closefd=False) as stdin:
            for line in stdin:
                loop.call_soon_threadsafe(lines.put_nowait, line)
        loop.call_soon_threadsafe(lines.put_nowait, b"")

    threading.Thread(target=read, daemon=True).start()
    while line := await lines.get():
        yield line.decode(errors="replace")
