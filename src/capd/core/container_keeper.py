"""The process that makes one container and removes it. `capd.core.engine` is the other end.

It removes the container when its input closes, which even a killed caller brings about. Since it
made the container too, there is no moment at which one exists that it does not know of.
"""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time

_REMOVALS = 3  # an engine refuses while the container is in the middle of starting


def _run(command: list[str], given: str = "", timeout: float = 120) -> tuple[int, str]:
    try:
        result = subprocess.run(command, input=given.encode(), capture_output=True, timeout=timeout)
    except (OSError, subprocess.TimeoutExpired) as error:
        return 1, str(error)
    return result.returncode, result.stderr.decode(errors="replace")


def main() -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    line = sys.stdin.readline()
    if not line.endswith("\n"):
        return
    order = json.loads(line)
    failed, said = _run(order["create"], order["input"], timeout=600)
    with contextlib.suppress(OSError):
        os.write(1, json.dumps([failed, said[-4000:]]).encode() + b"\n")
    sys.stdin.read()
    for _ in range(_REMOVALS):
        remains, said = _run(order["remove"])
        if not remains or failed or "no such container" in said.lower():
            return
        time.sleep(1)
    print(f"capd: a container was left: `{' '.join(order['remove'])}`: {said}", file=sys.stderr)


if __name__ == "__main__":
    main()
