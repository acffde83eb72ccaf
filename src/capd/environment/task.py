"""A task: arguments, a scene, a grader and a reference solution."""

import dataclasses
import functools
import inspect
import random
import re
import typing
from typing import TYPE_CHECKING, Any, ClassVar, dataclass_transform

from capd.core.answer import Answer, Prompt
from capd.core.arguments import Arguments, as_json
from capd.core.errors import BadEnvironment
from capd.core.grade import Grade

if TYPE_CHECKING:
    from capd.client.session import Session

_HOOKS = ("prepare", "setup", "grade", "solve")


@dataclass_transform(kw_only_default=True, eq_default=False)
class Task:
    """Subclass it, and register the class with `@env.task`.

    Annotated attributes are the task's arguments, except those that start with an underscore.
    What `setup` stores on `self` reaches `grade` and `solve`, and never the agent.
    """

    seed: int
    """The session's seed."""
    rng: random.Random
    """Seeded from it."""

    def __init__(self, **args: Any) -> None:
        vars(self).update(arguments_of(type(self)).check(args))

    async def prepare(self, s: "Session") -> None:
        """Optional. Slow work on files, such as a clone or an install, done once for each set of
        arguments. Every session starts from the files that it leaves, and from nothing else."""
        raise NotImplementedError

    async def setup(self, s: "Session") -> Prompt:
        """Sets the scene with the controller's rights, and returns the prompt."""
        raise NotImplementedError

    async def grade(self, s: "Session", answer: Answer) -> float | Grade:
        """Scores what the agent left behind, with the controller's rights."""
        raise NotImplementedError

    async def solve(self, s: "Session") -> str | None:
        """Optional. Does the task with the agent's rights, and returns the answer."""
        raise NotImplementedError

    def __repr__(self) -> str:
        args = ", ".join(f"{name}={value!r}" for name, value in args_of(self).items())
        return f"{type(self).__name__}({args})"


def default_name(task: type) -> str:
    """CountLines is count_lines, and FixHTTPServer is fix_http_server."""
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", task.__name__).lower()


def args_of(task: Task) -> dict[str, Any]:
    """A task's arguments as JSON values."""
    names = arguments_of(type(task)).schema["properties"]
    return {name: as_json(getattr(task, name)) for name in names}


def arguments_of(task: type) -> Arguments:
    return _read_arguments(task)  # to a type checker, the cache itself refuses a task's class


@functools.cache
def _read_arguments(task: type) -> Arguments:
    types = {
        name: hint
        for name, hint in typing.get_type_hints(task, include_extras=True).items()
        if not name.startswith("_") and ClassVar not in (hint, typing.get_origin(hint))
    }
    for name in (*Task.__annotations__, *_HOOKS):
        if any(name in inspect.get_annotations(cls) for cls in task.__mro__ if cls is not Task):
            raise BadEnvironment(
                f"{task.__name__} cannot have an argument called {name!r}: capd.Task uses that "
                "name. Rename the argument."
            )
        types.pop(name, None)
    defaults = {name: getattr(task, name) for name in types if hasattr(task, name)}
    fields = {**getattr(task, "__dataclass_fields__", {}), **defaults}
    for name, field in fields.items():
        if name in types and isinstance(field, dataclasses.Field):
            defaults.pop(name, None)
            if field.default_factory is not dataclasses.MISSING:
                defaults[name] = field.default_factory()
            elif field.default is not dataclasses.MISSING:
                defaults[name] = field.default
    return Arguments(f"the task {default_name(task)}", types, defaults)
