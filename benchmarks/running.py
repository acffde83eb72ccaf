"""Takes one measurement in a fresh process. `benchmarks.workloads.__main__` is the other end."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import processes
from benchmarks.installing import ROOT
from benchmarks.products import Product
from benchmarks.results import Failure, Series
from benchmarks.rows import Row

_SECONDS = 300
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


def measure(row: Row, product: Product, python: Path) -> Series:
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
                    env=_variables(folder, python),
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
                print(f"Ended what {product.name} left: {', '.join(left)}", file=sys.stderr)
        series: Series = json.loads(result.read_text())
        return series


def _variables(folder: Path, python: Path) -> dict[str, str]:
    """Nothing of the caller's, so no key, proxy or setting reaches a product."""
    return {
        "HOME": str(_made(folder / "home")),
        "TMPDIR": str(_made(folder / "tmp")),
        "PATH": f"{python.parent}:/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin",
        "LANG": "C.UTF-8",
        "PYTHONPATH": str(ROOT),
        **_NO_TELEMETRY,
    }


def _made(folder: Path) -> Path:
    folder.mkdir()
    return folder
