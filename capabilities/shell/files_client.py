"""`session.files`."""

import builtins
import contextlib
import io
from collections.abc import AsyncIterator

from capd.capabilities.shell import local_tree, wire
from capd.capabilities.shell.finishing import off_loop
from capd.core import errors
from capd.core.capability import Link
from capd.core.encoded import Encoded
from capd.core.limits import CHUNK_BYTES
from capd.core.sandbox import Entry
from capd.protos import shell_pb2 as pb


class Files:
    """A session's files. A relative path starts at /workspace.

    A path in the session that cannot be used raises `FileError`, or its subclass `FileNotFound`.
    One on the caller's side raises `InvalidArgument`, so a grader never blames the agent for it.
    """

    def __init__(self, link: Link) -> None:
        self._link = link

    async def read(self, path: wire.PathLike) -> bytes:
        """A regular file's content, up to `Limits.read_bytes`."""
        request = pb.PathRequest(path=_remote(path))
        content = await self._link.call("ReadFile", request, pb.FileContent)
        if not content.large:
            return content.data
        whole = io.BytesIO()
        parts = self._link.download("ReadLargeFile", request, pb.FileContent)
        async with contextlib.aclosing(parts):
            async for part in parts:
                whole.write(part.data)
        return whole.getvalue()

    async def read_text(self, path: wire.PathLike) -> str:
        """A file as text. Line endings are kept, and bytes that are not UTF-8 read as U+FFFD."""
        return (await self.read(path)).decode(errors="replace")

    async def write(self, path: wire.PathLike, data: wire.Data, *, mode: int | None = None) -> None:
        """Replaces a file in one step, and makes its parents. By default it keeps its mode."""
        target, mode = _remote(path), wire.checked_mode(mode)
        content = wire.to_bytes("A file's content", data)
        if len(content) <= CHUNK_BYTES:
            request = pb.WriteFileRequest(path=target, data=content, mode=mode)
            await self._link.call("WriteFile", request, pb.ShellDone)
            return

        async def pieces() -> AsyncIterator[pb.TreePiece | Encoded]:
            yield pb.TreePiece(destination=target, entry=pb.FileEntry(mode=mode))
            for start in range(0, len(content), CHUNK_BYTES):
                yield wire.with_data(
                    pb.TreePiece(), memoryview(content)[start : start + CHUNK_BYTES]
                )
            yield pb.TreePiece(last=True)

        await self._link.upload("Upload", pieces(), pb.ShellDone)

    async def upload(self, local: wire.PathLike, path: wire.PathLike) -> None:
        """Copies a file or a folder to `path`, with modes and links. Folders are merged."""
        source, target = wire.path_text(local), _remote(path)
        if small := await off_loop(local_tree.read_if_small, source):
            await self.write(path, small.data, mode=small.entry.mode)
            return

        async def pieces() -> AsyncIterator[pb.TreePiece | Encoded]:
            yield pb.TreePiece(destination=target)
            with contextlib.closing(local_tree.read(source)) as tree:
                while piece := await off_loop(next, tree, None):
                    yield wire.with_data(*piece)

        await self._link.upload("Upload", pieces(), pb.ShellDone)

    async def download(self, path: wire.PathLike, local: wire.PathLike) -> None:
        """Copies a file or a folder to `local`, with modes and links. Folders are merged.

        Nothing appears until all of it has arrived, and nothing is written outside `local`.
        """
        request = pb.PathRequest(path=_remote(path))
        receiver = local_tree.Receiver(wire.path_text(local))
        pieces = self._link.download("Download", request, pb.TreePiece)
        try:
            async with contextlib.aclosing(pieces):
                async for piece in pieces:
                    await off_loop(receiver.take, piece)
        finally:
            await off_loop(receiver.close)
        if not receiver.finished:
            raise errors.Unavailable(f"The download of {path!r} was cut short. Try it again.")

    async def stat(self, path: wire.PathLike, *, follow: bool = True) -> Entry:
        """A path's kind, mode, size and time. Without `follow`, a link is described itself."""
        request = pb.StatRequest(path=_remote(path), no_follow=not follow)
        return wire.from_entry(await self._link.call("Stat", request, pb.FileEntry))

    async def exists(self, path: wire.PathLike) -> bool:
        """Whether the path leads to anything. A broken link does not."""
        try:
            await self.stat(path)
        except errors.FileError:
            return False
        return True

    async def list(self, path: wire.PathLike = ".") -> builtins.list[Entry]:
        """A folder's entries, sorted by name. Links are not followed."""
        request = pb.PathRequest(path=_remote(path))
        listing = await self._link.call("ListFolder", request, pb.FolderListing)
        return [wire.from_entry(entry) for entry in listing.entries]


def _remote(path: wire.PathLike) -> pb.Path:
    return wire.to_path(wire.path_text(path))
