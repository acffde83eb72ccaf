"""Snippets for an agent that has no shell: calls with literal arguments, read and never run."""

import ast
from typing import Any

from capd.core import errors
from capd.harnesses.pyautogui.gui import Gui

LIMITS = "Write only calls of pyautogui and time.sleep, with literal arguments: no loops or names."

_MODULES = ("pyautogui", "pyperclip", "time")
_MOST_CHARACTERS = 30_000
_MOST_CALLS = 200


async def run(code: str, gui: Gui) -> str:
    """What the calls returned."""
    if len(code) > _MOST_CHARACTERS:
        raise errors.LimitExceeded(f"A snippet has at most {_MOST_CHARACTERS} characters.")
    try:
        statements = ast.parse(code).body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise errors.InvalidArgument(f"That is not Python: {error}.") from None
    calls = [call for statement in statements if (call := _call_in(statement))]
    if len(calls) > _MOST_CALLS:
        raise errors.LimitExceeded(f"A snippet makes at most {_MOST_CALLS} calls.")
    # The result holds a screenshot anyway.
    values = [await gui.call(*call) for call in calls if call[0] != "screenshot"]
    return "\n".join(str(value)[:_MOST_CHARACTERS] for value in values if value is not None)


def _call_in(statement: ast.stmt) -> tuple[str, list[Any], dict[str, Any]] | None:
    match statement:
        case ast.Import() | ast.Pass() | ast.Expr(ast.Constant()):
            return None
        case ast.Assign([ast.Attribute(ast.Name("pyautogui"))]):  # FAILSAFE, PAUSE
            return None
        case ast.Expr(ast.Call(ast.Name("print"), [ast.Call() as inner], [])):
            return _call_in(ast.copy_location(ast.Expr(inner), statement))
        case ast.Expr(ast.Call(ast.Attribute(ast.Name(module), name), args, keywords)) if (
            module in _MODULES
        ):
            try:
                named = {str(word.arg): ast.literal_eval(word.value) for word in keywords}
                return name, [ast.literal_eval(arg) for arg in args], named
            except (ValueError, TypeError, RecursionError):
                pass
    raise errors.InvalidArgument(f"Line {statement.lineno} cannot run, so nothing ran. {LIMITS}")
