"""What a client costs before it connects."""

import subprocess
import sys
from typing import Protocol

from benchmarks.results import AS_SHIPPED, Series
from benchmarks.workloads.sampling import Sampler


class Adapter(Protocol):
    IMPORTS: str


async def import_client(adapter: Adapter) -> Series:
    """Timed inside a fresh interpreter, whose own start is left out."""
    script = (
        f"import time; started = time.perf_counter(); {adapter.IMPORTS}; "
        "print(time.perf_counter() - started)"
    )
    sampler = Sampler(seconds=2)
    for _ in sampler:
        sampler.samples.append(float(subprocess.check_output([sys.executable, "-c", script])))
    return {AS_SHIPPED: sampler.samples}
