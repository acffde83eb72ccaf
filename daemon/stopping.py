"""When a daemon stops: at once, or after its sessions have had time to end."""

import asyncio
import contextlib
import logging
import signal
import socket

from capd.daemon.sessions import Sessions

_POLL_SECONDS = 0.05
_log = logging.getLogger("capd")


class Stopping:
    """The first SIGTERM drains. Any other signal, a second SIGTERM, and the end of the launcher or
    of the fork server stop the daemon at once."""

    def __init__(self, tether: socket.socket | None, fork_server_pidfd: int) -> None:
        self.asked = asyncio.Event()
        self._at_once = False
        loop = asyncio.get_running_loop()
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
                loop.add_signal_handler(number, self._stop, number != signal.SIGTERM)

        def ended(fd: int) -> None:
            loop.remove_reader(fd)
            self._stop(True)

        for fd in (fork_server_pidfd, *([tether.fileno()] if tether else [])):
            loop.add_reader(fd, ended, fd)

    async def drain(self, sessions: Sessions, seconds: float) -> None:
        """Returns when the last session has closed, or its time is up."""
        if self._at_once or not seconds or not sessions.listed():
            return
        told = "Draining: %d open, with %g s to end. A second signal stops the daemon at once."
        _log.warning(told, len(sessions.listed()), seconds, extra={"event": "draining"})
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while sessions.listed() and not self._at_once:
                    await asyncio.sleep(_POLL_SECONDS)
        if left := sessions.listed():
            _log.warning("Ending the sessions that are still open: %d.", len(left))

    def _stop(self, at_once: bool) -> None:
        self._at_once = at_once or self.asked.is_set()
        self.asked.set()
