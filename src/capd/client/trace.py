"""A session's trace, as plain values."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

from google.protobuf import descriptor_pool, message_factory
from google.protobuf.message import Message

from capd.protos import daemon_pb2, harness_pb2  # noqa: F401 - registers the Harness service


@dataclass(frozen=True)
class TraceEvent:
    """One call. Its messages are dicts of their proto fields, without those at their default."""

    time: float
    """When it began, in seconds since the session opened."""
    duration: float
    role: str
    capability: str
    method: str
    requests: list[dict[str, Any]]
    responses: list[dict[str, Any]]
    error: dict[str, str] | None
    cut: bool
    """Some messages were left out, for their size."""
    in_tool: bool
    in_clean_room: bool

    @classmethod
    def _from_wire(cls, event: daemon_pb2.TraceEvent) -> Self:
        takes: Any
        gives: Any
        try:
            method = descriptor_pool.Default().FindMethodByName(event.method)
            takes, gives = method.input_type, method.output_type
        except KeyError:
            takes = gives = None
        return cls(
            event.time,
            event.duration,
            event.role,
            event.capability,
            event.method,
            _decode(event.requests, takes),
            _decode(event.responses, gives),
            _plain(event.error) if event.HasField("error") else None,
            event.cut,
            event.in_tool,
            event.in_clean_room,
        )


def _decode(messages: Iterable[bytes], descriptor: Any) -> list[dict[str, Any]]:
    if descriptor is None:  # its capability is not installed on this side
        return [{"protobuf": message} for message in messages]
    parse = message_factory.GetMessageClass(descriptor).FromString
    return [_plain(parse(message)) for message in messages]


def _plain(value: Any) -> Any:
    """Unlike protobuf's own JSON form, this keeps bytes as bytes and integers as numbers."""
    if isinstance(value, str | bytes | int | float):
        return value
    if isinstance(value, Message):
        return {field.name: _plain(item) for field, item in value.ListFields()}
    if hasattr(value, "items"):
        return {key: _plain(item) for key, item in value.items()}
    return [_plain(item) for item in value]
