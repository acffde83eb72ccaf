"""What passes between a run and its actors."""

import functools
import os
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cloudpickle

from capd.core import errors
from capd.evals.results import Episode


@dataclass(frozen=True, kw_only=True)
class Order:
    """What an actor needs to start. Paths are the caller's, and the parcel holds their copies."""

    target: Path | str
    token: str | None
    unisolated: bool
    agent_name: str
    agent: bytes
    """The agent and its arguments, as `pickled` gives them."""
    agent_file: Path | None
    files: list[Path]
    """Others that the agent was set up from."""
    cwd: Path
    variables: dict[str, str]
    token_budget: int | None


@dataclass(frozen=True)
class Spending:
    """Both ends tell the other, with every message."""

    tokens: int
    """From an actor: what it has spent. To one: what the rest of the run has."""
    refusal: str | None


@dataclass(frozen=True)
class Lines:
    """A part of a trace."""

    pickles: list[bytes]
    more: bool


@dataclass(frozen=True)
class Report:
    spending: Spending
    lost: str | None
    episode: Episode | None = None
    interrupted: bool = False
    lines: Lines = Lines([], False)


@dataclass(frozen=True)
class Failure:
    """A `capd.Error`, which Ray would wrap in its traceback."""

    kind: str
    message: str


def pickled(agent: str | Callable[..., Any], args: Mapping[str, Any]) -> bytes:
    """A function of the user's own travels with its code, since the nodes cannot import it."""
    function = agent
    while isinstance(function, functools.partial):
        function = function.func
    module = sys.modules.get(getattr(function, "__module__", ""))
    file = Path(getattr(module, "__file__", None) or sys.prefix)
    installed = any(file.is_relative_to(prefix) for prefix in (sys.prefix, sys.base_prefix))
    own = module and not installed and module.__name__.partition(".")[0] != "capd"
    by_value = own and module and module.__name__ not in cloudpickle.list_registry_pickle_by_value()
    try:
        if by_value:
            cloudpickle.register_pickle_by_value(module)
        return bytes(cloudpickle.dumps((agent, dict(args))))
    except Exception as error:
        raise errors.InvalidArgument(
            f"The agent or its arguments cannot be sent to Ray's nodes: {error}. Have it open "
            "its clients itself, or give it as FILE.py:FUNCTION."
        ) from None
    finally:
        if by_value:
            cloudpickle.unregister_pickle_by_value(module)


def variables_for(agent: str | Callable[..., Any]) -> dict[str, str]:
    """The key and the address that a built-in agent reads from the caller's variables."""
    from capd.harnesses.agents.models import KINDS

    kind = agent.partition(":")[0] if isinstance(agent, str) else ""
    providers = [each.provider for name, each in KINDS.items() if kind in (name, "browser-use")]
    names = [name for each in providers for name in (each.url_variable, *each.key_variables)]
    if kind == "vla":
        from capd.harnesses.vla.protocol import KEY_VARIABLE

        names.append(KEY_VARIABLE)
    return {name: os.environ[name] for name in names if name in os.environ}
