"""Builds each target of the image, and prints its size and time to ready as a table.

python -m benchmarks.images [--starts N] [TARGET ...]
"""

import argparse
import asyncio
import statistics
import subprocess
import sys
import time

import capd
from capd.core.engine import Engine

TARGETS = ("shell", "browser", "desktop", "robot", "full")


async def start_once(name: str) -> tuple[float, float]:
    """Seconds from `launch` until the daemon is healthy, and until a first command has run."""
    began = time.perf_counter()
    async with capd.launch(f"image:{name}") as daemon:
        ready = time.perf_counter()
        async with daemon.session() as s:
            result = await s.shell.run("echo ready")
            answered = time.perf_counter()
    if result.stdout != "ready\n":
        raise capd.Crashed(f"A command in {name} gave {result}.")
    return ready - began, answered - began


async def row(target: str, starts: int) -> str:
    name = f"capd:{target}"
    size = int(await Engine.find().run("image", "inspect", "--format={{.Size}}", name))
    await start_once(name)  # reads the image into the page cache
    ready, answered = zip(*[await start_once(name) for _ in range(starts)], strict=True)
    return (
        f"| `{target}` | {size / 1e6:,.0f} MB | {statistics.median(ready):.1f} s "
        f"| {statistics.median(answered):.1f} s |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description="The images' sizes and times to ready.")
    parser.add_argument("targets", metavar="TARGET", nargs="*", default=TARGETS)
    parser.add_argument("--starts", type=int, default=5, metavar="N")
    args = parser.parse_args()
    for target in args.targets:
        build = [sys.executable, "-m", "capd", "build", f"--base={target}"]
        if status := subprocess.run(build, stdout=subprocess.DEVNULL).returncode:
            sys.exit(status)
    print("| Target | Size | Ready | First command |\n| --- | --- | --- | --- |")
    for target in args.targets:
        print(asyncio.run(row(target, max(args.starts, 1))), flush=True)


if __name__ == "__main__":
    main()
