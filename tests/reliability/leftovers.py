"""What a daemon holds, and what is there that should not be."""

import asyncio
import collections
import contextlib
import os
import re
import time
from pathlib import Path

import psutil

from tests.support import living


class Miss(Exception):
    """A promise that was not kept."""


def require(condition, otherwise):
    if not condition:
        raise Miss(otherwise)


async def until_none(find, seconds, what):
    """Waits for an async function to find nothing."""
    deadline = time.monotonic() + seconds
    while found := await find():
        require(time.monotonic() < deadline, f"{what}: {found}")
        await asyncio.sleep(0.2)


def family(pid):
    return living(psutil.Process(pid).children(recursive=True))


def names(processes):
    found = []
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            found.append(process.name())
    return found


def descriptors(pid):
    """Counted by what they lead to, without its numbers."""
    kinds = collections.Counter()
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            kinds[re.sub(r"\d+", "", os.readlink(link))] += 1
    return kinds


def cgroup_folders(temporary):
    """Those of the daemons whose $TMPDIR that is."""
    return [link.readlink() for link in temporary.glob("capd-*.daemon/*/cgroup")]


def holdings(pid, temporary):
    """All that a running daemon has that can be counted."""
    held = collections.Counter({f"descriptor {k}": n for k, n in descriptors(pid).items()})
    held["process"] = len(family(pid))
    held["cgroup"] = sum(len(next(os.walk(one))[1]) for one in cgroup_folders(temporary))
    held["scratch file"] = sum(len(files) for _, _, files in os.walk(temporary))
    held["scratch folder"] = sum(1 for _ in os.walk(temporary))
    held["mount"] = len(mounts_in(temporary, pid))
    return held


def mounts_in(folder, pid="self"):
    rows = Path(f"/proc/{pid}/mountinfo").read_text().splitlines()
    return [point for row in rows if Path(point := row.split()[4]).is_relative_to(folder)]
