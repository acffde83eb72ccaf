"""Chromium's process, in a sandbox, with a pipe to it."""

import asyncio
import contextlib
import json
import os
import secrets
import socket
from typing import Self

from capd.capabilities.browser.pipe import Pipe
from capd.capabilities.browser.settings import Settings
from capd.core import errors
from capd.core.exits import describe_shell_exit
from capd.core.limits import CHUNK_BYTES
from capd.core.removing import remove
from capd.core.role import Role
from capd.core.sandbox import Process, Sandbox

_OFF = (
    "AutofillServerCommunication",
    "BackForwardCache",
    "DialMediaRouteProvider",
    "HttpsUpgrades",
    "MediaRouter",
    "NetworkTimeServiceQuerying",
    "OptimizationHints",
    "PaintHolding",
    "SpareRendererForSitePerProcess",
    "Translate",
)
_FLAGS = (
    "--remote-debugging-pipe",
    "--no-sandbox",  # its own needs namespaces, which ours refuses
    "--disable-site-isolation-trials",  # so a tab's frames are one target, and one process
    "--in-process-gpu",
    "--disable-gpu",
    "--enable-unsafe-swiftshader",
    "--no-startup-window",
    "--no-first-run",
    "--no-default-browser-check",
    "--no-pings",
    "--mute-audio",
    "--password-store=basic",
    "--force-color-profile=srgb",
    "--force-device-scale-factor=1",
    "--allow-pre-commit-input",
    "--disable-background-networking",
    "--disable-background-timer-throttling",
    "--disable-backgrounding-occluded-windows",
    "--disable-breakpad",
    "--disable-component-update",
    "--component-updater=url-source=http://localhost:1/",  # it asks all the same; it blocks port 1
    "--disable-default-apps",
    "--disable-extensions",
    "--disable-hang-monitor",
    "--disable-popup-blocking",
    "--disable-prompt-on-repost",
    "--disable-renderer-backgrounding",
    "--disable-search-engine-choice-screen",
    "--disable-smooth-scrolling",
    "--disable-sync",
    f"--disable-features={','.join(_OFF)}",
)
# In a window, the address bar and the menus are further ways to run scripts and read files.
_WITHHOLDING_POLICY = {
    "URLBlocklist": [
        f"{scheme}://*"
        for scheme in ("javascript", "devtools", "file", "chrome", "chrome-untrusted")
    ]
    + ["view-source:*"],
    "AllowFileSelectionDialogs": False,
    "EditBookmarksEnabled": False,
    "ExtensionInstallBlocklist": ["*"],
}
_POLICY_FOLDERS = (
    "/etc/chromium",
    "/etc/chromium-browser",
    "/etc/opt/chrome",
    "/etc/opt/chrome_for_testing",
)
# Locks, and what Chromium writes late. A checkpoint has the latter from Chromium itself.
_STALE = (
    *(f"Singleton{name}" for name in ("Lock", "Socket", "Cookie")),
    *(f"Default/{name}" for name in ("Cookies", "Cookies-journal", "Local Storage", "Sessions")),
)
_LOG_BYTES = 2000


class Chromium:
    def __init__(
        self, sandbox: Sandbox, folder: str, process: Process, pipe: Pipe, log: socket.socket
    ) -> None:
        self.sandbox = sandbox
        self.folder = folder
        self.pipe = pipe
        self._process = process
        self._log = b""
        self._logging = asyncio.create_task(self._keep_log(log))

    @classmethod
    async def start(
        cls, sandbox: Sandbox, settings: Settings, display: str | None, inherited: str | None
    ) -> Self:
        """`inherited` is the folder of one that was running when a checkpoint was taken."""
        folder = inherited or f"/tmp/.browser-{secrets.token_hex(8)}"
        if inherited:
            await remove(sandbox, *(f"{folder}/profile/{name}" for name in _STALE))
        await sandbox.make_folder(folder, mode=0o700)
        if display and not settings.evaluate:
            await _write_policy(sandbox)
        window = (
            ["--start-maximized", "--test-type"]
            if display
            else ["--headless", "--window-size={},{}".format(*settings.size)]
        )
        argv = [
            settings.program,
            *_FLAGS,
            *window,
            f"--user-data-dir={folder}/profile",
            *settings.args,
        ]
        # Unlike a pipe, a socket cannot be opened again through /proc.
        (ours, theirs), (log, their_log) = socket.socketpair(), socket.socketpair()
        with contextlib.ExitStack() as on_failure, theirs, their_log, open(os.devnull) as null:
            on_failure.enter_context(ours)
            on_failure.enter_context(log)
            theirs.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, CHUNK_BYTES)
            fds = [end.fileno() for end in (null, their_log, their_log, theirs, theirs)]
            env = {"TMPDIR": folder, "XDG_CONFIG_HOME": folder, "XDG_CACHE_HOME": folder}
            env["DISPLAY"] = display or ""  # given one that is not up, it would never draw
            # Its GPU thread sets this. Adding a variable moves them all, under the other threads.
            env["VK_ICD_FILENAMES"] = os.devnull
            process = await sandbox.spawn(argv, role=Role.CONTROLLER, fds=fds, cwd=folder, env=env)
            streams = await asyncio.open_unix_connection(sock=ours, limit=CHUNK_BYTES)
            on_failure.pop_all()
        return cls(sandbox, folder, process, Pipe(*streams), log)

    async def wait(self) -> str:
        """How it ended."""
        return describe_shell_exit(await self._process.wait())

    @property
    def last_words(self) -> str:
        return " ".join(self._log.decode(errors="replace").strip().splitlines()[-3:])

    async def kill(self) -> None:
        self.pipe.close()
        with contextlib.suppress(errors.Crashed, errors.SessionClosed):
            await self._process.kill()
        await asyncio.wait([self._logging], timeout=0.2)
        self._logging.cancel()

    async def _keep_log(self, log: socket.socket) -> None:
        log.setblocking(False)
        with log, contextlib.suppress(OSError):
            while more := await asyncio.get_running_loop().sock_recv(log, 65536):
                self._log = (self._log + more)[-_LOG_BYTES:]
                await asyncio.sleep(0.005)


async def _write_policy(sandbox: Sandbox) -> None:
    for folder in _POLICY_FOLDERS:
        pending = await sandbox.open_write(f"{folder}/policies/managed/capd.json")
        try:
            os.write(pending.fd, json.dumps(_WITHHOLDING_POLICY).encode())
            await pending.commit()
        finally:
            await pending.close()
