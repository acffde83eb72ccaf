"""Takes each measurement in a fresh process. `benchmarks.workloads.__main__` is the other end."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from benchmarks import installing, processes
from benchmarks.figures import Figure
from benchmarks.products import Product
from benchmarks.results import Failure, Series
from benchmarks.rows import Row
from benchmarks.workloads.sampling import QUICK_VARIABLE

_SECONDS = 180
_LOG_TAIL = 6000
_NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "OTEL_SDK_DISABLED": "true",
    "FASTMCP_CHECK_FOR_UPDATES": "off",
    "HUD_TELEMETRY_ENABLED": "false",
    "HUD_CLI_ANALYTICS_ENABLED": "false",
    "HUD_SKIP_VERSION_CHECK": "1",
    "CUA_TELEMETRY": "0",
    "CUA_TELEMETRY_ENABLED": "false",
    "GRADIO_ANALYTICS_ENABLED": "False",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
}


class Runner:
    """A product that cannot be installed, or that fails in a row, costs only its own figures."""

    def __init__(self, rows: Sequence[Row], products: Sequence[Product], *, quick: bool) -> None:
        self._products = [product for product in products if any(map(product.does, rows))]
        self._quick = quick
        self._pythons: dict[str, Path] = {}
        processes.adopt_orphans()
        for product in self._products:
            try:
                self._pythons[product.name] = installing.python_for(product)
            except Failure as failure:
                _say(f"error: {failure}")

    def measure(self, row: Row) -> dict[str, Series]:
        """The products run back to back, so that they meet the machine in the same state."""
        if row.needs_root and os.geteuid() != 0:
            _say(f"Leaving out {row.key}: only root may read the memory of capd's sandboxes.")
            return {}
        return {p.name: self._series(row, p) for p in self._products if p.does(row)}

    def _series(self, row: Row, product: Product) -> Series:
        if not (python := self._pythons.get(product.name)):
            return {}
        started = time.monotonic()
        try:
            series = _run(row, product, python, self._quick)
        except Failure as failure:
            _say(f"error: {failure}")
            return {}
        figures = (Figure(row, product.name, *setting) for setting in series.items())
        said = "; ".join(f"{figure.label}: {figure.text}" for figure in figures)
        _say(f"[{time.monotonic() - started:3.0f} s] {row.key}: {said}")
        return series


def _run(row: Row, product: Product, python: Path, quick: bool) -> Series:
    with tempfile.TemporaryDirectory(prefix="bench-") as name:
        folder = Path(name)
        log, result = folder / "log", folder / "result.json"
        workload = f"benchmarks.workloads.{row.adapter}:{row.key}"
        adapter = f"{product.package}.{row.adapter}"
        try:
            with log.open("wb") as output:
                subprocess.run(
                    [python, "-m", "benchmarks.workloads", workload, adapter, result],
                    cwd=_made(folder / "work"),
                    env=_variables(folder, python) | ({QUICK_VARIABLE: "1"} if quick else {}),
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    timeout=_SECONDS,
                    check=True,
                )
        except subprocess.SubprocessError as error:
            how = "timed out" if isinstance(error, subprocess.TimeoutExpired) else "failed"
            said = log.read_text(errors="replace")[-_LOG_TAIL:]
            raise Failure(f"{product.name} {how} on {row.key}. Its output ends:\n{said}") from None
        finally:
            if left := processes.end_descendants():
                _say(f"Ended what {product.name} left: {', '.join(left)}")
        series: Series = json.loads(result.read_text())
        return series


def _variables(folder: Path, python: Path) -> dict[str, str]:
    """Nothing of the caller's, so no key, proxy or setting reaches a product."""
    return {
        "HOME": str(_made(folder / "home")),
        "TMPDIR": str(_made(folder / "tmp")),
        "PATH": f"{python.parent}:/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin",
        "LANG": "C.UTF-8",
        "PYTHONPATH": str(installing.ROOT),
        **_NO_TELEMETRY,
    }


def _made(folder: Path) -> Path:
    folder.mkdir()
    return folder


def _say(line: str) -> None:
    print(line, file=sys.stderr)
