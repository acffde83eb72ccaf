"""`vla:ws://HOST:PORT`: a robot policy on any server that speaks openpi's protocol."""

import contextlib
import os
from collections.abc import AsyncIterator
from typing import Annotated, Any

from msgspec import Meta

from capd.core import errors
from capd.harnesses.agents.base import Agent


@contextlib.asynccontextmanager
async def vla(
    url: str,
    /,
    *,
    mapping: Any = None,
    replan: Annotated[int, Meta(ge=1)] | None = None,
    ensemble: Annotated[float, Meta(ge=-100, le=100)] | None = None,
    timeout: Annotated[float, Meta(gt=0, le=86_400)] = 60.0,
    api_key: str | None = None,
    robot: str | None = None,
) -> AsyncIterator[Agent]:
    """docs/policies.md describes the arguments."""
    try:
        from capd.harnesses.vla import mapping as mappings
        from capd.harnesses.vla.connection import Server
        from capd.harnesses.vla.protocol import KEY_VARIABLE
        from capd.harnesses.vla.remote_policy import RemotePolicy
    except ModuleNotFoundError:
        raise errors.missing_extra("policy", "The vla agent") from None
    server = Server(url, (api_key or os.environ.get(KEY_VARIABLE, "")).strip(), timeout)
    declared = {} if mapping is None else mappings.read(mapping)
    file = mappings.file_of(mapping)
    policy = RemotePolicy(server, declared, replan, ensemble, robot, [file] if file else [])
    async with policy.ready():
        yield policy
