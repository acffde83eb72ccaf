"""The reference solution of repair_shop, run in the session: it tries one-token changes to the
source, and keeps each that makes fewer of the repository's own tests fail."""

import io
import sys
import tokenize
import unittest
from pathlib import Path

CONFUSABLE = [("<", "<=", ">", ">="), ("+", "-"), ("*", "//"), ("+=", "-="), ("min", "max")]


def failures():
    for name in [name for name in sys.modules if name.startswith(("shop", "test_"))]:
        del sys.modules[name]
    result = unittest.TestLoader().discover("tests").run(unittest.TestResult())
    return len(result.failures) + len(result.errors)


def variants(source):
    lines = source.splitlines(keepends=True)
    for token in tokenize.generate_tokens(io.StringIO(source).readline):
        (row, start), (_, end) = token.start, token.end
        for group in CONFUSABLE:
            for other in group if token.string in group else ():
                line = token.line[:start] + other + token.line[end:]
                yield "".join([*lines[: row - 1], line, *lines[row:]])


def repair():
    failing = failures()
    for path in sorted(Path("shop").glob("*.py")):
        best, tried = path.read_text(), None
        while failing and best != tried:
            tried = best
            for variant in variants(tried):
                path.write_text(variant)
                if (count := failures()) < failing:
                    best, failing = variant, count
                    break
        path.write_text(best)
    return failing


if __name__ == "__main__":
    sys.exit(repair())
