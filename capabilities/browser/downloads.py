"""Downloads, which move to /workspace from a folder of Chromium's own, in its sandbox."""

import asyncio
import contextlib
import itertools
import os
import posixpath
import re
from collections.abc import Callable

from capd.capabilities.browser.devtools import DevTools
from capd.capabilities.browser.logs import brief
from capd.capabilities.browser.pipe import Json
from capd.core import errors
from capd.core.limits import CHUNK_BYTES
from capd.core.removing import remove
from capd.core.sandbox import WORKSPACE, Sandbox

_MOST_AT_ONCE = 64
_PATIENCE_SECONDS = 5


class Downloads:
    def __init__(
        self,
        devtools: DevTools,
        home: Sandbox,
        folder: str,
        session: Sandbox,
        note: Callable[[str], None],
    ) -> None:
        """`folder` is in `home`, the sandbox that Chromium runs in."""
        self._devtools = devtools
        self._home = home
        self._folder = folder
        self._session = session
        self._note = note
        self._names: dict[str, str] = {}
        self._unseen: dict[str, asyncio.Future[None]] = {}
        self._moving: set[asyncio.Task[None]] = set()
        self._naming = asyncio.Lock()
        self.behavior = {"behavior": "allowAndName", "downloadPath": folder, "eventsEnabled": True}

    def claim(self) -> None:
        self._devtools.tell("Browser.setDownloadBehavior", **self.behavior)

    async def wait(self) -> None:
        """Gives those that have just begun a moment to finish."""
        if unseen := dict(self._unseen):
            await asyncio.wait(unseen.values(), timeout=_PATIENCE_SECONDS)
        for guid in unseen:
            if self._unseen.pop(guid, None):
                self._note(f"{self._names[guid]} is still downloading.")

    def cancel(self) -> None:
        for guid in self._names:
            self._devtools.tell("Browser.cancelDownload", guid=guid)

    async def close(self) -> None:
        for task in self._moving:
            task.cancel()
        await asyncio.gather(*self._moving, return_exceptions=True)

    def hear(self, event: str, details: Json) -> None:
        guid = details.get("guid", "")
        if event == "Browser.downloadWillBegin" and re.fullmatch(r"[\w-]{1,64}", guid):
            if len(self._names) >= _MOST_AT_ONCE:
                self._devtools.tell("Browser.cancelDownload", guid=guid)
                self._note(f"A download was refused, since {_MOST_AT_ONCE} are under way.")
                return
            name = re.sub(r"[/\0]", "_", brief(details["suggestedFilename"], 255)).strip(". ")
            self._names[guid] = name or "download"
            self._unseen[guid] = asyncio.get_running_loop().create_future()
        elif event == "Browser.downloadProgress" and guid in self._names:
            moving = (task.get_name() for task in self._moving)
            if details["state"] != "inProgress" and guid not in moving:
                task = asyncio.create_task(self._finish(guid, details["state"]), name=guid)
                self._moving.add(task)
                task.add_done_callback(self._moving.discard)

    async def _finish(self, guid: str, state: str) -> None:
        name, kept = self._names[guid], f"{self._folder}/{guid}"
        try:
            if state != "completed":
                raise errors.FileError("it was cut off, or the disk is full.")
            async with self._naming:
                path = await self._free_path(name)
                size = await copy_file(self._home, kept, self._session, path)
            self._note(f"Downloaded {path} ({size} bytes).")
        except errors.Error as error:
            self._note(f"The download of {name} failed: {error}")
        finally:
            del self._names[guid]
            if waited := self._unseen.pop(guid, None):
                waited.set_result(None)
        await remove(self._home, kept)

    async def _free_path(self, name: str) -> str:
        stem, suffix = posixpath.splitext(name)
        taken = {entry.name for entry in await self._session.list_folder(WORKSPACE)}
        names = itertools.chain([name], (f"{stem} ({n}){suffix}" for n in itertools.count(1)))
        return f"{WORKSPACE}/{next(name for name in names if name not in taken)}"


async def copy_file(source: Sandbox, path: str, target: Sandbox, to: str) -> int:
    async with contextlib.AsyncExitStack() as stack:
        stack.callback(os.close, fd := await source.open_read(path))
        stack.push_async_callback((pending := await target.open_write(to)).close)
        size, done = os.fstat(fd).st_size, 0
        try:
            while done < size and (sent := os.sendfile(pending.fd, fd, done, CHUNK_BYTES)):
                done += sent
                await asyncio.sleep(0)
        except OSError as error:
            raise errors.FileError(f"Cannot write {to!r}: {error.strerror}.") from None
        await pending.commit()
    return done
