"""Writes a run's results into docs/performance.md, and draws its chart."""

import re
from pathlib import Path

from benchmarks import chart, tables
from benchmarks.record import Record
from benchmarks.results import check

_CHART = "images/performance.svg"


def write(record: Record, page: Path) -> None:
    picture = f"![{chart.TITLE}]({_CHART})"
    parts = {
        "summary": f"{picture}\n\n{tables.summary(record.results)}\n\n{record.machine}",
        "details": tables.details(record.results),
    }
    text = page.read_text()
    for name, part in parts.items():
        opening, closing = f"<!-- {name} -->", f"<!-- /{name} -->"
        between = re.search(f"{opening}\n(.*){closing}", text, re.DOTALL)
        check(between, f"{page} lacks its {opening} and {closing} lines.")
        text = f"{text[: between.start(1)]}{part}\n{text[between.end(1) :]}"
    page.write_text(text)
    (page.parent / _CHART).write_text(chart.svg(record.results))
