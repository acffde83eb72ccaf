"""What `capd check` is told of a task: what setup stored, and what outlives its session.

It runs in a task's worker, and only when it is asked for.
"""

import contextlib
import datetime
import decimal
import enum
import fractions
import hashlib
import inspect
import itertools
import json
import os
import random
import sys
import types
import uuid
from collections import deque
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePath
from typing import Any

from capd.daemon.workers import host_files
from capd.environment.task import Task

_MOST_VALUES = 20_000
_MOST_DEPTH = 12
_MOST_CHARACTERS = 16_384
_AS_TEXT = (
    *(PurePath, uuid.UUID, decimal.Decimal, fractions.Fraction, enum.Enum, complex, range),
    *(datetime.date, datetime.time, itertools.count),
)


def inspect_task(task: Task) -> str:
    """The JSON of an InspectTaskResponse."""
    own = {name: value for name, value in vars(task).items() if name not in Task.__annotations__}
    report = {
        "stored": {name: _Plain().of(value) for name, value in own.items()},
        "shared": {name: _digest(json.dumps(_Plain().of(value))) for name, value in _shared(task)},
        "code": _digest(repr(list(_methods(type(task))))),
        "host_files": host_files.carried_over(),
        "allows": _Plain().of(getattr(task, "check_allows", {})),
    }
    return json.dumps(report)


class _Plain:
    """Any value as JSON that does not depend on addresses or on the order of a set."""

    def __init__(self) -> None:
        self._left = _MOST_VALUES

    def of(self, value: Any, depth: int = 0) -> Any:
        self._left -= 1
        if isinstance(value, _AS_TEXT):
            return str(value)
        if isinstance(value, int | float | None):
            return value if not isinstance(value, int) or value.bit_length() < 4096 else hex(value)
        if isinstance(value, bytes | bytearray):
            try:
                value = value.decode()
            except UnicodeDecodeError:
                return _digest(bytes(value))
        if isinstance(value, str):
            return value if len(value) <= _MOST_CHARACTERS else _digest(value)
        if depth < _MOST_DEPTH and self._left > 0:
            with contextlib.suppress(Exception):  # an author's object may do anything when read
                return self._inside(value, depth + 1)
        return f"<{type(value).__name__}>"

    def _inside(self, value: Any, depth: int) -> Any:
        kind = type(value)
        if isinstance(value, random.Random):
            return _digest(repr(value.getstate()))
        if isinstance(value, Mapping):
            pairs = itertools.islice(value.items(), self._left)
            return {str(self.of(key, depth)): self.of(item, depth) for key, item in pairs}
        if isinstance(value, set | frozenset) and len(value) <= self._left:
            return sorted((self.of(item, depth) for item in value), key=json.dumps)
        if isinstance(value, list | tuple | deque):
            return [self.of(item, depth) for item in itertools.islice(value, self._left)]
        if kind.__module__ == "numpy":
            return self.of(value.tolist() if value.size <= self._left else value.tobytes(), depth)
        # Handles, such as a process or a terminal, differ in every session and are no state.
        if kind.__module__.startswith("capd.") or callable(value):
            return f"<{kind.__name__}>"
        if isinstance(value, types.ModuleType):
            return f"<{value.__name__}>"
        if kind.__module__.partition(".")[0] in sys.stdlib_module_names - {"types"}:
            return f"<{kind.__name__}>"
        fields = vars(value) if hasattr(value, "__dict__") else None
        return self.of(fields or {name: getattr(value, name) for name in kind.__slots__}, depth)


def _methods(kind: type) -> Iterator[tuple[str, str, int]]:
    """Where a task's code stands. Tasks that a loop made from one class have the same."""
    for base in kind.__mro__:
        for name, member in vars(base).items():
            function = inspect.unwrap(member) if callable(member) else getattr(member, "fget", None)
            if code := getattr(function, "__code__", None):
                yield name, code.co_filename, code.co_firstlineno


def _shared(task: Task) -> Iterator[tuple[str, Any]]:
    """The variables of the author's modules and classes, which every session of a worker sees."""
    file = getattr(sys.modules.get(type(task).__module__), "__file__", None)
    folder = f"{Path(file).parent}{os.sep}" if file else None
    yield "os.environ", dict(os.environ)
    for module in list(sys.modules.values()):
        path = getattr(module, "__dict__", {}).get("__file__")
        if not (folder and isinstance(path, str) and path.startswith(folder)):
            continue
        if "site-packages" in path[len(folder) :] or module.__name__.startswith("capd."):
            continue
        for name, value in list(vars(module).items()):
            if isinstance(value, type) and value.__module__ == module.__name__:
                members = vars(value).items()
                yield from ((f"{name}.{key}", one) for key, one in members if key[:2] != "__")
            elif not name.startswith("__"):
                yield name, value


def _digest(data: str | bytes) -> str:
    raw = data.encode(errors="replace") if isinstance(data, str) else data
    return f"<sha256 {hashlib.sha256(raw).hexdigest()[:16]}>"
