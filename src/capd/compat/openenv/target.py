"""The target `openenv:URL`: a local daemon whose one task is played on that server."""

import asyncio
import contextlib
import json
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

from capd.client.daemon import Daemon
from capd.client.launching import launch
from capd.compat.openenv.protocol import Refusal, openenv_token
from capd.core import errors, json_text

_CHECK_SECONDS = 120.0
_FILE = """\
from pathlib import Path

from capd.compat.openenv.environment import environment_of

env = environment_of(Path(__file__).with_name("server.json"))
"""


@contextlib.asynccontextmanager
async def open_target(url: str, *, token: str | None = None) -> AsyncIterator[Daemon]:
    """`token` is a daemon's, and is not sent to this server."""
    server = await _examine(url)
    async with contextlib.AsyncExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="openenv-")))
        (folder / "server.json").write_text(json.dumps(server))
        (folder / "env.py").write_text(_FILE)
        yield await stack.enter_async_context(launch(folder / "env.py"))


async def _examine(url: str) -> dict[str, Any]:
    errors.require_extra("openenv", "OpenEnv", "websockets")
    from capd.compat.openenv.remote import Line, Remote

    remote = Remote.at(url, openenv_token())
    action = (await asyncio.to_thread(remote.page, "/schema") or {}).get("action")
    if not _is_object_schema(action):
        raise errors.Unsupported(
            f"{remote.url} is not an OpenEnv server: {remote.url}/schema gives no action schema. "
            "Give the URL that OpenEnv's client takes or, for a capd daemon, grpc://HOST:PORT."
        )
    about = await asyncio.to_thread(remote.page, "/metadata") or {}
    with contextlib.suppress(Refusal):  # it is full, and episodes will queue
        await (await Line.open(remote, _CHECK_SECONDS)).close()
    name = "".join(filter(str.isprintable, str(about.get("name") or "")))
    return {
        "url": remote.url,
        "action": action,
        "name": name.strip()[:100] or "openenv",
        "description": json_text.encodable(str(about.get("description") or "")),
    }


def _is_object_schema(schema: object) -> bool:
    return (
        isinstance(schema, dict)
        and isinstance(schema.get("properties", {}), dict)
        and isinstance(schema.get("required", []), list)
    )
