"""The daemon's one Playwright driver, which finds elements and acts on them.

It runs outside every sandbox and serves all sessions, so it is trusted with little. Node.js lets
it write no file and start no program. Each of its connections shows it one tab, and of that tab
only the frames: no downloads, file choosers, dialogs, requests or console.
"""

import asyncio
import contextlib
import importlib
import os
import re
import secrets
import signal
import socket
import struct
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from capd.capabilities.browser.bridge import Bridge
from capd.capabilities.browser.pipe import Json, Pipe, reply_to
from capd.core import errors
from capd.core.limits import CHUNK_BYTES, MIB

if TYPE_CHECKING:
    from playwright.async_api import Page, Playwright

_NODE_OPTIONS = "--permission --allow-fs-read=* --allow-net --no-warnings"
_START_SECONDS = 60
_PROBE_SECONDS = 15
_LARGEST_ANSWER = 16 * MIB
_HEARD = re.compile(
    r"Target\.(at|de)tached|Runtime\.executionContext|Inspector\.|Input\.dragIntercepted"
    r"|Page\.(frame(Attached|Detached|Navigated|Subtree)|lifecycleEvent|navigatedWithin)"
)
_UNSENT = re.compile(r"Network\.|Log\.|Target\.setAutoAttach|Page\.setInterceptFileChooser")


@dataclass(eq=False)
class Attachment:
    """The driver's hold on one tab."""

    pipe: Pipe
    target: str
    on_pointer: Callable[[int, int], None]
    page: "Page" = field(init=False)
    writer: asyncio.StreamWriter | None = None

    @property
    def alive(self) -> bool:
        return self.writer is not None and not self.writer.is_closing()

    def close(self) -> None:
        """Whatever the driver was doing in the tab stops."""
        if self.writer:
            self.writer.transport.abort()


class Driver:
    def __init__(self, address: str) -> None:
        self._address = address
        self._starting: asyncio.Task[Playwright] | None = None
        self._expected: dict[bytes, Attachment] = {}
        self._pidfd: int | None = None

    async def ready(self) -> "Playwright":
        """Starts it if need be."""
        starting = self._starting = self._starting or asyncio.create_task(_start())
        try:
            return await asyncio.shield(starting)
        except errors.Error:
            self._starting = None
            raise

    async def attach(self, attachment: Attachment) -> None:
        playwright = await self.ready()
        self._expected[(key := secrets.token_hex(16)).encode()] = attachment
        try:
            browser = await playwright.chromium.connect_over_cdp(
                f"ws+unix://{self._address}:/{key}",
                no_defaults=True,
                artifacts_dir="/nonexistent",
                timeout=0,
            )
            (attachment.page,) = browser.contexts[0].pages
        except BaseException:
            attachment.close()
            raise
        finally:
            del self._expected[key.encode()]

    async def check(self) -> bool:
        """Whether it works. If not, it is ended, and the next use starts another."""
        starting = self._starting
        if starting is None:
            return False
        with contextlib.suppress(Exception):
            playwright = await asyncio.shield(starting)
            async with asyncio.timeout(_PROBE_SECONDS):
                await (await playwright.request.new_context()).dispose()
                return True
        if self._starting is starting:
            await self.stop()
        return False

    async def stop(self) -> None:
        starting, self._starting = self._starting, None
        pidfd, self._pidfd = self._pidfd, None
        if pidfd is not None:
            with contextlib.suppress(ProcessLookupError):
                signal.pidfd_send_signal(pidfd, signal.SIGKILL)
            os.close(pidfd)
        if starting:
            with contextlib.suppress(Exception):
                async with asyncio.timeout(2):
                    await (await starting).stop()

    async def accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with (
            contextlib.closing(writer),
            contextlib.suppress(OSError, EOFError, asyncio.LimitOverrunError),
        ):
            head = await asyncio.wait_for(reader.readuntil(b"\r\n\r\n"), _START_SECONDS)
            if attachment := self._expected.get(head.removeprefix(b"GET /").partition(b" ")[0]):
                attachment.writer = writer
                if self._pidfd is None:  # Playwright does not tell which process it started
                    peer = writer.get_extra_info("socket").getsockopt(
                        socket.SOL_SOCKET, socket.SO_PEERCRED, 12
                    )
                    self._pidfd = os.pidfd_open(struct.unpack("3i", peer)[0])
                await _DriverBridge(reader, writer, attachment).carry(head, attachment.pipe)


class _DriverBridge(Bridge):
    def __init__(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, attachment: Attachment
    ) -> None:
        super().__init__(reader, writer)
        self._attachment = attachment

    def to_browser(self, command: Json) -> None:
        method = command["method"]
        if method == "Target.setAutoAttach" and "sessionId" not in command:
            params = {"targetId": self._attachment.target, "flatten": True}
            command |= {"method": "Target.attachToTarget", "params": params}
        elif _UNSENT.match(method):
            self.to_client(reply_to(command, result={}))
            return
        elif method == "Input.dispatchMouseEvent":
            self._attachment.on_pointer(int(command["params"]["x"]), int(command["params"]["y"]))
        super().to_browser(command)

    def to_client(self, message: Json) -> None:
        if "id" in message or _HEARD.match(message["method"]):
            super().to_client(message)

    def encode(self, message: Json) -> bytes:
        if len(encoded := super().encode(message)) <= _LARGEST_ANSWER:
            return encoded
        error = {"code": -32000, "message": "The page is too large to describe"}
        return super().encode(reply_to(message, error=error))


async def _start() -> "Playwright":
    api = await asyncio.to_thread(importlib.import_module, "playwright.async_api")
    theirs = os.environ.get("NODE_OPTIONS")
    os.environ["NODE_OPTIONS"] = _NODE_OPTIONS  # Playwright takes no other way to pass them
    try:
        playwright: Playwright = await asyncio.wait_for(
            api.async_playwright().start(), _START_SECONDS
        )
    except Exception as error:
        raise errors.Crashed(f"Playwright's driver did not start: {error!r:.300}") from None
    finally:
        del os.environ["NODE_OPTIONS"]
        os.environ.update({} if theirs is None else {"NODE_OPTIONS": theirs})
    return playwright


_shared: list[Driver] = []


@contextlib.asynccontextmanager
async def shared_driver(scratch: Path) -> AsyncIterator[Driver]:
    """The first `Browser` of an environment makes it, and is the last to end."""
    if _shared:
        yield _shared[0]
        return
    async with contextlib.AsyncExitStack() as stack:
        address = f"{scratch}/driver"
        if not re.fullmatch(r"[\w/.-]{,100}", address, re.ASCII):  # for a socket, and for a URL
            stack.callback(os.close, folder := os.open(scratch, os.O_PATH))
            address = f"/proc/{os.getpid()}/fd/{folder}/driver"
        _shared.append(driver := Driver(address))
        stack.callback(_shared.clear)
        stack.push_async_callback(driver.stop)
        server = await asyncio.start_unix_server(driver.accept, address, limit=CHUNK_BYTES)
        stack.callback(server.close)
        yield driver
