"""A daemon in a child process. `capd.daemon.__main__` is the other end."""

import asyncio
import json
import os
import socket
import subprocess
import sys
from collections.abc import Mapping

from capd.core import errors, json_text
from capd.core.exits import describe_exit
from capd.core.tokens import new_token

_START_SECONDS = 300
_STOP_SECONDS = 15


class DaemonProcess:
    def __init__(self, settings: Mapping[str, object]) -> None:
        self.token = new_token()
        self.private_name = f"capd-{new_token()}"
        private = {"token": self.token, "private_name": self.private_name}
        order = json_text.dumps({**settings, **private}, "launch's arguments")
        # The daemon stops when this socket closes, so it cannot outlive a killed caller.
        self._tether, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "capd.daemon", str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=2,  # what a task prints must not mix with the caller's own output
                start_new_session=True,  # Ctrl-C is the caller's to handle
                env={"GRPC_VERBOSITY": "NONE", **os.environ},
            )
        self._tether.sendall(order.encode() + b"\n")
        self._tether.setblocking(False)
        self.pid = self._process.pid

    async def ready(self) -> str:
        """The daemon's URL, once it listens. Raises what kept it from starting."""
        line = b""
        try:
            async with asyncio.timeout(_START_SECONDS):
                while not line.endswith(b"\n"):
                    more = await asyncio.get_running_loop().sock_recv(self._tether, 1 << 16)
                    if not more:
                        raise ConnectionResetError
                    line += more
        except TimeoutError:
            raise errors.Timeout(
                f"The daemon did not start in {_START_SECONDS} s. "
                "Does the environment file wait for something when it is imported?"
            ) from None
        except ConnectionResetError:
            await self.stop()
            raise errors.Crashed(f"{self.obituary()} It had not started to listen.") from None
        report = json.loads(line)
        if "error" in report:
            raise errors.from_kind(report["error"], report["message"])
        return str(report["url"])

    def obituary(self) -> str | None:
        code = self._process.poll()
        return None if code is None else f"The daemon (pid {self.pid}) {describe_exit(code)}."

    async def stop(self) -> None:
        self._tether.close()
        self._process.terminate()
        try:
            await asyncio.to_thread(self._process.wait, _STOP_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()
            await asyncio.to_thread(self._process.wait)
