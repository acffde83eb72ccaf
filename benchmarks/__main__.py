"""`python -m benchmarks`: measures the rows, prints the tables, and writes docs/performance.md."""

import argparse
import signal
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

from benchmarks import page, tables
from benchmarks.installing import FOLDER, ROOT
from benchmarks.products import all_products
from benchmarks.record import Record
from benchmarks.results import Failure, Results, check
from benchmarks.rows import ROWS
from benchmarks.running import Runner


def main() -> int:
    args = _arguments()
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    try:
        if args.rewrite:
            record = Record.load(args.samples)
            check(not (lacking := _lacking(record)), f"{args.samples} lacks the rows {lacking}.")
            page.write(record, args.page)
            return 0
        results = _measure(args)
    except (Failure, OSError) as failure:
        print(f"error: {failure}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    if failed := [key for key, measured in results.items() if not all(measured.values())]:
        again = f"--only {','.join(failed)}"
        print(f"error: Some measurements failed. To take them again: {again}", file=sys.stderr)
    return 1 if failed else 0


def _measure(args: argparse.Namespace) -> Results:
    """A row is kept whole or not at all, so that its ratios come from one run."""
    keep = not (args.quick or args.products)
    rows = [ROWS[key] for key in args.only or ROWS]
    products = [p for p in all_products().values() if p.name in (args.products or [p.name])]
    check(
        any(product.does(row) for product in products for row in rows),
        "None of these products does the work of these rows.",
    )
    runner = Runner(rows, products, quick=args.quick)
    earlier = keep and args.only and args.samples.exists()
    record = Record.load(args.samples) if earlier else Record.begin()
    results: Results = {}
    for row in rows:
        results[row.key] = record.results[row.key] = runner.measure(row)
        if keep:
            record.save(args.samples)
    print(tables.details(results), tables.summary(results), sep="\n\n")
    if keep and not _lacking(record):
        page.write(record, args.page)
        print(f"Wrote {args.page} and its chart.", file=sys.stderr)
    return results


def _lacking(record: Record) -> str:
    return ",".join(key for key in ROWS if key not in record.results)


def _arguments() -> argparse.Namespace:
    products = all_products()
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description="Measures capd, its peers and the floors, and writes the results' page.",
        epilog=f"Rows: {', '.join(ROWS)}. Products: {', '.join(products)}.",
    )
    add = parser.add_argument
    add("--only", metavar="ROW,...", type=_some_of(ROWS), help="these rows; the others are kept")
    add("--products", metavar="NAME,...", type=_some_of(products), help="these; saves nothing")
    add("--quick", action="store_true", help="a few samples, to see that it works; saves nothing")
    add("--rewrite", action="store_true", help="only write the page, from the saved samples")
    add("--samples", metavar="FILE", type=Path, default=FOLDER / "samples.json", help="raw samples")
    add("--page", metavar="FILE", type=Path, default=ROOT / "docs/performance.md", help="results")
    args = parser.parse_args()
    if args.rewrite and (args.only or args.products or args.quick):
        parser.error("--rewrite measures nothing, so it takes no --only, --products or --quick")
    if sys.platform != "linux":
        parser.error("the benchmarks need Linux")
    return args


def _some_of(known: Iterable[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        wanted = text.split(",")
        for name in wanted:
            if name not in known:
                raise argparse.ArgumentTypeError(f"{name!r} is not one of: {', '.join(known)}")
        return [name for name in known if name in wanted]

    return parse


if __name__ == "__main__":
    sys.exit(main())
