"""Reading a tool from an author's function."""

import inspect
import re
import typing
from collections.abc import Callable
from typing import Annotated, Any

import msgspec

from capd.capabilities.tools.function import FunctionTool
from capd.client.session import Session
from capd.core.arguments import Arguments
from capd.core.errors import InvalidArgument
from capd.core.limits import require_positive
from capd.environment.task import Task

_UNTYPED: dict[str, type] = {"s": Session, "session": Session, "task": Task}
_STATED = (
    "description",
    "gt",
    "ge",
    "lt",
    "le",
    "multiple_of",
    "min_length",
    "max_length",
    "pattern",
)


def tool_of(
    function: Callable[..., Any],
    name: str | None,
    description: str | None,
    timeout: float,
    sandbox: bool,
) -> FunctionTool:
    if not inspect.isroutine(function):
        raise InvalidArgument(
            f"@env.tool goes on a function, not {function!r:.80}. Its settings are keywords."
        )
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise InvalidArgument(f"The tool {function.__name__} must return its result, not yield it.")
    name = function.__name__ if name is None else name
    if not isinstance(name, str) or not re.fullmatch(r"[a-zA-Z_][a-zA-Z0-9_-]{0,63}", name):
        raise InvalidArgument(
            f"A tool's name is up to 64 ASCII letters, digits, '_' and '-', not {name!r}."
        )
    require_positive(f"The timeout of the tool {name}", timeout)
    if not (description := description or inspect.getdoc(function)):
        raise InvalidArgument(f"The tool {name} needs a docstring, which the model will read.")
    try:
        hints = typing.get_type_hints(function, include_extras=True)
    except NameError as error:
        raise InvalidArgument(f"Define the types of the tool {name} above it: {error}.") from None

    types: dict[str, Any] = {}
    defaults: dict[str, Any] = {}
    provided: dict[type, str] = {}
    for parameter in inspect.signature(function).parameters.values():
        hint = hints.get(parameter.name, _UNTYPED.get(parameter.name))
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise InvalidArgument(f"The tool {name} takes named arguments only, not {parameter}.")
        if hint is None:
            raise InvalidArgument(
                f"The tool {name} needs a type for each argument, as in `{parameter.name}: str`."
            )
        if isinstance(hint, type) and issubclass(hint, Session | Task):
            provided[Session if issubclass(hint, Session) else Task] = parameter.name
            continue
        types[parameter.name] = _with_bounds(hint)
        if parameter.default is not parameter.empty:
            defaults[parameter.name] = parameter.default
    if provided and sandbox:
        raise InvalidArgument(
            f"The tool {name} runs in the sandbox, so it can take neither the session nor the task."
        )
    if Session in provided and not inspect.iscoroutinefunction(function):
        raise InvalidArgument(f"The tool {name} takes the session, so write it with `async def`.")
    return FunctionTool(
        name,
        description,
        function,
        Arguments(f"the tool {name}", types, defaults),
        timeout,
        in_sandbox=sandbox,
        session_parameter=provided.get(Session),
        task_parameter=provided.get(Task),
    )


def _with_bounds(hint: Any) -> Any:
    """msgspec would pass over what pydantic's `Field` says in an `Annotated`, bounds included."""
    stated = {
        name: getattr(item, name)
        for note in getattr(hint, "__metadata__", ())
        if not isinstance(note, msgspec.Meta)
        for item in (note, *getattr(note, "metadata", ()))
        for name in _STATED
        if getattr(item, name, None) is not None
    }
    if not stated:
        return hint
    meta, options = msgspec.Meta(**stated), typing.get_args(hint.__origin__)
    if options[1:] == (type(None),) and hint.__origin__ == options[0] | None:
        return Annotated[options[0], meta] | None  # msgspec takes no bound on a union
    return Annotated[hint, meta]
