"""The Python surface as text: each public name, and each class that one of them hands out."""

import ast
import dataclasses
import enum
import functools
import importlib
import inspect
import re
import sys
import types
from pathlib import PurePath

MODULES = (
    "capd",
    "capd.sync",
    "capd.graders",
    "capd.capabilities",
    "capd.capabilities.robot",
    "capd.capabilities.robot.conformance",
    "capd.capabilities.robot.so101",
    "capd.capabilities.robot.spaces",
    "capd.capabilities.screen.actions",
    "capd.harnesses",
    "capd.harnesses.ssh",
    "capd.evals",
    "capd.evals.robot",
    "capd.gym",
    "capd.rollouts",
    "capd.training",
)

# These have a public name, for annotations and isinstance, but only capd makes them.
_NOT_CONSTRUCTED = {
    *("capd.Checkpoint", "capd.Daemon", "capd.Session", "capd.harnesses.Kit"),
    *("capd.evals.Episode", "capd.evals.Run", "capd.evals.Score"),
    *("capd.rollouts.Group", "capd.rollouts.Rollout", "capd.training.Result"),
    "capd.capabilities.robot.so101.Pose",
}
# The wire has a pin of its own, and only built-in capabilities pass an `Encoded`.
_UNPINNED = ("capd.protos", "capd.core.encoded")
_PROTOCOLS = {
    *("__aenter__", "__aiter__", "__await__", "__call__"),
    *("__enter__", "__getitem__", "__iter__", "__len__"),
}


def lines():
    return _Describer(MODULES).lines()


def parameters(function):
    """Its signature without annotations, whose spelling differs between versions of Python."""
    listed = list(inspect.signature(function).parameters.values())
    if listed and listed[0].name in ("self", "cls") and listed[0].default is listed[0].empty:
        del listed[0]
    plain = [one.replace(annotation=one.empty, default=_default(one.default)) for one in listed]
    return str(inspect.Signature(plain))


class _Describer:
    def __init__(self, modules):
        self.exports = {
            f"{name}.{member}": getattr(module, member)
            for name in modules
            for module in [importlib.import_module(name)]
            for member in sorted(module.__all__)
        }
        # A class that is only handed out is named without its module, which is private.
        self.names = {v: k for k, v in reversed(self.exports.items()) if inspect.isclass(v)}
        self.handed_out = []

    def lines(self):
        for name, value in self.exports.items():
            if inspect.isclass(value) and self.names[value] != name:
                yield f"{name} is {self.names[value]}"
            elif inspect.isclass(value):
                yield from self.of_class(name, value, constructed=name not in _NOT_CONSTRUCTED)
            elif inspect.isfunction(value):
                yield self.of_function(name, inspect.unwrap(value))
            else:
                yield name
        found = []
        for cls in self.handed_out:  # it grows meanwhile
            found.append(list(self.of_class(self.names[cls], cls, constructed=False)))
        for described in sorted(found):
            yield from described

    def of_class(self, name, cls, constructed):
        yield f"class {name}"
        for base in cls.__mro__[1:]:
            if self.names.get(base, "").startswith("capd.") or _is_promised_base(base):
                yield f"{name} is a {self.names.get(base, base.__name__)}"
        members, inherited = {}, set()
        for base in filter(_is_ours, reversed(cls.__mro__)):
            members |= {member: (base, node) for member, node in _members(base).items()}
            if base is not cls and self.names.get(base, "").startswith("capd."):
                inherited |= set(members)
        if constructed and (dataclasses.is_dataclass(cls) or "__init__" in members):
            yield name + parameters(cls.__init__)
        elif constructed and "__new__" in members:
            yield name + parameters(cls.__new__)
        for member, (base, node) in sorted(members.items()):
            if member not in inherited and (not member.startswith("_") or member in _PROTOCOLS):
                yield self.of_member(f"{name}.{member}", base, vars(base).get(member), node)

    def of_member(self, name, base, value, node):
        if isinstance(value, staticmethod | classmethod):
            return self.of_function(name, inspect.unwrap(value.__func__))
        if inspect.isfunction(value):
            return self.of_function(name, inspect.unwrap(value))
        if isinstance(value, enum.Enum):
            return f"{name} = {value.value!r}"
        kind = getattr(node, "annotation", None) or getattr(node, "returns", None)
        return name + self.annotation(": ", kind, base.__module__)

    def of_function(self, name, function):
        awaited = "await " if inspect.iscoroutinefunction(function) else ""
        node = _functions(function.__module__)[function.__code__.co_firstlineno]
        returns = self.annotation(" -> ", node.returns, function.__module__)
        for argument in ast.walk(node.args):  # for callbacks' arguments, and typed **options
            self.annotation("", getattr(argument, "annotation", None), function.__module__)
        return f"{awaited}{name}{parameters(function)}{returns}"

    def annotation(self, lead, node, module):
        if node is None:
            return ""
        text = re.sub("['\"]", "", ast.unparse(node))
        for dotted in re.findall(r"[A-Za-z_][\w.]*", text):
            self.note(_resolve(dotted, module))
        return lead + text

    def note(self, value):
        if inspect.isclass(value) and _is_ours(value) and value not in self.names:
            taken = value.__name__ in self.names.values()
            home = f"{value.__module__.rpartition('.')[2]}." if taken else ""
            self.names[value] = home + value.__name__
            self.handed_out.append(value)
        for argument in getattr(value, "__args__", ()):  # of an alias
            self.note(argument)


def _is_ours(cls):
    module = getattr(cls, "__module__", "")
    return module.startswith("capd.") and not module.startswith(_UNPINNED)


def _is_promised_base(cls):
    package = cls.__module__.partition(".")[0]
    return package in ("builtins", "gymnasium") and cls not in Exception.__mro__


class _Text(str):
    __repr__ = str.__str__


def _default(value):
    plain = str | bytes | int | float | tuple | types.NoneType
    if value is inspect.Parameter.empty or isinstance(value, plain):
        return value
    return str(value) if isinstance(value, PurePath) else _Text("...")


@functools.cache
def _tree(module):
    return ast.parse(inspect.getsource(sys.modules[module]))


@functools.cache
def _functions(module):
    """By their first line, which is that of a decorator if they have one."""
    return {
        (node.decorator_list or [node])[0].lineno: node
        for node in ast.walk(_tree(module))
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
    }


def _members(cls):
    """What its source defines: in its body, and on `self`."""
    body = next(
        node
        for node in ast.walk(_tree(cls.__module__))
        if isinstance(node, ast.ClassDef) and node.name == cls.__name__
    )
    members = {}
    for node in ast.walk(body):
        on_self = isinstance(node, ast.Attribute) and getattr(node.value, "id", "") == "self"
        if on_self and isinstance(node.ctx, ast.Store):
            members[node.attr] = node
    for node in ast.walk(body):
        if isinstance(node, ast.AnnAssign) and getattr(node.target, "attr", "") in members:
            members[node.target.attr] = node
    for node in body.body:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            if not any(getattr(one, "attr", "") == "setter" for one in node.decorator_list):
                members[node.name] = node
        elif isinstance(node, ast.AnnAssign):
            members[node.target.id] = node
        elif isinstance(node, ast.Assign):
            names = [one for target in node.targets for one in ast.walk(target)]
            members |= {one.id: node for one in names if isinstance(one, ast.Name)}
    return members


def _resolve(dotted, module):
    """What a name in an annotation means, even if only a type checker imports it."""
    first, *rest = dotted.split(".")
    value = vars(sys.modules[module]).get(first)
    if value is None:
        for node in ast.walk(_tree(module)):
            ours = isinstance(node, ast.ImportFrom) and node.module.startswith("capd.")
            if ours and first in [alias.name for alias in node.names]:
                value = getattr(importlib.import_module(node.module), first)
    return functools.reduce(lambda one, name: getattr(one, name, None), rest, value)
