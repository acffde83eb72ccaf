"""What a client costs before it connects."""

import subprocess
import sys
from collections.abc import Mapping
from typing import Protocol

from benchmarks.results import Series
from benchmarks.workloads.sampling import Sampler


class Adapter(Protocol):
    IMPORTS: Mapping[str, str]
    """A line of Python, by setting."""


async def import_client(adapter: Adapter) -> Series:
    return {setting: _seconds(imports) for setting, imports in adapter.IMPORTS.items()}


def _seconds(imports: str) -> list[float]:
    """Timed inside a fresh interpreter, whose own start is left out."""
    script = (
        f"import time; started = time.perf_counter(); {imports}; "
        "print(time.perf_counter() - started)"
    )
    sampler = Sampler()
    for _ in sampler:
        sampler.samples.append(float(subprocess.check_output([sys.executable, "-c", script])))
    return sampler.samples
