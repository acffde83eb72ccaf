"""How an error travels: as an RPC's status, or as a message."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from typing import Any, TypeAlias

import grpc
import grpc.aio

from capd.core import errors
from capd.core.metadata import EARLY_ERROR_KEY, ERROR_KEY
from capd.protos import common_pb2

Context: TypeAlias = "grpc.aio.ServicerContext[Any, Any]"


def with_status(
    handler: Callable[[Any, Context], Awaitable[Any]],
) -> Callable[[Any, Context], Awaitable[Any]]:
    """Ends a failed RPC with its error's status."""

    async def handle(request: Any, context: Context) -> Any:
        try:
            return await handler(request, context)
        except errors.Error as error:
            context.set_code(grpc.StatusCode[error._status])
            context.set_details(_brief(error))
            context.set_trailing_metadata(((ERROR_KEY, errors.kind_of(error)),))
            return b""

    return handle


async def warn_sender(error: errors.Error, context: Context) -> None:
    """grpc.aio loses a status that arrives while it is writing, so the error goes ahead of it."""
    with contextlib.suppress(grpc.aio.BaseError, RuntimeError):  # gone, or already answered
        early = common_pb2.Error(kind=errors.kind_of(error), message=_brief(error))
        await context.send_initial_metadata(((EARLY_ERROR_KEY, early.SerializeToString()),))
        await asyncio.sleep(0.25)


def _brief(error: errors.Error) -> str:
    """Clients refuse more than 8 KiB of metadata, and a byte may take three characters."""
    return str(error).encode(errors="replace")[:2400].decode(errors="ignore")
