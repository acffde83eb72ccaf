"""Strikes each fault in the middle of an eval, and prints what came of it.

Faults strike one at a time, each from a process of its own. Their waits for a daemon to fall idle
overlap.
"""

import argparse
import asyncio
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.processes import adopt_orphans, end_descendants
from tests.reliability.catalogue import FAULTS
from tests.reliability.leftovers import Miss
from tests.reliability.trial import Trial
from tests.support import ROOT


def main():
    parser = argparse.ArgumentParser(prog="make faults", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="FAULT", help=f"of: {', '.join(FAULTS)}")
    parser.add_argument("--untimed", action="store_true", help="judge only the outcomes")
    parser.add_argument("--here", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if unknown := [name for name in args.names if name not in FAULTS]:
        parser.error(f"There is no fault {unknown[0]!r}. There are: {', '.join(FAULTS)}.")
    if args.here:
        return _try(FAULTS[args.names[0]])
    trials = {name: _begin(name) for name in dict.fromkeys(args.names or FAULTS)}
    print(f"{'FAULT':22}{'THE CALLER GETS':20}{'SECONDS':>8}{'LIMIT':>7}  VERDICT")
    misses = 0
    for name, process in trials.items():
        lines = process.stdout.read().split("\n")
        report = json.loads(lines[-2]) if process.wait() == 0 else {"miss": "the suite failed"}
        seconds, miss, limit = report.get("seconds"), report["miss"], FAULTS[name].seconds
        if not miss and not args.untimed and (seconds or 0) > limit:
            miss = "too late"
        misses += bool(miss)
        times = f"{'-':>8}{'-':>7}" if seconds is None else f"{seconds:8.2f}{limit:7g}"
        verdict = f"MISS: {miss}" if miss else "ok"
        print(f"{name:22}{report.get('outcome') or '-':20}{times}  {verdict}", flush=True)
    print(f"{len(trials) - misses} of {len(trials)} faults were borne.")
    return int(bool(misses))


def _begin(name):
    """Returns once the trial has only waiting left."""
    print(f"{name}...", file=sys.stderr, flush=True)
    command = [sys.executable, "-m", __spec__.name, "--here", name]
    process = subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True)
    process.stdout.readline()
    return process


def _try(fault):
    adopt_orphans()
    trial, miss = Trial(fault, Path(tempfile.mkdtemp(prefix="capd-fault-"))), None
    try:
        asyncio.run(trial.run(on_quiet=lambda: print(flush=True)))
    except Miss as error:
        miss = f"{error} (the logs are in {trial.folder})"
    else:
        shutil.rmtree(trial.folder)
    finally:
        end_descendants()
    print(f"\n{json.dumps({'outcome': trial.outcome, 'seconds': trial.seconds, 'miss': miss})}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
