"""capd's runtimes. Both are measured in a network of their own, since Ray must be."""

import asyncio
import json
import sys

from benchmarks import loopback_only
from benchmarks.results import check


async def rates(runtime: str) -> list[float]:
    command = loopback_only.command(sys.executable, "-m", "benchmarks.scaling", runtime)
    process = await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.PIPE)
    output, _ = await process.communicate()
    check(process.returncode == 0, f"The run on {runtime} failed.")
    return list(json.loads(output.splitlines()[-1])["episodes a second"])
