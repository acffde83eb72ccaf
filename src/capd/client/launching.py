"""Starting a daemon, in a process or a container."""

import os
from typing import TYPE_CHECKING

from capd.client.process import DaemonProcess
from capd.core.opening import Opening

if TYPE_CHECKING:
    from capd.client.container import DaemonContainer
    from capd.client.daemon import Daemon


def launch(
    path: str | os.PathLike[str],
    *,
    listen: str = "127.0.0.1:0",
    max_sessions: int | None = None,
    lease: float | None = None,
    unisolated: bool = False,
) -> "Opening[Daemon]":
    """Serves an environment file from a new process, which ends when this one does.

    `"image:NAME"` starts a container instead, which is removed when this process ends.
    The keywords are the flags of `capd serve`.
    """

    async def start() -> "Daemon":
        settings = {
            "path": os.fspath(path),
            "listen": listen,
            "max_sessions": max_sessions,
            "lease": lease,
            "unisolated": unisolated,
        }
        process: DaemonProcess | DaemonContainer
        if isinstance(path, str) and path.startswith("image:"):
            from capd.client import container

            process = container.DaemonContainer(settings)
        else:
            process = DaemonProcess(settings)
        try:
            from capd.client.daemon import Daemon  # gRPC loads here while it loads over there

            return Daemon(await process.ready(), process.token, process)
        except BaseException:
            await process.stop()
            raise

    return Opening(start())
