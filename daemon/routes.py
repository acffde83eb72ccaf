"""What the daemon knows of an RPC. All of it comes from the .proto file."""

import re
from dataclasses import dataclass

from google.protobuf import descriptor_pb2, message_factory
from google.protobuf.descriptor import ServiceDescriptor
from google.protobuf.message import DecodeError, Message

from capd.core.errors import InvalidArgument
from capd.protos import common_pb2


@dataclass(frozen=True)
class Route:
    service: str
    name: str
    """Such as capd.v1.Shell.Run."""
    handler: str
    """The Python method that serves it."""
    request_type: type[Message]
    streams_in: bool
    streams_out: bool
    access: int
    step: bool
    repeatable: bool
    """Running it again does no harm, so its result need not be remembered."""
    in_session: bool
    servicer: object | None
    """None for a capability's method, which a different object serves in each session."""

    def parse(self, request: bytes) -> Message:
        try:
            return self.request_type.FromString(request)
        except DecodeError:
            raise InvalidArgument(
                f"The request is not a valid {self.request_type.DESCRIPTOR.full_name}."
            ) from None


def routes_of(
    service: ServiceDescriptor, servicer: object | None = None, in_session: bool = True
) -> dict[str, Route]:
    """By gRPC path."""
    routes = {}
    for method in service.methods:
        options = method.GetOptions()
        rule: common_pb2.Rule = options.Extensions[common_pb2.rule]  # type: ignore[index]
        routes[f"/{service.full_name}/{method.name}"] = Route(
            service=service.full_name,
            name=method.full_name,
            handler=re.sub(r"(?<!^)(?=[A-Z])", "_", method.name).lower(),
            request_type=message_factory.GetMessageClass(method.input_type),
            streams_in=method.client_streaming,
            streams_out=method.server_streaming,
            access=rule.access,
            step=rule.step,
            repeatable=options.idempotency_level
            != descriptor_pb2.MethodOptions.IDEMPOTENCY_UNKNOWN,
            in_session=in_session,
            servicer=servicer,
        )
    return routes
