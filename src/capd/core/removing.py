"""Removing what a capability's programs have left in a sandbox."""

import asyncio
import contextlib
import os

from capd.core import errors
from capd.core.role import Role
from capd.core.sandbox import Sandbox


async def remove(
    sandbox: Sandbox, *paths: str, role: Role = Role.AGENT, seconds: float = 2
) -> None:
    """Removes files or folders, if it can."""
    with contextlib.suppress(errors.Error, TimeoutError), open(os.devnull, "r+b") as null:
        argv = ["rm", "-rf", "--", *paths]
        removing = await sandbox.spawn(argv, role=role, fds=[null.fileno()] * 3, cwd="/")
        await asyncio.wait_for(removing.wait(), seconds)
