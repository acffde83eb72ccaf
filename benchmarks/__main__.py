"""`python -m benchmarks`: measures the rows, and prints the table."""

import argparse
import os
import signal
import sys
import time
from collections.abc import Callable, Iterable, Sequence

from benchmarks import installing, processes, report, running
from benchmarks.products import Product, all_products
from benchmarks.results import Failure, Results
from benchmarks.rows import MIB, ROWS, Row


def main() -> int:
    products = all_products()
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description="Measures capd beside its peers.",
        epilog=f"Rows: {', '.join(ROWS)}. Products: {', '.join(products)}.",
    )
    parser.add_argument("--only", metavar="ROW,...", type=_some_of(ROWS), help="these rows")
    parser.add_argument(
        "--products", metavar="NAME,...", type=_some_of(products), help="these products"
    )
    parser.add_argument("--write", action="store_true", help="rewrite docs/performance.md's table")
    args = parser.parse_args()
    if args.write and (args.only or args.products):
        parser.error("--write records one whole run, so it takes neither --only nor --products")
    if sys.platform != "linux":
        parser.error("the benchmarks need Linux")

    rows = [ROWS[key] for key in args.only or ROWS]
    if os.geteuid() != 0 and not args.only:
        reason = "only root may read the memory of capd's sandboxes"
        if args.write:
            parser.error(f"--write records one whole run, and {reason}")
        print(f"Leaving out the memory rows: {reason}.", file=sys.stderr)
        rows = [row for row in rows if row.unit is not MIB]
    chosen = [products[name] for name in args.products or products]
    chosen = [product for product in chosen if any(product.has(row.adapter) for row in rows)]
    if not chosen:
        parser.error("none of these products does the work of these rows")

    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    try:
        machine = report.machine()
        page = f"{report.table(rows, chosen, _measure(rows, chosen))}\n\n{machine}"
        print(page)
        if args.write:
            report.write(page)
    except Failure as failure:
        print(f"error: {failure}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def _measure(rows: Sequence[Row], products: Sequence[Product]) -> Results:
    processes.adopt_orphans()
    pythons = {product.name: installing.python_for(product) for product in products}
    results: Results = {}
    for row in rows:
        # One row's products run back to back, so that they meet the machine in the same state.
        for product in products:
            if product.has(row.adapter):
                started = time.monotonic()
                series = running.measure(row, product, pythons[product.name])
                results.setdefault(row.key, {})[product.name] = series
                took = time.monotonic() - started
                figures = report.cell(row, series)
                print(f"[{took:3.0f} s] {row.key}, {product.name}: {figures}", file=sys.stderr)
    return results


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
