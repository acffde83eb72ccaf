"""The caller's end of a copy. Everything here blocks, and is called from a thread."""

import contextlib
import errno
import logging
import os
import stat
from collections.abc import Generator, Iterator
from typing import BinaryIO

from capd.capabilities.shell import wire
from capd.core import errors
from capd.core.limits import CHUNK_BYTES
from capd.protos import shell_pb2 as pb

log = logging.getLogger(__name__)


def read_if_small(source: str) -> pb.TreePiece | None:
    """The one piece of a file that needs no stream."""
    with _local_errors("read", source):
        status = os.stat(source)
        if stat.S_ISDIR(status.st_mode):
            return None
        if not stat.S_ISREG(status.st_mode):
            raise errors.InvalidArgument(f"The local path {source!r} is not a file or a folder.")
        if status.st_size >= CHUNK_BYTES:
            return None
        with open(source, "rb") as file:
            entry = pb.FileEntry(mode=stat.S_IMODE(status.st_mode))
            return pb.TreePiece(entry=entry, data=file.read())


def read(source: str) -> Generator[tuple[pb.TreePiece, memoryview], None, None]:
    """The pieces of a file or a folder, and their data. Only a link at the root is followed.

    The data lies in one buffer, until the next piece: each thread would keep what it allocated.
    """
    buffer = memoryview(bytearray(CHUNK_BYTES))
    with _local_errors("read", source):
        waiting = [(os.path.realpath(source), "")]
        while waiting:
            path, name = waiting.pop()
            mode = os.lstat(path).st_mode
            entry = pb.FileEntry(name=wire.to_path(name), mode=stat.S_IMODE(mode))
            if stat.S_ISREG(mode):
                with open(path, "rb") as file:
                    yield pb.TreePiece(entry=entry), buffer[: file.readinto(buffer)]
                    while size := file.readinto(buffer):
                        yield pb.TreePiece(), buffer[:size]
            elif stat.S_ISDIR(mode):
                entry.kind = pb.FileEntry.FOLDER
                yield pb.TreePiece(entry=entry), buffer[:0]
                for child in sorted(os.listdir(path), reverse=True):
                    waiting.append((os.path.join(path, child), f"{name}/{child}".lstrip("/")))
            elif stat.S_ISLNK(mode):
                entry.kind = pb.FileEntry.LINK
                entry.link_target.CopyFrom(wire.to_path(os.readlink(path)))
                yield pb.TreePiece(entry=entry), buffer[:0]
            else:
                log.warning("%r was not uploaded: it is a FIFO, socket or device.", path)
    yield pb.TreePiece(last=True), buffer[:0]


class Receiver:
    """Builds a download in a hidden folder, and moves it into place when it is whole.

    Every entry is made new, in a folder that this download made, so no write passes a link.
    """

    def __init__(self, target: str) -> None:
        self.finished = False
        self._target = target
        self._staging = ""
        self._file: BinaryIO | None = None
        self._folder_modes: dict[str, int] = {}

    def take(self, piece: pb.TreePiece) -> None:
        with _local_errors("write", self._target):
            if piece.HasField("entry"):
                self._end_file()
                self._begin(piece.entry)
            if self._file:
                self._file.write(piece.data)
            if piece.last:
                self._end_file()
                self._move_into_place()
                self.finished = True

    def close(self) -> None:
        with contextlib.suppress(OSError):  # a full disk has been reported by `take`
            self._end_file()
        if self._staging:
            import shutil

            shutil.rmtree(self._staging, ignore_errors=True)

    def _begin(self, entry: pb.FileEntry) -> None:
        name = wire.from_path(entry.name)
        if not self._staging and not name and entry.kind != pb.FileEntry.LINK:
            self._make_staging(entry.kind == pb.FileEntry.FOLDER)
        elif not _is_portable(name) or name.rpartition("/")[0] not in self._folder_modes:
            raise errors.FileError(f"The download holds a name that is not safe: {name!r:.200}.")
        path = self._staged(name)
        mode = entry.mode & 0o777  # a session may not make a set-user-id program here
        if entry.kind == pb.FileEntry.FILE:
            self._file = open(path, "xb")  # noqa: SIM115
            os.chmod(path, mode)
        elif entry.kind == pb.FileEntry.FOLDER:
            os.mkdir(path, 0o700)
            self._folder_modes[name] = mode
        elif entry.kind == pb.FileEntry.LINK:
            os.symlink(wire.from_path(entry.link_target), path)
        else:
            log.warning("%r was not downloaded: it is a FIFO, socket or device.", name)

    def _make_staging(self, is_folder: bool) -> None:
        import tempfile  # with shutil, hashlib and random, which most clients never need

        self._target = target = os.path.realpath(self._target)
        fits = os.path.isdir if is_folder else os.path.isfile
        if os.path.exists(target) and not fits(target):
            kind = "folder" if is_folder else "file"
            raise errors.InvalidArgument(
                f"The local path {target!r} exists and is not a {kind}. Name the {kind} to write."
            )
        home = target if os.path.isdir(target) else os.path.dirname(target)
        os.makedirs(home, exist_ok=True)
        self._staging = tempfile.mkdtemp(prefix=".capd-", dir=home)

    def _staged(self, name: str) -> str:
        return os.path.join(self._staging, "root", name).rstrip("/")

    def _end_file(self) -> None:
        file, self._file = self._file, None
        if file:
            file.close()

    def _move_into_place(self) -> None:
        if os.path.isdir(self._target):
            self._folder_modes.pop("", None)  # the caller's own folder keeps its mode
        waiting = [(self._staged(""), self._target)]
        while waiting:
            new, old = waiting.pop()
            if _is_real_folder(new) and _is_real_folder(old):
                if old != self._target:
                    os.chmod(old, 0o700)
                waiting += [(f"{new}/{child}", f"{old}/{child}") for child in os.listdir(new)]
                continue
            if _is_real_folder(new) and os.path.lexists(old):
                os.unlink(old)
            os.replace(new, old)
        for name, mode in reversed(self._folder_modes.items()):
            os.chmod(os.path.join(self._target, name), mode)


def _is_portable(name: str) -> bool:
    return wire.stays_inside(name) and not (os.name == "nt" and {"\\", ":"}.intersection(name))


def _is_real_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


@contextlib.contextmanager
def _local_errors(verb: str, path: str) -> Iterator[None]:
    try:
        yield
    except errors.Error:
        raise
    except OSError as error:
        where = error.filename2 or error.filename or path
        message = f"Cannot {verb} the local path {where!r:.300}: {error.strerror}."
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise errors.LimitExceeded(message) from None
        if verb == "write" and error.errno in (errno.ENAMETOOLONG, errno.EILSEQ):
            raise errors.FileError(message) from None  # the session chose the name
        raise errors.InvalidArgument(message) from None
