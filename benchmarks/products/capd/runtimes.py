"""capd's runtimes. Both are measured in a network of their own, since Ray must be."""

import asyncio
import json
import sys

from benchmarks import loopback_only, scaling
from benchmarks.results import check
from benchmarks.workloads.sampling import amount


async def rates(runtime: str) -> list[float]:
    stretch = amount(scaling.STRETCH)
    command = loopback_only.command(sys.executable, "-m", scaling.__name__, runtime, stretch)
    process = await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.PIPE)
    output, _ = await process.communicate()
    check(process.returncode == 0, f"The run on {runtime} failed.")
    return list(json.loads(output.splitlines()[-1])["episodes a second"])
