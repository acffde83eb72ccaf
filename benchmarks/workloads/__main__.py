"""Runs one workload on one product's adapter, in that product's virtual environment."""

import asyncio
import importlib
import json
import pkgutil
import sys
from pathlib import Path

from benchmarks import processes


def main(workload: str, adapter: str, result: str) -> None:
    processes.adopt_orphans()
    series = asyncio.run(pkgutil.resolve_name(workload)(importlib.import_module(adapter)))
    Path(result).write_text(json.dumps(series))


if __name__ == "__main__":
    main(*sys.argv[1:])
