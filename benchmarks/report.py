"""Results as Markdown."""

import os
import platform
import re
import statistics
from collections.abc import Sequence
from pathlib import Path

import psutil

from benchmarks.installing import PYTHON_VERSION, ROOT
from benchmarks.products import Product
from benchmarks.results import Results, Series, check
from benchmarks.rows import Row
from benchmarks.targets import best, ours, ratio_text

_PAGE = ROOT / "docs" / "performance.md"
_MARKED = re.compile(r"(?<=<!-- results -->\n).*(?=<!-- /results -->)", re.DOTALL)
_SAMPLES_FOR_P99 = 200


def table(rows: Sequence[Row], products: Sequence[Product], results: Results) -> str:
    header = ["Work", *(product.title for product in products), "capd to each peer", "Target"]
    lines = [header, ["---"] * len(header)]
    for row in rows:
        if measured := results.get(row.key):
            cells = [cell(row, measured.get(product.name, {})) for product in products]
            lines.append([row.title, *cells, _ratios(row, results), _verdict(row, results)])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def cell(row: Row, series: Series) -> str:
    parts = []
    for setting, samples in series.items():
        text = f"{_number(statistics.median(samples) / row.unit.size)} {row.unit.symbol}"
        if len(samples) >= _SAMPLES_FOR_P99:
            p99 = statistics.quantiles(samples, n=100, method="inclusive")[-1]
            text += f" (p99 {_number(p99 / row.unit.size)})"
        parts.append(f"{setting}: {text}" if setting else text)
    return "; ".join(parts)


def machine() -> str:
    model = re.search(r"^model name\s*: (.+)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return (
        f"Measured on {len(os.sched_getaffinity(0))} cores of "
        f"{model[1] if model else platform.machine()} with "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, "
        f"{platform.freedesktop_os_release()['PRETTY_NAME']}, "
        f"Linux {platform.release().split('-')[0]} and Python {PYTHON_VERSION}, as "
        f"{'root' if os.geteuid() == 0 else 'an ordinary user'}. "
        f"The machine was {psutil.cpu_percent(interval=1):.0f}% busy before the run."
    )


def write(results: str) -> None:
    page, found = _MARKED.subn(lambda _: f"{results}\n", _PAGE.read_text())
    check(found, f"{_PAGE} lacks its <!-- results --> and <!-- /results --> lines.")
    _PAGE.write_text(page)


def _ratios(row: Row, results: Results) -> str:
    if "capd" not in results[row.key]:
        return ""
    peers = {
        name: best(series, higher_is_better=row.unit.higher_is_better)
        for name, series in results[row.key].items()
        if name != "capd"
    }
    capd = ours(results, row.key)
    return "; ".join(f"{ratio_text(capd / theirs)} {name}" for name, theirs in peers.items())


def _verdict(row: Row, results: Results) -> str:
    if row.target is None:
        return ""
    try:
        verdict = "met" if row.target.met(results, row.key) else "**missed**"
    except KeyError:
        verdict = "not compared in this run"
    return f"{row.target.text}: {verdict}"


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"
