"""A factory as source code, for another interpreter, which cannot load the environment file."""

import ast
import inspect
import symtable
from collections.abc import Callable
from pathlib import Path
from typing import Any

from capd.core import errors

_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_REMEDY = 'Define it at the top level of its file, or name it as "FILE.py:FUNCTION".'


def of_file(target: str) -> tuple[str, str, str]:
    """The file, its code and the factory's name, from "FILE.py:FUNCTION"."""
    name, _, function = target.rpartition(":")
    file = Path(name).resolve()
    try:
        return str(file), file.read_text(), function
    except OSError as error:
        raise errors.NotFound(
            f"The factory's file {file} cannot be read: {error.strerror}."
        ) from None


def of_factory(factory: Callable[..., Any]) -> tuple[str, str, str]:
    """The file, only those of its statements that the factory needs, and its expression."""
    try:
        file = inspect.getfile(factory)
        source = Path(file).read_text().split("\n")
    except (TypeError, OSError):
        raise errors.InvalidArgument(
            f"With python=, a factory travels as source, and {factory!r:.80} has none. {_REMEDY}"
        ) from None
    module = ast.parse("\n".join(source))
    expression = _expression(factory, module)
    needed: set[ast.stmt] = set()
    names, seen = _names_in(expression) | {"annotations"}, set()
    while names:
        seen.add(name := names.pop())
        for statement in module.body:
            if name in _defined_by(statement):
                needed.add(statement)
                names |= _names_in(statement) - seen
    lines = [""] * len(source)  # each keeps its number, for the sake of errors
    for statement in needed:
        first = min(n.lineno for n in [statement, *getattr(statement, "decorator_list", [])])
        lines[first - 1 : statement.end_lineno] = source[first - 1 : statement.end_lineno]
    return file, "\n".join(lines), ast.unparse(expression)


def _expression(factory: Any, module: ast.Module) -> ast.expr:
    if factory.__qualname__.isidentifier():
        return ast.Name(factory.__qualname__, ast.Load())
    if factory.__name__ == "<lambda>" and not factory.__closure__:
        line = factory.__code__.co_firstlineno
        found = [n for n in ast.walk(module) if isinstance(n, ast.Lambda) and n.lineno == line]
        if len(found) == 1:
            return found[0]
    raise errors.InvalidArgument(
        f"With python=, a factory travels as its source, and {factory.__qualname__} cannot stand "
        f"alone. {_REMEDY}"
    )


def _names_in(node: ast.AST) -> set[str]:
    """The globals that it uses."""
    names: set[str] = set()
    scopes = [symtable.symtable(ast.unparse(node), "<factory>", "exec")]
    while scopes:
        scope = scopes.pop()
        scopes += scope.get_children()
        names |= {s.get_name() for s in scope.get_symbols() if s.is_global() and s.is_referenced()}
    return names


def _defined_by(node: ast.AST) -> set[str]:
    if isinstance(node, _SCOPES):
        return {node.name}
    if isinstance(node, ast.alias):
        return {node.asname or node.name.partition(".")[0]}
    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        return {node.id}
    if isinstance(node, ast.comprehension):
        return set()
    return set().union(*map(_defined_by, ast.iter_child_nodes(node)))
