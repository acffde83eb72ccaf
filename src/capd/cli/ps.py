"""`capd ps`: a daemon's sessions, and a way to close them."""

import argparse
import asyncio
import itertools
import json
from typing import Any

from capd.cli import flags
from capd.cli.printing import columns
from capd.client.daemon import Daemon, connect
from capd.client.records import SessionInfo
from capd.core import errors

_UNITS = (("d", 86400), ("h", 3600), ("m", 60), ("s", 1))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add(parser, "--url")
    flags.add_credentials(parser)
    flags.add(parser, "--json")
    parser.add_argument(
        "--close",
        action="extend",
        nargs="+",
        default=[],
        metavar="ID",
        help="end these sessions, and list them; the start of an id will do",
    )


def main(args: argparse.Namespace) -> int:
    async def run() -> list[SessionInfo]:
        async with connect(args.url, token=flags.token(args)) as daemon:
            sessions = await daemon.sessions()
            return await _close(daemon, sessions, args.close) if args.close else sessions

    sessions = asyncio.run(run())
    if args.json:
        print(json.dumps([_record(info) for info in sessions], indent=2))
    elif args.close:
        print("\n".join(f"Closed {info.id}" for info in sessions))
    else:
        print(_table(sessions))
    return 0


async def _close(daemon: Daemon, sessions: list[SessionInfo], ids: list[str]) -> list[SessionInfo]:
    chosen = {}
    for start in ids:  # all are checked before any is closed
        found = [info for info in sessions if start and info.id.startswith(start)]
        if not found:
            raise errors.unknown("open session", start, (info.id for info in sessions))
        if len(found) > 1:
            raise errors.InvalidArgument(
                f"{len(found)} sessions' ids start with {start!r}. Give more of the id."
            )
        chosen[found[0].id] = found[0]
    for id in chosen:
        await (await daemon.attach(id)).close()
    return list(chosen.values())


def _record(info: SessionInfo) -> dict[str, Any]:
    names = ("id", "task", "state", "age", "steps", "max_steps", "limit_reached")
    return {name: getattr(info, name) for name in names}


def _table(sessions: list[SessionInfo]) -> str:
    rows = [("SESSION", "TASK", "STATE", "AGE", "STEPS")]
    for info in sessions:
        state = f"{info.state} ({info.limit_reached})" if info.limit_reached else info.state
        steps = f"{info.steps}/{info.max_steps}" if info.max_steps else str(info.steps)
        rows.append((info.id, info.task or "-", state, _duration(info.age), steps))
    return "\n".join(columns(rows, align=str.ljust))


def _duration(seconds: float) -> str:
    """In its two largest units, such as 3m07s."""
    for (unit, size), (smaller, part) in itertools.pairwise(_UNITS):
        if seconds >= size:
            return f"{int(seconds // size)}{unit}{int(seconds % size // part):02}{smaller}"
    return f"{int(seconds)}s"
