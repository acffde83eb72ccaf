"""capd.v1.Harness: harnesses that run in the daemon, for agents in any language."""

import contextlib
import json
from collections.abc import AsyncGenerator, AsyncIterable, Iterable
from dataclasses import dataclass
from typing import cast

from google.protobuf.message import Message

from capd.client.session import Session
from capd.core import errors, json_text, plugins
from capd.core.capability import Response
from capd.core.encoded import Encoded
from capd.core.metadata import Envelope
from capd.core.role import Role
from capd.daemon.call import Call
from capd.daemon.router import Router
from capd.daemon.session import LiveSession
from capd.harnesses.kit import Kit
from capd.harnesses.local_kit import LocalKit
from capd.protos import harness_pb2 as pb

_MAX_KITS = 32  # for each role, so that an agent cannot use up the grader's
_MAX_HARNESSES = 64


class HarnessService:
    descriptor = pb.DESCRIPTOR.services_by_name["Harness"]

    def __init__(self, router: Router) -> None:
        self._router = router

    async def list_tools(self, request: pb.ListToolsRequest, call: Call) -> pb.ListToolsResponse:
        response = pb.ListToolsResponse()
        for tool in (await self._kit(request.harnesses, call)).tools:
            schema = json.dumps(dict(tool.schema))
            response.tools.add(name=tool.name, description=tool.description, schema_json=schema)
        return response

    async def call_tool(self, request: pb.CallToolRequest, call: Call) -> pb.CallToolResponse:
        kit = await self._kit(request.harnesses, call)
        result = await kit.call(request.name, request.arguments_json)
        return pb.CallToolResponse(
            text=json_text.encodable(result.text),
            images=[image._to_wire() for image in result.images],
            is_error=result.is_error,
        )

    async def _kit(self, harnesses: Iterable[str], call: Call) -> Kit:
        session, key = call.session, (call.role, tuple(harnesses))
        if len(key[1]) > _MAX_HARNESSES:
            raise errors.LimitExceeded(f"A call names at most {_MAX_HARNESSES} harnesses.")
        async with session.attaching:
            if key not in session.kits:
                if sum(role is call.role for role, _ in session.kits) >= _MAX_KITS:
                    raise errors.LimitExceeded(
                        f"A session keeps at most {_MAX_KITS} different sets of harnesses."
                    )
                for name in (choice.partition(":")[0] for choice in key[1]):
                    if not plugins.load("harnesses", name).in_daemon:
                        raise errors.NotFound(f"The harness {name!r} runs only in a Python client.")
                transport = _DirectTransport(self._router, session, call.role)
                client = Session(transport, "", session.info(call.role))
                session.kits[key] = await LocalKit.open(client, key[1])
            return session.kits[key]


@dataclass(frozen=True)
class _DirectTransport:
    """Takes a tool's calls straight to the router, with the rights of the tool's caller."""

    router: Router
    session: LiveSession
    role: Role

    async def call(
        self,
        path: str,
        envelope: Envelope,
        request: Message,
        response: type[Response],
        timeout: float | None,
    ) -> Response:
        served = await self.router.serve(self._call(path, envelope), request)
        return _as_message(served, response)

    async def stream(
        self,
        path: str,
        envelope: Envelope,
        request: Message | AsyncIterable[Message | Encoded],
        response: type[Response],
    ) -> AsyncGenerator[Response, None]:
        call = self._call(path, envelope)
        parsed = (
            request
            if isinstance(request, Message)
            else (_as_message(one, call.route.request_type) async for one in request)
        )
        async with contextlib.aclosing(self.router.serve_stream(call, parsed)) as responses:
            async for served in responses:
                yield _as_message(served, response)

    def _call(self, path: str, envelope: Envelope) -> Call:
        route = self.router.route(path)
        if envelope.session != self.session.id:
            raise errors.PermissionDenied("A tool in the daemon reaches only its own session.")
        capability = self.router.capability(route, envelope.capability, self.session)
        return Call(route, self.role, self.session, capability, in_tool=True)


def _as_message(given: Message | Encoded, kind: type[Response]) -> Response:
    if isinstance(given, Encoded):
        return kind.FromString(given.SerializeToString())
    return cast(Response, given)
