"""The daemon's handle on a fork server."""

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from capd.core.errors import SessionClosed
from capd.daemon.sandbox.channel import Channel, socket_pair, wait_for_exit
from capd.daemon.sandbox.inside.idmap import Wanted

_EXIT_SECONDS = 2.0


class ForkServer:
    def __init__(self) -> None:
        ours, theirs = socket_pair()
        # Some builds of Python cannot find their own library without this one.
        env = {name: os.environ[name] for name in ("LD_LIBRARY_PATH",) if name in os.environ}
        with theirs:
            self._process = subprocess.Popen(
                [*_interpreter(), "-I", "-S", "-X", "utf8", "__main__.py"],
                cwd=Path(__file__).with_name("inside"),
                env=env,
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                start_new_session=True,
            )
        self._channel = Channel(ours, "The sandboxes' fork server")

    @property
    def alive(self) -> bool:
        return self._channel.ended is None

    async def prepare(
        self,
        stage: Path,
        isolated: bool,
        ids: tuple[int, int] | None,
        wanted: list[Wanted],
        cache: Path | None = None,
        confined: bool = False,
    ) -> list[str | None]:
        """Has it work in `stage` and become `ids`. Returns the idmapped views that it made.

        With `confined`, it stays root, and each supervisor takes a uid of its own.
        """
        request = str(stage), isolated, ids, wanted, cache and str(cache), confined
        views, _ = await self._channel.call("prepare", *request)
        return list(views)

    async def fork(self, namespaces: Sequence[int]) -> Channel:
        """A channel to a new supervisor, which joins `namespaces` and awaits what to build."""
        ours, theirs = socket_pair()
        with ours, theirs:
            await self._channel.call("fork", fds=[theirs.fileno(), *namespaces])
            return Channel(ours.dup(), "The session's sandbox")

    async def close(self) -> None:
        self._channel.end(SessionClosed("The daemon is shutting down."))
        if self._process.poll() is None:
            pidfd = os.pidfd_open(self._process.pid)
            try:
                if not await wait_for_exit(pidfd, _EXIT_SECONDS):
                    self._process.kill()
                    await wait_for_exit(pidfd, _EXIT_SECONDS)
            finally:
                os.close(pidfd)
            self._process.poll()


def _interpreter() -> list[str]:
    """A script that begins `#!/proc/self/exe` gets hold of the program that starts it. If this
    user could alter that file, the system's loader stands in for it."""
    python = os.path.realpath(sys.executable)
    if _is_ours(python):
        for line in Path("/proc/self/maps").read_text(errors="replace").splitlines():
            mapped = line.split(maxsplit=5)[-1]
            is_loader = os.path.basename(mapped).startswith("ld-") and os.access(mapped, os.X_OK)
            if is_loader and not _is_ours(mapped):
                return [mapped, python]
    return [python]


def _is_ours(path: str) -> bool:
    return os.stat(path).st_uid == os.geteuid()
