"""Results as Markdown."""

from collections.abc import Callable, Mapping, Sequence

from benchmarks import figures
from benchmarks.figures import SAMPLES_FOR_P99, Figure
from benchmarks.results import CAPD, TENTH, Results
from benchmarks.rows import BESIDE_PEERS, GROWTH, OTHERS, ROWS, Row


def summary(results: Results) -> str:
    """The medians and the verdicts."""
    beside_peers = {"Best peer": _best_peer, "Floor": _floor}
    sections = {
        "Beside the peers": _verdicts(BESIDE_PEERS, results, beside_peers),
        "At ten times the size": _verdicts(GROWTH, results, {"At a tenth": _tenth}),
        "Other work": _verdicts(OTHERS, results, {}),
    }
    return "\n\n".join(f"### {heading}\n\n{table}" for heading, table in sections.items() if table)


def details(results: Results) -> str:
    """Every product at every setting."""
    lines = []
    for row in ROWS.values():
        measured = [
            [f.label, f.text, _tail(f), f"{len(f.samples):,}"]
            for f in figures.figures(row, results)
        ]
        failed = [[name, "failed", "", ""] for name, s in results.get(row.key, {}).items() if not s]
        lines += [["" if at else row.title, *line] for at, line in enumerate(measured + failed)]
    return _table(["Work", "Product", "Median", "p99", "Samples"], lines)


def _verdicts(
    rows: Sequence[Row], results: Results, columns: Mapping[str, Callable[[Row, Results], str]]
) -> str:
    lines = []
    for row in (row for row in rows if row.key in results):
        beside = [cell(row, results) for cell in columns.values()]
        if not (ours := figures.ours(row, results)):
            why = "failed" if CAPD in results[row.key] else "not measured"
            lines.append([row.title, why, *beside, row.target.text, ""])
        for figure in ours:
            reached = _reached(figure, results)
            if figure.setting:
                title, blanks = f"The same, {figure.setting}", [""] * len(columns)
                lines.append([title, figure.text, *blanks, "not judged", reached])
            else:
                lines.append([row.title, figure.text, *beside, row.target.text, reached])
    return _table(["Work", "capd", *columns, "Target", "Reached"], lines)


def _reached(figure: Figure, results: Results) -> str:
    if not (verdict := figure.row.target.judge(figure.samples, results, figure.row.key)):
        return "not compared"
    if figure.setting:
        return verdict.reached
    return f"{verdict.reached}: {'met' if verdict.met else '**missed**'}"


def _best_peer(row: Row, results: Results) -> str:
    return "".join(f"{best.product} {best.text}" for best in figures.peers(row, results)[:1])


def _floor(row: Row, results: Results) -> str:
    return "".join(floor.text for floor in figures.floor(row, results))


def _tenth(row: Row, results: Results) -> str:
    return "".join(f.text for f in figures.figures(row, results) if f.setting == TENTH)


def _tail(figure: Figure) -> str:
    text = figure.row.unit.text(figure.tail)
    count = len(figure.samples)
    return text if count >= SAMPLES_FOR_P99 else f"worst: {text}" if count > 1 else ""


def _table(header: Sequence[str], lines: Sequence[Sequence[str]]) -> str:
    if not lines:
        return ""
    return "\n".join(f"| {' | '.join(line)} |" for line in [header, ["---"] * len(header), *lines])
