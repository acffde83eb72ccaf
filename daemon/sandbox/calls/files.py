"""Reading and writing a sandbox's files, which its supervisor opens."""

import asyncio
import os
from typing import Any

from capd.core.sandbox import Entry, PendingFile
from capd.daemon.sandbox.calls.checks import checked_mode, checked_text, file_error
from capd.daemon.sandbox.calls.supervised import Supervised
from capd.daemon.sandbox.channel import Refused, Reply, descriptors


class FileCalls(Supervised):
    async def open_read(self, path: str) -> int:
        return descriptors(await self._file_call("read", "open_read", path))[0]

    async def open_write(self, path: str, *, mode: int | None = None) -> PendingFile:
        number = next(self._numbers)
        try:
            reply = await self._file_call("write", "begin_write", path, checked_mode(mode), number)
            return _PendingFile(self, number, path, descriptors(reply)[0])
        except BaseException:
            self.channel.tell("drop_write", number)
            raise

    async def stat(self, path: str, *, follow: bool = True) -> Entry:
        fields, _ = await self._file_call("look at", "stat", path, follow)
        return Entry(*fields)

    async def list_folder(self, path: str) -> list[Entry]:
        listed, _ = await self._file_call("list", "list_folder", path)
        entries = []
        for fields in listed:
            entries.append(Entry(*fields))
            if len(entries) % 2000 == 0:
                await asyncio.sleep(0)
        return entries

    async def make_folder(self, path: str, *, mode: int | None = None) -> None:
        await self._file_call("make the folder", "make_folder", path, checked_mode(mode))

    async def make_link(self, path: str, target: str) -> None:
        await self._file_call(
            "make the link", "make_link", path, checked_text(target, "A link's target")
        )

    async def _file_call(self, verb: str, name: str, path: str, *arguments: Any) -> Reply:
        await self._outwait_pause()
        try:
            return await self.channel.call(name, checked_text(path, "A path"), *arguments)
        except Refused as refusal:
            raise file_error(f"{verb} {path!r}", refusal) from None


class _PendingFile:
    def __init__(self, sandbox: FileCalls, number: int, path: str, fd: int) -> None:
        self._sandbox = sandbox
        self._channel = sandbox.channel
        self._number = number
        self._path = path
        self._committed = False
        self.fd = fd

    async def commit(self) -> None:
        await self._sandbox._outwait_pause()
        try:
            await self._channel.call("commit_write", self._number)
        except Refused as refusal:
            raise file_error(f"write {self._path!r}", refusal) from None
        self._committed = True

    async def close(self) -> None:
        fd, self.fd = self.fd, -1
        if fd >= 0:
            os.close(fd)
            if not self._committed:
                self._channel.tell("drop_write", self._number)
