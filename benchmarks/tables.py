"""Results as Markdown."""

from collections.abc import Iterable, Iterator, Sequence

from benchmarks import figures
from benchmarks.figures import SAMPLES_FOR_P99, Figure
from benchmarks.results import CAPD, TENTH, Results
from benchmarks.rows import BESIDE_PEERS, GROWTH, OTHERS, ROWS, Row


def summary(results: Results) -> str:
    """The medians and the verdicts."""
    sections = {
        "Beside the peers": _table(
            ["Work", "capd", "Best peer", "Floor", "Target", "Reached"],
            (
                [title, capd, _best_peer(row, results), _floor(row, results), *verdict]
                for row, title, capd, *verdict in _judged(BESIDE_PEERS, results)
            ),
        ),
        "At ten times the size": _table(
            ["Cost", "capd", "At a tenth", "Target", "Reached"],
            (
                [title, capd, _tenth(row, results), *verdict]
                for row, title, capd, *verdict in _judged(GROWTH, results)
            ),
        ),
        "Other work": _table(
            ["Work", "capd", "Target", "Reached"],
            (line for _, *line in _judged(OTHERS, results)),
        ),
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


def _judged(rows: Sequence[Row], results: Results) -> Iterator[tuple[Row, str, str, str, str]]:
    """For each line: its row, its title, capd's median, the target and what was reached."""
    for row in rows:
        if row.key not in results:
            continue
        target = row.target.text
        if not (ours := figures.ours(row, results)):
            yield (
                row,
                row.title,
                "failed" if CAPD in results[row.key] else "not measured",
                target,
                "",
            )
        for figure in ours:
            if figure.setting:
                title = f"The same, {figure.setting}"
                yield row, title, figure.text, "not judged", _reached(figure, results)
            else:
                yield row, row.title, figure.text, target, _reached(figure, results)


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


def _table(header: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    if not (body := list(lines)):
        return ""
    return "\n".join(f"| {' | '.join(line)} |" for line in [header, ["---"] * len(header), *body])
