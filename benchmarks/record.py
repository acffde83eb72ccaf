"""A run's raw samples, kept so that a row or the page can be done again without the rest."""

import os
import platform
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import msgspec
import psutil

from benchmarks.installing import PYTHON_VERSION
from benchmarks.results import Failure, Results


@dataclass
class Record:
    machine: str
    results: Results = field(default_factory=dict)

    @classmethod
    def begin(cls) -> Self:
        model = re.search(r"^model name\s*: (.+)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
        return cls(
            f"Measured on {len(os.sched_getaffinity(0))} cores of "
            f"{model[1] if model else platform.machine()} with "
            f"{psutil.virtual_memory().total / 2**30:.0f} GiB, "
            f"{platform.freedesktop_os_release()['PRETTY_NAME']}, "
            f"Linux {platform.release().split('-')[0]} and Python {PYTHON_VERSION}, as "
            f"{'root' if os.geteuid() == 0 else 'an ordinary user'}. "
            f"The machine was {psutil.cpu_percent(interval=1):.0f}% busy before the run."
        )

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            return msgspec.json.decode(path.read_bytes(), type=cls)
        except (OSError, msgspec.DecodeError) as error:
            raise Failure(f"{path} has no samples. Run `make bench`. ({error})") from None

    def save(self, path: Path) -> None:
        """In one step, so that a run that is interrupted keeps the rows that it has finished."""
        path.parent.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_suffix(".part")
        unfinished.write_bytes(msgspec.json.encode(self))
        unfinished.replace(path)
