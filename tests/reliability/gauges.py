"""What the soak reads between episodes, and when it calls a reading flat."""

import contextlib
import os
import re
import statistics
from pathlib import Path

import psutil

from tests.reliability import leftovers

MEBIBYTES = 2.0
"""What a process's memory may gain."""
_SHARE_OF_A_POOL = 8  # what a count may gain, since the pools of workers come and go with the load


def memory(pid):
    """In MiB: what the process has allocated and touched, in RAM or swapped out."""
    status = Path(f"/proc/{pid}/status").read_text()
    return sum(map(int, re.findall(r"(?:RssAnon|VmSwap):\s+(\d+) kB", status))) / 1024


def read(daemon, temporary):
    servers = {
        "worker" if child.cmdline() == child.parent().cmdline() else "sandbox": child
        for child in psutil.Process(daemon).children()
    }
    readings = {}
    for name, pids in {
        "daemon": [daemon],
        "sandbox fork server": [servers["sandbox"].pid],
        "worker fork server": [servers["worker"].pid],
        "largest worker": [worker.pid for worker in servers["worker"].children()],
        "client": [os.getpid()],
    }.items():
        sizes, counts = [0], [0]
        for pid in pids:
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):  # a worker retires
                sizes.append(memory(pid))
                counts.append(leftovers.descriptors(pid).total())
        readings |= {f"{name}: MiB": max(sizes), f"{name}: descriptors": max(counts)}
    held = leftovers.holdings(daemon, temporary)
    return readings | {
        "daemon: threads": psutil.Process(daemon).num_threads(),
        "processes, with zombies": len(psutil.Process(daemon).children(recursive=True)),
        "cgroups": held["cgroup"],
        "scratch files and folders": held["scratch file"] + held["scratch folder"],
        "mounts": held["mount"],
    }


def judge(samples):
    """For each gauge: its median over the first and the last quarter, and what it may gain."""
    quarter = max(len(samples) // 4, 1)
    for name in samples[0]:
        early, late = (
            statistics.median(sample[name] for sample in part)
            for part in (samples[:quarter], samples[-quarter:])
        )
        yield name, early, late, MEBIBYTES if name.endswith("MiB") else _SHARE_OF_A_POOL
