"""A digest of a task's code: its class, and all of the author's that the class refers to.

It is taken from what is loaded, so comments, moved lines and other tasks leave it as it is.
"""

import contextlib
import datetime
import enum
import functools
import hashlib
import numbers
import re
import sys
import sysconfig
import types
import uuid
from collections import deque
from collections.abc import Iterator, Mapping
from pathlib import PurePath
from typing import Any

from capd.daemon.digests import digest

_LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
_PLAIN: tuple[type, ...] = (
    *(str, bytes, bytearray, numbers.Number, type(None), PurePath, range),
    *(datetime.date, datetime.time, datetime.timedelta, uuid.UUID),
)
_BOOKKEEPING = ("__module__", "__doc__", "__firstlineno__", "__dict__", "__weakref__")
_DERIVED = ("__pydantic_core_schema__", "__pydantic_parent_namespace__")  # they hold addresses
_MOST_DEPTH = 100


def of_class(task: type) -> str:
    return _Reader(task.__module__).read(task, frozenset(), 0)


class _Reader:
    def __init__(self, home: str) -> None:
        self._home = home
        self._seen: dict[int, tuple[object, str]] = {}  # the object too, so that its id stays its

    def read(self, value: Any, names: frozenset[str], depth: int) -> str:
        """`names` are those that the code which refers to it uses, and so a module's parts."""
        if isinstance(value, enum.Enum):
            return digest(
                type(value).__qualname__, value.name, self.read(value.value, names, depth + 1)
            )
        if isinstance(value, _PLAIN):
            return digest(hex(value) if type(value) is int else value)
        if depth > _MOST_DEPTH:
            return "deep"
        if isinstance(value, types.ModuleType):
            used = sorted(names & vars(value).keys()) if self._is_authors(value.__name__) else []
            inner = [self.read(vars(value)[name], names - {name}, depth + 1) for name in used]
            return digest(value.__name__, inner)
        if id(value) not in self._seen:
            self._seen[id(value)] = value, "again"
            parts = [self.read(part, names, depth + 1) for part in self._parts(value, depth)]
            ordered = sorted(parts) if isinstance(value, set | frozenset) else parts
            self._seen[id(value)] = value, digest(type(value).__qualname__, ordered)
        return self._seen[id(value)][1]

    def _parts(self, value: Any, depth: int) -> Iterator[object]:
        if isinstance(value, dict | types.MappingProxyType):
            yield from (part for pair in list(value.items()) for part in pair)
        elif isinstance(value, list | tuple | set | frozenset | deque):
            yield from value
        elif isinstance(value, types.CodeType):
            yield from (value.co_code, value.co_names, value.co_varnames, value.co_consts)
            yield value.co_exceptiontable
        elif isinstance(value, re.Pattern):
            yield from (value.pattern, value.flags)
        elif isinstance(value, types.FunctionType):
            yield from self._of_function(value, depth)
        elif isinstance(value, type):
            yield value.__qualname__
            if self._is_authors(value.__module__):
                yield value.__bases__
                yield {
                    name: one
                    for name, one in vars(value).items()
                    if name not in _BOOKKEEPING + _DERIVED
                }
        elif isinstance(value, property):
            yield value.fget
        elif isinstance(value, functools.partial):
            yield from (value.func, value.args, value.keywords)
        elif isinstance(value, functools.cached_property):
            yield value.func
        elif isinstance(value, types.MethodType):
            yield from (value.__func__, value.__self__)
        else:
            yield from self._of_object(value)

    def _of_function(self, function: types.FunctionType, depth: int) -> Iterator[object]:
        yield function.__qualname__
        yield vars(function).get("__wrapped__")
        if not self._is_authors(function.__globals__.get("__name__", "")):
            return
        yield from (function.__code__, function.__defaults__, function.__kwdefaults__)
        names = frozenset(_names_in(function.__code__))
        for name in sorted(names & function.__globals__.keys()):
            yield self.read(function.__globals__[name], names, depth + 1)
        for name in sorted(names & sys.modules.keys()):  # as `import` inside it names them
            if self._is_authors(name):
                yield self.read(sys.modules[name], names, depth + 1)
        for cell in function.__closure__ or ():
            with contextlib.suppress(ValueError):  # it is empty
                yield self.read(cell.cell_contents, names, depth + 1)

    def _of_object(self, value: object) -> Iterator[object]:
        with contextlib.suppress(Exception):  # an author's object may do anything when read
            yield getattr(value, "__wrapped__", None)
            if self._is_authors(type(value).__module__) or type(value) is types.SimpleNamespace:
                slots = getattr(value, "__slots__", ())
                yield from (type(value), getattr(value, "__dict__", None))
                yield [getattr(value, name) for name in slots]
            elif isinstance(value, Mapping) and type(value).__module__ == "collections":
                yield dict(value)
            elif type(value).__module__ == "numpy":
                yield from _of_array(value)
            elif type(value).__module__.partition(".")[0] != "capd":
                yield _settings_of(value)

    def _is_authors(self, module: str) -> bool:
        file = getattr(sys.modules.get(module), "__file__", None)
        if module.partition(".")[0] == self._home.partition(".")[0] != "capd":
            return True  # even in a package that has been installed
        if module == self._home:
            return True
        return (
            bool(file) and module.split(".")[0] != "capd" and not str(file).startswith(_LIBRARIES)
        )


def _of_array(array: Any) -> Iterator[object]:
    yield from (str(array.dtype), array.shape)
    yield array.tolist() if array.dtype.hasobject else hashlib.sha256(array.tobytes()).digest()


def _settings_of(value: object) -> dict[str, object]:
    """What a library's object, such as a template, shows as plain data."""
    slots = (name for kind in type(value).__mro__ for name in vars(kind).get("__slots__", ()))
    names = sorted({*getattr(value, "__dict__", ()), *slots})
    shown = {name: getattr(value, name, None) for name in names if not name.startswith("_")}
    return {name: one for name, one in shown.items() if isinstance(one, _PLAIN)}


def _names_in(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names_in(constant)
