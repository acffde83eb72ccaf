"""From `--agent` and its arguments to something that can be called."""

import contextlib
import functools
import inspect
import json
import typing
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, cast

import msgspec

from capd.core import blame, errors, plugins
from capd.core.modules import run_as_module
from capd.evals.plan import AgentRecord, Source
from capd.evals.secrets import Secrets
from capd.harnesses.agents.base import Agent

_Parameter = inspect.Parameter
_POSITIONAL = (_Parameter.POSITIONAL_ONLY, _Parameter.POSITIONAL_OR_KEYWORD)
_KEYWORD = (_Parameter.POSITIONAL_OR_KEYWORD, _Parameter.KEYWORD_ONLY)


class FlagText(str):
    """A value from the command line. It takes the type of the parameter that it is for."""


async def open_agent(
    agent: str | Callable[..., Any],
    args: Mapping[str, Any],
    secrets: Secrets,
    stack: contextlib.AsyncExitStack,
) -> tuple[Agent, AgentRecord]:
    """What a factory holds open, `stack` closes."""
    source = None
    if not isinstance(agent, str):
        if not callable(agent):
            raise errors.InvalidArgument(
                f"An agent is a name or an `async def agent(session, prompt)`, not {agent!r:.80}."
            )
        while isinstance(agent, functools.partial) and not agent.args:
            args = {**agent.keywords, **args}
            agent = agent.func
        name, function = _name_of(agent), agent
    elif not _names_a_file(agent):
        return await _from_factory(agent, args, secrets, stack)
    else:
        name, (function, source) = agent, _from_file(agent)
    keywords = _keywords(name, function, ("session", "prompt"), args)
    bound = functools.partial(function, **keywords) if keywords else function
    return bound, AgentRecord(name, secrets.mask(keywords), source)


async def _from_factory(
    spec: str, args: Mapping[str, Any], secrets: Secrets, stack: contextlib.AsyncExitStack
) -> tuple[Agent, AgentRecord]:
    kind, _, value = spec.partition(":")
    if kind not in plugins.installed("agents"):
        raise errors.unknown("agent", kind, [*plugins.installed("agents"), "FILE.py:FUNCTION"])
    factory = plugins.load("agents", kind)
    first = next(iter(inspect.signature(factory).parameters.values()), None)
    takes = first if first and first.kind in _POSITIONAL else None
    if value and not takes:
        raise errors.InvalidArgument(f"The agent {kind} takes nothing after a colon.")
    if takes and not value and takes.default is takes.empty:
        raise errors.InvalidArgument(f"Write this agent as {kind}:{takes.name.upper()}.")
    values = (value,) if value else ()
    keywords = _keywords(spec, factory, values, args, check_all=True)
    name, masked = secrets.mask(spec), secrets.mask(keywords)
    try:
        made = factory(*values, **keywords)
        if isinstance(made, contextlib.AbstractAsyncContextManager):
            made = await stack.enter_async_context(made)
    except errors.Error:
        raise
    except Exception as error:
        problem = secrets.scrub(blame.describe(error))
        raise errors.InvalidArgument(f"The agent {kind} cannot be set up: {problem}") from error
    files = [Source.of(file) for file in getattr(made, "files", ()) if file.is_file()]  # no pipe
    return cast(Agent, made), AgentRecord(name, masked, files=files)


def file_of(agent: str | Callable[..., Any]) -> Path | None:
    """The file of an agent that is given as FILE.py:FUNCTION."""
    if isinstance(agent, str) and _names_a_file(agent):
        return Path(agent.rpartition(":")[0]).expanduser().resolve()
    return None


def _names_a_file(spec: str) -> bool:
    if spec.partition(":")[0] in plugins.installed("agents"):
        return False
    return spec.endswith(".py") or spec.rpartition(":")[0].endswith(".py")


def _from_file(spec: str) -> tuple[Callable[..., Any], Source]:
    path, _, name = (spec, "", "") if spec.endswith(".py") else spec.rpartition(":")
    if not name:
        raise errors.InvalidArgument(f"Name the agent's function too: {path}:FUNCTION.")
    file = Path(path).expanduser().resolve()
    try:
        code, source = file.read_bytes(), Source.of(file)
    except OSError as error:
        raise errors.NotFound(f"The agent file {path} cannot be read: {error.strerror}.") from None
    try:
        module = run_as_module(file, code)
    except (Exception, SystemExit) as error:
        raise errors.InvalidArgument(f"{path} cannot be loaded: {blame.describe(error)}") from None
    if not callable(function := getattr(module, name, None)):
        offered = [key for key, value in vars(module).items() if inspect.isfunction(value)]
        raise errors.unknown(f"function in {path} called", name, offered)
    return function, source


def _name_of(function: Callable[..., Any]) -> str:
    while isinstance(function, functools.partial):
        function = function.func
    named: Any = function if hasattr(function, "__qualname__") else type(function)
    return f"{named.__module__}:{named.__qualname__}"


def _keywords(
    agent: str,
    function: Callable[..., Any],
    positional: tuple[str, ...],
    args: Mapping[str, Any],
    check_all: bool = False,
) -> dict[str, Any]:
    """`args`, checked against the signature. Only flags are converted, unless `check_all`."""
    signature = inspect.signature(function)
    try:
        signature.bind_partial(*positional)
    except TypeError:
        raise errors.InvalidArgument(
            f"The agent {agent} must take two arguments: `async def agent(session, prompt)`. "
            "For a robot's policy, see docs/policies.md."
        ) from None
    try:
        signature.bind_partial(*positional, **args)  # names a misspelt one before a missing one
        signature.bind(*positional, **args)
    except TypeError as error:
        rest = list(signature.parameters.values())[len(positional) :]
        takes = ", ".join(p.name for p in rest if p.kind in _KEYWORD) or "none"
        raise errors.InvalidArgument(
            f"Wrong --agent-arg for {agent}: {error}. It takes: {takes}."
        ) from None
    try:
        hints = typing.get_type_hints(function, include_extras=True)
    except (NameError, TypeError):  # such as a name that is imported only for type checkers
        hints = {}
    keywords = dict(args)
    for name, value in args.items():
        default = getattr(signature.parameters.get(name), "default", None)
        hint = hints.get(name, type(default) if isinstance(default, str | bool) else Any)
        try:
            if isinstance(value, FlagText):
                keywords[name] = _from_flag(str(value), hint)
            elif check_all:
                keywords[name] = msgspec.convert(value, hint)
        except msgspec.ValidationError as error:
            raise errors.InvalidArgument(
                f"Wrong --agent-arg {name} for {agent}: {error}."
            ) from None
    return keywords


def _from_flag(text: str, hint: Any) -> Any:
    """JSON where the text is JSON and the parameter does not ask for text."""
    try:
        parsed = json.loads({"True": "true", "False": "false", "None": "null"}.get(text, text))
    except ValueError:
        parsed = text
    if hint is Any:
        return parsed
    convert = functools.partial(msgspec.convert, strict=False, dec_hook=lambda cls, v: cls(v))
    try:
        with contextlib.suppress(msgspec.ValidationError):
            return convert(text, hint)
        return convert(parsed, hint)
    except TypeError:  # a type that msgspec does not know
        return parsed
