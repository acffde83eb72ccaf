"""What makes `prepare` run again, and what does not."""

import os
import subprocess
import sys
import types

import pytest

from capd.daemon.bases import code_stamp

SOURCE = """
import collections, dataclasses, datetime, decimal, enum, logging, re, string
import numpy, pydantic

class Pin(pydantic.BaseModel):
    version: str = "v1"

@dataclasses.dataclass
class Mirror:
    hosts: set = dataclasses.field(default_factory=lambda: {"a", "b", "c", "d1"})

class Kind(enum.Enum):
    ONE = frozenset("uvwxyz")

VALUES = [
    string.Template("install t1"), datetime.date(2021, 1, 1), decimal.Decimal("1.5"),
    numpy.arange(2000), collections.deque(["q1"]), re.compile("x" * 300 + "r1"),
    logging.getLogger("ours"), object(),
]

class Task:
    pin: Pin

    def prepare(self):
        return VALUES, Mirror, Kind.ONE
"""
PRINT = "\nfrom capd.daemon.bases import code_stamp; print(code_stamp.of_class(Task))"


def stamp(source):
    module = types.ModuleType("authors")
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "authors", module)
        exec(source, vars(module))
        return code_stamp.of_class(module.Task)


@pytest.mark.parametrize("old", ["v1", "d1", "t1", "2021", "1.5", "2000", "q1", "r1", "uvwxyz"])
def test_a_changed_value_changes_it(old):
    assert stamp(SOURCE) == stamp(f"# A comment.\n{SOURCE}")
    assert stamp(SOURCE) != stamp(SOURCE.replace(old, f"{old[:-1]}7"))


def test_it_is_the_same_in_every_process():
    one, other = (
        subprocess.check_output(
            [sys.executable, "-c", SOURCE + PRINT], env={**os.environ, "PYTHONHASHSEED": seed}
        )
        for seed in "12"
    )
    assert one == other
