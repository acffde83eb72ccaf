"""What a served environment takes and gives, as types and as JSON Schemas."""

from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct

from capd.compat.openenv.protocol import Code, Refusal

T = TypeVar("T")


class Reset(Struct, forbid_unknown_fields=True):
    task: str | None = None
    args: dict[str, Any] | None = None
    seed: Annotated[int, Meta(ge=0, le=(1 << 63) - 1)] | None = None
    episode_id: Annotated[str, Meta(max_length=255)] | None = None


class Action(Struct, forbid_unknown_fields=True):
    """A tool call, or the final answer, which ends the episode and has it graded."""

    type: Annotated[
        Literal["call_tool", "answer", "list_tools"] | msgspec.UnsetType,
        Meta(description="If it is left out, tool_name or answer says which is meant."),
    ] = msgspec.UNSET
    tool_name: str | None = None
    arguments: Annotated[dict[str, Any] | str, Meta(description="An object, or its JSON text.")] = (
        msgspec.field(default_factory=dict)
    )
    answer: str | None = None
    metadata: dict[str, Any] = msgspec.field(default_factory=dict)


class Tool(Struct):
    name: str
    description: str
    input_schema: dict[str, Any]


class Result(Struct):
    """In MCP's shape. `data` is the text alone."""

    content: list[dict[str, str]]
    data: str
    is_error: bool


class Observation(Struct, omit_defaults=True):
    """A reset gives the prompt and the tools, a call its result, and the end its stop_reason."""

    prompt: str | None = None
    messages: list[dict[str, Any]] | None = None
    tools: list[Tool] | None = None
    max_steps: int | None = None
    tool_name: str | None = None
    result: Result | None = None
    stop_reason: Literal["answer", "limit"] | None = None


class State(Struct):
    episode_id: str | None = None
    step_count: int = 0
    task: str | None = None
    seed: int | None = None
    done: bool = False


def schemas() -> dict[str, Any]:
    kinds = {"action": Action, "observation": Observation, "state": State, "reset": Reset}
    return {name: _schema(kind) for name, kind in kinds.items()}


def parsed(data: object, kind: type[T]) -> T:
    try:
        return msgspec.convert(data, kind)
    except (msgspec.ValidationError, UnicodeError) as error:
        fields = ", ".join(_schema(kind)["properties"])
        message = f"{str(error)[:300]}. The fields are: {fields}."
        raise Refusal(Code.VALIDATION_ERROR, message) from None


def _schema(kind: type) -> dict[str, Any]:
    """Clients look for the properties at the top, not behind a reference."""
    others = msgspec.json.schema(kind)["$defs"]
    top: dict[str, Any] = others.pop(kind.__name__)
    return {**top, "$defs": others} if others else top
