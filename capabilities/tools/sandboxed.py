"""A tool's function as a script that the session's own Python can run without capd."""

import ast
import builtins
import copy
import inspect
import itertools
import symtable
import sys
import textwrap
import types
from collections.abc import Iterator

from capd.capabilities.tools.function import FunctionTool
from capd.core import errors

RAISED = 3
"""The script's exit code when the function raised. Its stdout is the result or the error."""

# What the function prints goes to stderr, so that stdout is the result alone.
_RUNNER = f"""
def _capd_run(function):
    import inspect, json, os, sys
    args = json.load(sys.stdin)
    result = os.fdopen(os.dup(1), "w", encoding="utf-8", errors="replace")
    os.dup2(2, 1)
    try:
        value, code = function(**args), 0
        if inspect.iscoroutine(value):
            import asyncio
            value = asyncio.run(value)
        if isinstance(value, bytes):
            value = value.decode(errors="replace")
        if not (value is None or isinstance(value, str)):
            value = json.dumps(value, ensure_ascii=False, default=str)
    except BaseException as error:
        value, code = "%s: %s" % (type(error).__name__, error), {RAISED}
    result.write(value or "")
    result.flush()
    os._exit(code)
"""


def script_of(tool: FunctionTool) -> str:
    """The function with the imports and constants that it names, and nothing else of its file."""
    try:
        written = textwrap.dedent(inspect.getsource(tool.function))
        (definition,) = ast.parse(written).body
    except (OSError, TypeError, SyntaxError, ValueError):
        definition = None
    if not isinstance(definition, ast.FunctionDef | ast.AsyncFunctionDef):
        raise _refusal(tool, "its source cannot be found. Define it with `def`, in a file")
    # Arguments arrive checked and complete, so types and defaults, and what they name, can go.
    parameters = definition.args
    definition.decorator_list, definition.returns, parameters.defaults = [], None, []
    parameters.kw_defaults = [None] * len(parameters.kwonlyargs)
    for parameter in (*parameters.args, *parameters.kwonlyargs):
        parameter.annotation = None
    source = ast.unparse(_FStringsAsWritten(written).visit(copy.deepcopy(definition)))
    function = inspect.unwrap(tool.function)
    known = {**function.__globals__, **inspect.getclosurevars(function).nonlocals}
    needed = set(_globals(symtable.symtable(source, tool.name, "exec"))) - {definition.name}
    lines = [_recreate(tool, name, known[name]) for name in sorted(needed & set(known))]
    for node in ast.walk(definition):  # after `import urllib.parse`, the name is only `urllib`
        dotted = ast.unparse(node) if isinstance(node, ast.Attribute) else ""
        if dotted in sys.modules and dotted.partition(".")[0] in needed:
            lines.append(f"__import__({dotted!r})")
    if missing := needed - set(known) - set(vars(builtins)):
        raise _refusal(tool, f"it uses {min(missing)!r}, which is not defined")
    return "\n".join([*lines, source, _RUNNER, f"_capd_run({definition.name})"])


class _FStringsAsWritten(ast.NodeTransformer):
    """From 3.12 on, `ast.unparse` nests quotes in a way that an older Python cannot read."""

    def __init__(self, source: str) -> None:
        self._source = source

    def visit_JoinedStr(self, node: ast.JoinedStr) -> ast.AST:
        return ast.Name(f"({ast.get_source_segment(self._source, node)})")


def _globals(scope: symtable.SymbolTable) -> Iterator[str]:
    for inner in scope.get_children():
        yield from (symbol.get_name() for symbol in inner.get_symbols() if symbol.is_global())
        yield from _globals(inner)


def _recreate(tool: FunctionTool, name: str, value: object) -> str:
    if isinstance(value, types.ModuleType):
        return f"import {value.__name__} as {name}"
    home, original = getattr(value, "__module__", None), getattr(value, "__name__", None)
    if callable(value) and home and original and home != tool.function.__module__:
        # The session's Python may be older: pathlib._local, the home of Path, came with 3.13.
        packages = itertools.accumulate(home.split("."), "{}.{}".format)
        public = (one for one in packages if getattr(sys.modules.get(one), original, None) is value)
        return f"from {next(public, home)} import {original} as {name}"
    try:
        ast.literal_eval(repr(value))
    except (ValueError, SyntaxError):
        raise _refusal(
            tool, f"it uses {name!r}, which is no import or constant. Move that inside the function"
        ) from None
    return f"{name} = {value!r}"


def _refusal(tool: FunctionTool, why: str) -> errors.BadEnvironment:
    return errors.BadEnvironment(f"The tool {tool.name} cannot run in the sandbox: {why}.")
