"""From `FILE.py:NAME` or `lerobot:CHECKPOINT` to a policy."""

import functools
import inspect
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from capd.core import blame, errors
from capd.core.modules import run_as_module
from capd.harnesses.vla.inference import keeps_state

_SHAPES = "a function of an observation, or a class or an object with `infer` or `infer_batch`"


def load(source: str, args: Mapping[str, Any], copies: int) -> list[Any]:
    """A class is called with `args`, once for each copy. A function is given them in each call."""
    try:
        found = _find(source)
        if inspect.isclass(found):
            policies = [found(**args)]
            if keeps_state(policies[0]):
                policies += [found(**args) for _ in range(copies - 1)]
        elif inspect.iscoroutinefunction(found):
            raise errors.InvalidArgument(
                f"A policy is {_SHAPES}, and not async. If {source} is an agent, it needs no "
                f"server: capd eval ENV.py --agent {source}"
            )
        elif inspect.isfunction(found):
            inspect.signature(found).bind("observation", **args)
            policies = [functools.update_wrapper(functools.partial(found, **args), found)]
        elif args or copies > 1:
            raise errors.InvalidArgument(
                f"--policy-arg and --copies need a class, and {source} is none."
            )
        else:
            policies = [found]
    except errors.Error:
        raise
    except (Exception, SystemExit) as error:
        raise errors.InvalidArgument(
            f"{source} cannot be loaded: {blame.describe(error)}"
        ) from None
    first = policies[0]
    method = getattr(first, "infer_batch", None) or getattr(first, "infer", first)
    if not callable(method) or inspect.iscoroutinefunction(method):
        raise errors.InvalidArgument(f"A policy is {_SHAPES}, and not async. {source} is not one.")
    return policies


def _find(source: str) -> Any:
    if checkpoint := source.startswith("lerobot:") and source.removeprefix("lerobot:"):
        try:
            from capd.harnesses.vla.lerobot_policy import policy_class
        except ImportError as error:
            raise errors.Unsupported(
                f"{sys.executable} cannot import LeRobot ({error}). Name the interpreter of "
                "LeRobot's environment with --python."
            ) from None
        return policy_class(checkpoint)
    path, _, name = source.rpartition(":")
    if not (path.endswith(".py") and name):
        raise errors.InvalidArgument(
            f"Write a policy as FILE.py:NAME or lerobot:CHECKPOINT, not {source!r}."
        )
    file = Path(path).expanduser().resolve()
    if not file.is_file():
        raise errors.NotFound(f"There is no policy file {path}.")
    names = vars(run_as_module(file, file.read_bytes()))
    if name not in names:
        offered = [key for key, value in names.items() if callable(value) and key[0] != "_"]
        raise errors.unknown(f"policy in {path} called", name, offered)
    return names[name]
