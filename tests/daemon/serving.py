"""`capd serve` in a process of its own."""

import contextlib
import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from tests.support import CAPD


@dataclass
class Served:
    process: subprocess.Popen
    url: str
    log_file: Path

    def log(self, **wanted):
        """The JSON lines so far that have these fields."""
        lines = map(json.loads, self.log_file.read_text().split("\n")[:-1])
        return [line for line in lines if wanted.items() <= line.items()]


def variables(**added):
    kept = {name: value for name, value in os.environ.items() if name[:6] != "CAPD_T"}
    return kept | {name: str(value) for name, value in added.items()}


@contextlib.contextmanager
def served(path, *flags, **added):
    log_file = Path(path).with_name("log")
    command = [*CAPD, "serve", path, "--listen", "127.0.0.1:0", *flags]
    with (
        log_file.open("w") as log,
        subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=log, text=True, env=variables(**added)
        ) as process,
    ):
        try:
            line = process.stdout.readline()
            assert line, log_file.read_text()
            yield Served(process, line.split(" at ")[1].split()[0], log_file)
        finally:
            process.terminate()
            process.send_signal(2)
