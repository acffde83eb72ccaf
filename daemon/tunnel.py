"""A byte stream between a client and a port or an endpoint in its session."""

import asyncio
import contextlib
import socket
from collections.abc import AsyncIterator

from capd.core import errors
from capd.core.limits import CHUNK_BYTES
from capd.core.role import Role
from capd.daemon.call import Call
from capd.daemon.gateways import Gateways
from capd.protos.daemon_pb2 import TunnelFrame


async def carry(
    frames: AsyncIterator[TunnelFrame], call: Call, gateways: Gateways
) -> AsyncIterator[TunnelFrame]:
    first = await anext(frames, None)
    if first is None or not first.target:
        raise errors.InvalidArgument("A tunnel's first frame must name its target.")
    inside = await _connect(first.target, call, gateways)
    reader, writer = await asyncio.open_connection(sock=inside, limit=CHUNK_BYTES)
    inward = asyncio.create_task(_carry_inward(frames, writer))
    try:
        yield TunnelFrame()
        with contextlib.suppress(OSError):
            while data := await reader.read(CHUNK_BYTES):
                yield TunnelFrame(data=data)
        yield TunnelFrame(end=True)
        await inward
        writer.close()
        with contextlib.suppress(OSError):
            await writer.wait_closed()
    finally:
        inward.cancel()
        writer.transport.abort()


async def _carry_inward(frames: AsyncIterator[TunnelFrame], writer: asyncio.StreamWriter) -> None:
    with contextlib.suppress(OSError):
        async for frame in frames:
            if frame.end or writer.is_closing():
                break
            writer.write(frame.data)
            await writer.drain()
        if not writer.is_closing():
            writer.write_eof()


async def _connect(target: str, call: Call, gateways: Gateways) -> socket.socket:
    session = call.session
    facilities = session.facilities
    within_reach = session.granted if call.role is Role.AGENT else session.capabilities
    if target.isdecimal():
        if len(target) > 5 or not 0 < int(target) < 1 << 16:
            raise errors.InvalidArgument(f"A port is from 1 to 65535, not {target:.20}.")
        if facilities.sandboxed and not set(facilities.sandboxed) & set(within_reach):
            raise errors.PermissionDenied(
                "The task grants nothing that reaches the session's ports."
            )
        await session.enter_sandbox(call)
        return await (await session.world.sandbox()).connect(int(target))
    only, _, endpoint = target.rpartition(":")
    for name in within_reach:
        if only in ("", name) and endpoint in facilities.capabilities[name].endpoints:
            call.capability = name
            return await (await session.service(call)).connect(endpoint, call)
    if endpoint in gateways.names:
        return await gateways.connect(target, call)
    known = (key for name in within_reach for key in facilities.capabilities[name].endpoints)
    raise errors.unknown("endpoint", target[:80], [*known, *gateways.names, "a port number"])
