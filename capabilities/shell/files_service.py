"""The file calls of the Shell service."""

import contextlib
import os
import posixpath
from collections.abc import AsyncGenerator, AsyncIterator, Iterator

from google.protobuf.message import Message

from capd.capabilities.shell import wire
from capd.capabilities.shell.finishing import off_loop, to_the_end
from capd.capabilities.shell.regular_files import read_parts, write_all
from capd.core import errors
from capd.core.capability import Caller, Service
from capd.core.encoded import Encoded
from capd.core.limits import CHUNK_BYTES, Limits
from capd.core.sandbox import Entry, PendingFile, Sandbox
from capd.protos import shell_pb2 as pb

_TRACED_BYTES = 64 << 10
_LEFT_OUT = pb.FileContent(large=True).SerializeToString()
_MOST_LISTED = 100_000
_DEEPEST = 256  # folders, which keeps a download within what its receiver can walk


class FileService(Service):
    def __init__(self, sandbox: Sandbox, limits: Limits) -> None:
        self._sandbox = sandbox
        self._limits = limits

    async def read_file(self, request: pb.PathRequest, caller: Caller) -> pb.FileContent:
        try:
            content = await self._read_if_small(_path(request.path))
        except errors.FileError:
            caller.take_steps(1)
            raise
        if not content.large:
            caller.take_steps(1)
        return content

    async def read_large_file(
        self, request: pb.PathRequest, caller: Caller
    ) -> AsyncIterator[Encoded]:
        path = _path(request.path)
        async with self._opened(path) as (fd, size):
            self._check_size(path, size)
            async for data in read_parts(fd, size):
                yield Encoded(wire.with_data(pb.FileContent(), data).data, traced=_LEFT_OUT)

    async def write_file(self, request: pb.WriteFileRequest, caller: Caller) -> pb.ShellDone:
        path = _path(request.path)
        file = await self._sandbox.open_write(path, mode=_mode(request))
        try:
            await _append(file, path, request.data)
            await file.commit()
        finally:
            await file.close()
        return pb.ShellDone()

    async def upload(self, pieces: AsyncIterator[pb.TreePiece], caller: Caller) -> pb.ShellDone:
        upload = _Upload(self._sandbox)
        try:
            async for piece in pieces:
                await upload.take(piece)
                if piece.last:
                    return pb.ShellDone()
        except errors.FileError:
            # A gRPC client that is still writing may lose the status, and see a broken connection.
            await upload.drop_file()
            async for _ in pieces:
                pass
            raise
        finally:
            await to_the_end(upload.drop_file())
        raise errors.Unavailable("The upload ended before its last piece. Send it again.")

    async def download(
        self, request: pb.PathRequest, caller: Caller
    ) -> AsyncIterator[pb.TreePiece | Encoded]:
        root = _path(request.path)
        top = await self._sandbox.stat(root)
        if top.kind == "other":
            raise errors.FileError(f"{root!r} is a FIFO, socket or device, and cannot be copied.")
        async for name, entry in self._walk(root, top):
            piece = pb.TreePiece(entry=wire.to_entry(entry, name))
            if entry.kind == "file":
                async with self._opened(_join(root, name)) as (fd, size):
                    async for data in read_parts(fd, size):
                        yield wire.with_data(piece, data)
                        piece = pb.TreePiece()
            if piece.HasField("entry"):
                yield piece
        yield pb.TreePiece(last=True)

    async def stat(self, request: pb.StatRequest, caller: Caller) -> pb.FileEntry:
        entry = await self._sandbox.stat(_path(request.path), follow=not request.no_follow)
        return wire.to_entry(entry, entry.name)

    async def list_folder(self, request: pb.PathRequest, caller: Caller) -> pb.FolderListing:
        path = _path(request.path)
        entries = await self._sandbox.list_folder(path)
        if len(entries) > _MOST_LISTED:
            raise errors.FileError(
                f"{path!r} has {len(entries)} entries, and a listing holds {_MOST_LISTED}. "
                "Search it with a command such as find."
            )

        def listing() -> pb.FolderListing:
            return pb.FolderListing(entries=[wire.to_entry(one, one.name) for one in entries])

        return listing() if len(entries) < 200 else await off_loop(listing)

    def for_trace(self, response: Message) -> Message:
        if isinstance(response, pb.FileContent) and len(response.data) > _TRACED_BYTES:
            return pb.FileContent(large=True)
        return response

    async def _read_if_small(self, path: str) -> pb.FileContent:
        async with self._opened(path) as (fd, size):
            self._check_size(path, size)
            if size > CHUNK_BYTES:
                return pb.FileContent(large=True)
            return pb.FileContent(data=b"".join([data async for data in read_parts(fd, size)]))

    def _check_size(self, path: str, size: int) -> None:
        if size > self._limits.read_bytes:
            raise errors.FileError(
                f"{path!r} has {size} bytes, over the limit of {self._limits.read_bytes} "
                "(Limits.read_bytes). Use files.download, which streams any size."
            )

    @contextlib.asynccontextmanager
    async def _opened(self, path: str) -> AsyncIterator[tuple[int, int]]:
        fd = await self._sandbox.open_read(path)
        try:
            with _file_errors("read", path):
                yield fd, os.fstat(fd).st_size
        finally:
            os.close(fd)

    async def _walk(self, root: str, top: Entry) -> AsyncGenerator[tuple[str, Entry], None]:
        waiting = [("", top)]
        while waiting:
            name, entry = waiting.pop()
            yield name, entry
            if entry.kind == "folder":
                if name.count("/") >= _DEEPEST:
                    raise errors.FileError(f"{root!r} has folders over {_DEEPEST} deep.")
                children = await self._sandbox.list_folder(_join(root, name))
                waiting += [(posixpath.join(name, one.name), one) for one in reversed(children)]


class _Upload:
    """Puts the pieces of one upload into a sandbox."""

    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox
        self._root = ""
        self._path = ""
        self._file: PendingFile | None = None
        self._locked_folders: dict[str, int] = {}  # whose modes would keep their own files out

    async def take(self, piece: pb.TreePiece) -> None:
        self._root = self._root or _path(piece.destination)
        if piece.HasField("entry"):
            await self._commit_file()
            await self._begin(piece.entry)
        if data := piece.data:
            if self._file is None:
                raise errors.InvalidArgument("An upload's data must follow the entry of a file.")
            await _append(self._file, self._path, data)
        if piece.last:
            await self._commit_file()
            for path, mode in reversed(self._locked_folders.items()):
                await self._sandbox.make_folder(path, mode=mode)

    async def drop_file(self) -> None:
        file, self._file = self._file, None
        if file:
            await file.close()

    async def _commit_file(self) -> None:
        if self._file:
            await self._file.commit()
            await self.drop_file()

    async def _begin(self, entry: pb.FileEntry) -> None:
        name, mode = wire.from_path(entry.name), _mode(entry)
        if name and not wire.stays_inside(name):
            raise errors.InvalidArgument(f"{name!r:.200} does not lie beneath the upload's root.")
        self._path = path = _join(self._root, name)
        if entry.kind == pb.FileEntry.FILE:
            self._file = await self._sandbox.open_write(path, mode=mode)
        elif entry.kind == pb.FileEntry.LINK:
            await self._sandbox.make_link(path, _path(entry.link_target))
        elif entry.kind == pb.FileEntry.FOLDER:
            if not name:
                with contextlib.suppress(errors.FileNotFound):
                    await self._sandbox.stat(path)
                    mode = None  # a destination such as /tmp keeps its own
            if mode is not None and mode & 0o700 != 0o700:
                self._locked_folders[path], mode = mode, 0o700
            await self._sandbox.make_folder(path, mode=mode)
        else:
            raise errors.InvalidArgument(f"{name!r:.200} is not a file, a folder or a link.")


async def _append(file: PendingFile, path: str, data: bytes) -> None:
    with _file_errors("write", path):
        await write_all(file.fd, data)


@contextlib.contextmanager
def _file_errors(verb: str, path: str) -> Iterator[None]:
    try:
        yield
    except errors.Error:
        raise
    except OSError as error:
        raise errors.FileError(f"Cannot {verb} {path!r}: {error.strerror}.") from None


def _path(path: pb.Path) -> str:
    return wire.path_text(wire.from_path(path))


def _join(root: str, name: str) -> str:
    return posixpath.join(root, name) if name else root


def _mode(message: pb.WriteFileRequest | pb.FileEntry) -> int | None:
    return wire.checked_mode(message.mode) if message.HasField("mode") else None
