"""The official MCP client, for every session of one mounted server."""

import asyncio
import base64
import contextlib
import json
import logging
import socket
from collections.abc import AsyncIterator, Coroutine
from typing import Any

import anyio
import httpx2
from mcp import Client, MCPError, types
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage

from capd.capabilities.tools.mcp_service import Connect, Invoke
from capd.capabilities.tools.outlet import Outlet
from capd.core import errors, json_text
from capd.core.image import Image
from capd.core.limits import MAX_MESSAGE_BYTES
from capd.core.shared_worker import answer
from capd.core.tool_result import ToolResult
from capd.protos import tools_pb2 as pb

_MOST_PAGES = 100
_LEAVING_SECONDS = 5


class Clients:
    def __init__(self) -> None:
        logging.disable()  # the libraries' logs would show URLs and headers, secrets included
        self._open: dict[str, tuple[Client, Outlet, list[int]]] = {}

    async def handle(
        self, order: Connect | Invoke, line: socket.socket, stdio: socket.socket | None = None
    ) -> None:
        if isinstance(order, Connect):
            await _until_closed(line, self._stay_connected(order, line, stdio))
        else:
            arguments = await _read_line(line)
            await _until_closed(line, answer(line, self._invoke(order, arguments)))

    async def _stay_connected(
        self, order: Connect, line: socket.socket, stdio: socket.socket | None
    ) -> None:
        statuses: list[int] = []
        transport = _over_http(order, statuses) if stdio is None else _over_socket(stdio)
        listed: asyncio.Future[pb.ToolSpecs] = asyncio.get_running_loop().create_future()
        answering = asyncio.create_task(answer(line, listed))
        try:
            async with (
                asyncio.timeout(order.timeout) as starting,
                Client(transport, validate_tool_results=False) as client,
            ):
                self._open[order.key] = client, order.outlet, statuses
                listed.set_result(await _list(client, order.outlet))
                starting.reschedule(None)
                await asyncio.Event().wait()
        except Exception as error:
            if not listed.done():
                listed.set_exception(_outage(error, statuses))
            await answering
        finally:
            self._open.pop(order.key, None)
            answering.cancel()

    async def _invoke(self, order: Invoke, arguments: bytes) -> pb.ToolOutcome:
        if order.key not in self._open:
            raise errors.Unavailable("the connection was lost")
        client, outlet, statuses = self._open[order.key]
        args = json_text.loads_object(arguments.decode(), "The arguments")
        try:
            json.dumps(args, ensure_ascii=False).encode()
        except UnicodeError:
            return outlet.mistake("The arguments must be valid Unicode.")
        statuses.clear()
        try:
            result = await client.call_tool(order.name, args)
        except Exception as error:
            refused = isinstance(error, MCPError) and error.code != types.CONNECTION_CLOSED
            # With 400 and 413 a server turns down the request itself, which the model wrote.
            if refused and set(statuses) <= {400, 413}:
                return outlet.mistake(str(error))
            raise _outage(error, statuses) from None
        return outlet.outcome(_result(result))


async def _list(client: Client, outlet: Outlet) -> pb.ToolSpecs:
    specs, cursor = pb.ToolSpecs(), None
    for _ in range(_MOST_PAGES):
        page = await client.list_tools(cursor=cursor)
        for tool in page.tools:
            specs.tools.add(
                name=tool.name,
                description=outlet.secrets.mask(tool.description or tool.title or ""),
                schema_json=outlet.secrets.mask(json.dumps(tool.input_schema)),
            )
        if not (cursor := page.next_cursor):
            return specs
    raise errors.Unavailable(f"its list of tools has more than {_MOST_PAGES} pages")


def _result(result: types.CallToolResult) -> ToolResult:
    texts, images = [], []
    for block in result.content:
        content = block.resource if isinstance(block, types.EmbeddedResource) else block
        if isinstance(content, types.TextContent | types.TextResourceContents):
            texts.append(content.text)
        elif isinstance(content, types.ResourceLink):
            texts.append(f"[{content.name}: {content.uri}]")
        elif image := _image(getattr(content, "data", None) or getattr(content, "blob", "")):
            images.append(image)
        else:
            texts.append(f"[Content of type {content.mime_type} cannot be shown.]")
    if not result.content and result.structured_content is not None:
        texts.append(json.dumps(result.structured_content, ensure_ascii=False))
    return ToolResult("\n".join(texts), images, result.is_error)


def _image(encoded: str) -> Image | None:
    with contextlib.suppress(ValueError):
        return Image.from_bytes(base64.b64decode(encoded))
    return None


def _outage(error: BaseException, statuses: list[int]) -> errors.Unavailable:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, TimeoutError):
        return errors.Unavailable("it did not answer in time")
    status = f" (HTTP status {statuses[-1]})" if statuses else ""
    return errors.Unavailable(f"{str(error) or type(error).__name__}{status}")


@contextlib.asynccontextmanager
async def _over_http(order: Connect, statuses: list[int]) -> AsyncIterator[Any]:
    async def note(response: httpx2.Response) -> None:
        if response.is_error and response.request.method == "POST":
            statuses.append(response.status_code)

    async with (
        httpx2.AsyncClient(
            headers=order.headers,
            timeout=httpx2.Timeout(None, connect=min(order.timeout / 2, 10)),
            event_hooks={"response": [note]},
        ) as http,
        streamable_http_client(
            order.url,
            http_client=http,
            max_sse_event_size=MAX_MESSAGE_BYTES,
            keep_open_on_network_error=True,
        ) as streams,
    ):
        yield streams


@contextlib.asynccontextmanager
async def _over_socket(stdio: socket.socket) -> AsyncIterator[Any]:
    """MCP's stdio transport, for a process that the sandbox started."""
    reader, writer = await asyncio.open_connection(sock=stdio.dup(), limit=MAX_MESSAGE_BYTES)
    to_client, incoming = anyio.create_memory_object_stream[SessionMessage](0)
    outgoing, from_client = anyio.create_memory_object_stream[SessionMessage](0)

    async def read() -> None:
        with to_client, contextlib.suppress(OSError, ValueError, anyio.BrokenResourceError):
            while text := await reader.readline():
                with contextlib.suppress(ValueError):  # servers print banners and logs there
                    message = types.jsonrpc_message_adapter.validate_json(text, by_name=False)
                    await to_client.send(SessionMessage(message))

    async def write() -> None:
        with from_client, contextlib.suppress(OSError, RuntimeError):
            async for sent in from_client:
                text = sent.message.model_dump_json(by_alias=True, exclude_unset=True)
                writer.write(text.encode() + b"\n")
                await writer.drain()

    pumps = [asyncio.create_task(read()), asyncio.create_task(write())]
    try:
        yield incoming, outgoing
    finally:
        for pump in pumps:
            pump.cancel()
        writer.transport.abort()


async def _read_line(line: socket.socket) -> bytes:
    data = bytearray()
    while more := await asyncio.get_running_loop().sock_recv(line, 1 << 20):
        data += more
        if more.endswith(b"\n"):
            break
    return bytes(data)


async def _until_closed(line: socket.socket, work: Coroutine[Any, Any, object]) -> None:
    """The daemon gives an order up by closing its line."""
    working = asyncio.create_task(work)
    with contextlib.suppress(OSError):
        await asyncio.get_running_loop().sock_recv(line, 1)
    working.cancel()
    await asyncio.wait([working], timeout=_LEAVING_SECONDS)
    working.cancel()
