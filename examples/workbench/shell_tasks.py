"""The workbench's shell tasks. Each scene is drawn from the session's seed."""

import gzip
import json
import re
import runpy
from pathlib import Path
from typing import Annotated

from msgspec import Meta

import capd

HERE = Path(__file__).parent
SHOP = HERE / "shop"

# For each function: the faults that it can be given, as its right text and the wrong one.
FAULTS = {
    "pricing.line_total": [("quantity >= 12", "quantity > 12"), ("total - total", "total + total")],
    "pricing.apply_coupon": [("max(total", "min(total"), ("total - coupon", "total + coupon")],
    "pricing.split_bill": [("person < extra", "person <= extra"), ("share + 1", "share - 1")],
    "shipping.boxes_needed": [("per_box - 1", "per_box + 1")],
    "shipping.postage": [("total >= 5000", "total > 5000"), ("grams // 10", "grams * 10")],
    "stock.to_reorder": [("level < minimum", "level <= minimum")],
    "stock.allocate": [("min(wanted", "max(wanted"), ("available -= ", "available += ")],
}

# Prints one line of results for each function. It is never told what they should be.
PROBE = """
import importlib, json, sys
calls, report, sys.stdout = json.load(sys.stdin), sys.stdout, sys.stderr
sys.path.append("/workspace")
for name, cases in calls.items():
    module, function = name.split(".")
    try:
        function = getattr(importlib.import_module("shop." + module), function)
        print(name, json.dumps([function(*case) for case in cases]), file=report)
    except Exception:
        pass
"""


class RepairShop(capd.Task):
    """Repair a small repository. Hidden tests grade it."""

    faults: Annotated[int, Meta(ge=1, le=len(FAULTS))] = 2

    async def setup(self, s):
        patterns = ("*.md", "*/*.py")
        paths = [path for pattern in patterns for path in sorted(SHOP.glob(pattern))]
        sources = {str(path.relative_to(SHOP)): path.read_text() for path in paths}
        self.broken = self.rng.sample(list(FAULTS), self.faults)
        for name in self.broken:
            path = f"shop/{name.partition('.')[0]}.py"
            sources[path] = sources[path].replace(*self.rng.choice(FAULTS[name]))
        for path, source in sources.items():
            await s.files.write(path, source)
        return (
            "Some functions in /workspace/shop no longer do what their docstrings say. Repair "
            "them. README.md says how to run the tests; other tests will judge your work."
        )

    async def grade(self, s, answer):
        # The agent's code runs in a clean room and is judged out here, by what it returns. So it
        # gains nothing by exiting with 0, or by replacing Python or a module.
        calls = self.hidden_calls()
        async with s.clean_room() as room:
            python = ["python3", "-I", "-X", "pycache_prefix=/tmp/cache"]  # no stale bytecode
            probe = await room.shell.run(
                [*python, "-c", PROBE], stdin=json.dumps(calls), timeout=30
            )
        lines = probe.stdout.splitlines()
        wrong = [name for name, cases in calls.items() if expected(name, cases) not in lines]
        if spoiled := [name for name in wrong if name not in self.broken]:
            return capd.Grade(0, reason=f"These worked before and fail now: {', '.join(spoiled)}.")
        return capd.Grade(parts=[capd.Part(name, name not in wrong) for name in self.broken])

    async def solve(self, s):
        search = (HERE / "repair_search.py").read_text()
        result = await s.shell.run(["python3", "-B", "-"], stdin=search)
        return f"{result.exit_code} tests fail."

    def hidden_calls(self):
        """Random arguments, with every boundary among them."""
        draw = self.rng.randint
        return {
            "pricing.line_total": [(draw(10, 9999), quantity) for quantity in range(40)],
            "pricing.apply_coupon": [(draw(1, 999), coupon) for coupon in range(0, 1500, 50)],
            "pricing.split_bill": [(draw(0, 9999), people) for people in range(1, 30)],
            "shipping.boxes_needed": [(items, draw(1, 12)) for items in range(40)],
            "shipping.postage": [(draw(10, 9999), total) for total in (0, 4999, 5000, 5001, 9999)],
            "stock.to_reorder": [
                ({f"item{draw(0, 9999)}-{level}": level for level in range(12)}, minimum)
                for minimum in range(12)
            ],
            "stock.allocate": [(left, [draw(1, 9) for _ in range(6)]) for left in range(40)],
        }


def expected(name, cases):
    """The line that the probe prints for a function that is right."""
    module, function = name.split(".")
    reference = runpy.run_path(str(SHOP / "shop" / f"{module}.py"))[function]
    return f"{name} {json.dumps([reference(*case) for case in cases])}"


class SearchLogs(capd.Task):
    """Answer a question from rotated web server logs, some of them compressed."""

    requests: Annotated[int, Meta(ge=0, le=100_000)] = 2000

    async def setup(self, s):
        rng = self.rng
        clients = [f"10.{n >> 16}.{n >> 8 & 255}.{n & 255}" for n in rng.sample(range(1 << 24), 30)]
        self.culprit, decoy, *others = clients
        most = rng.randint(30, 60)
        logs = [[], [], [], []]
        # The decoy leads in the files that are not compressed, and has the most requests of all.
        errors = [(self.culprit, most, logs[1:]), (decoy, most - rng.randint(1, 5), logs[:2])]
        errors += [(client, rng.randint(0, 20), logs) for client in others]
        for client, count, places in errors:
            for _ in range(count):
                rng.choice(places).append((client, rng.choice((500, 502, 503))))
        for client in rng.choices([*clients, decoy, decoy], k=self.requests):
            rng.choice(logs).append((client, rng.choice((200, 200, 200, 301, 404))))
        for age, name in enumerate(("log", "log.1", "log.2.gz", "log.3.gz")):
            rng.shuffle(logs[age])
            data = "".join(
                f"{client} - - [{14 - age}/Mar/2025:{n * 24 // len(logs[age]):02}:00:00 +0000] "
                f'"GET /item/{rng.randint(1, 999)} HTTP/1.1" {status} {rng.randint(200, 900)}\n'
                for n, (client, status) in enumerate(logs[age])
            ).encode()
            packed = gzip.compress(data, mtime=0) if name.endswith(".gz") else data
            await s.files.write(f"logs/access.{name}", packed)
        return (
            "/workspace/logs holds a web server's access logs. Over all of them, which client got "
            "the most responses with a 5xx status? Answer with its IP address and no other."
        )

    async def grade(self, s, answer):
        return float(set(re.findall(r"\d+(?:\.\d+){3,}", answer)) == {self.culprit})

    async def solve(self, s):
        result = await s.shell.run(
            "gzip -dcf logs/* | awk '$9 ~ /^5/ {print $1}' | sort | uniq -c | sort -rn"
        )
        return result.stdout.split()[1]


class RemoveDuplicates(capd.Task):
    """Tidy a folder whose awkward file names trip up a careless script."""

    originals: Annotated[int, Meta(ge=1, le=100)] = 8

    async def setup(self, s):
        rng = self.rng
        folders = ("inbox", "2024 trip", "old/backup")
        stems = ("scan", "my photo", "-draft", "it's $5", "copy (2)", "café")
        numbers = iter(rng.sample(range(1000), 3 * self.originals))
        self.kept, self.copies = {}, []
        for index in range(self.originals):
            content = rng.randbytes(256)  # all of one size, so that only the content tells
            first, *copies = sorted(
                f"archive/{rng.choice(folders)}/{rng.choice(stems)} {next(numbers)}.dat"
                for _ in range(rng.randint(1 if index else 2, 3))
            )
            self.kept[first] = content
            self.copies += copies
            for path in (first, *copies):
                await s.files.write(path, content)
        return (
            "Some files under /workspace/archive have the same content. Of each such set, keep the "
            "one whose path sorts first, byte by byte, and delete the rest. Change nothing else."
        )

    async def grade(self, s, answer):
        # No program of the session's runs here. A missing file raises FileError, which scores 0.
        for path, content in self.kept.items():
            if await s.files.read(path) != content:
                return capd.Grade(0, reason=f"{path} was changed.")
        left = [path for path in self.copies if await s.files.exists(path)]
        return capd.Grade(1 - len(left) / len(self.copies), reason=f"Copies left: {len(left)}.")

    async def solve(self, s):
        result = await s.shell.run("find archive -type f -exec sha256sum -z {} +")
        rows = sorted(row.split("  ", 1) for row in result.stdout.split("\0")[:-1])
        first = dict(reversed(rows))
        copies = [path for digest, path in rows if path != first[digest]]
        await s.shell.run(["rm", "--", *copies])
        return f"Deleted {len(copies)} copies."
