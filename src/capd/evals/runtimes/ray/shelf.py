"""Where a parcel is unpacked on a node.

A daemon's cache of prepared files knows an environment by its path. So a parcel goes to the first
numbered folder that is free, which is the same one from run to run, and the daemons of one run
share it. Each holds a shared lock on the folder's label, which the kernel drops however it ends.
"""

import contextlib
import fcntl
import hashlib
import itertools
import os
import stat
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from capd.core import errors
from capd.evals.runtimes.ray import parcel


class Shelf:
    """Its methods block."""

    root: Path

    def __init__(self) -> None:
        self._top = Path(tempfile.gettempdir(), f"capd-ray-{os.geteuid()}")
        self._label: BinaryIO | None = None

    def put(self, archive: bytes) -> None:
        digest = hashlib.sha256(archive).digest()
        try:
            with self._alone():
                self._clear_unused()
                labels = {path.read_bytes(): path for path in self._top.glob("*.label")}
                free = (self._top / f"{number}.label" for number in itertools.count())
                label = labels.get(digest) or next(path for path in free if not path.exists())
                self.root, self._label = label.with_suffix(""), label.open("a+b", buffering=0)
                fcntl.flock(self._label, fcntl.LOCK_SH)
                if digest not in labels:
                    parcel.unpack(archive, self.root)
                    self._label.write(digest)
        except OSError as error:
            raise errors.Unsupported(
                f"The environment's files cannot be written to {self._top}: {error.strerror}. "
                "Free some space there, or set TMPDIR for Ray."
            ) from None

    def clear(self) -> None:
        with contextlib.suppress(OSError), self._alone():
            if self._label:
                self._label.close()
            self._clear_unused()

    @contextlib.contextmanager
    def _alone(self) -> Iterator[None]:
        self._top.mkdir(mode=0o700, exist_ok=True)
        folder = os.open(self._top, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        try:
            info = os.fstat(folder)
            if info.st_uid != os.geteuid() or stat.S_IMODE(info.st_mode) & 0o077:
                raise PermissionError(0, "it is not this user's alone")
            fcntl.flock(folder, fcntl.LOCK_EX)
            yield
        finally:
            os.close(folder)

    def _clear_unused(self) -> None:
        for path in self._top.glob("*.label"):
            with path.open("rb") as label, contextlib.suppress(BlockingIOError):
                fcntl.flock(label, fcntl.LOCK_EX | fcntl.LOCK_NB)
                path.unlink()
        # Among them may be the bin of one who was killed here.
        unused = [path for path in self._top.iterdir() if not path.with_suffix(".label").exists()]
        if unused:
            # It removes even folders that are not writable.
            with tempfile.TemporaryDirectory(dir=self._top) as bin_:
                for path in unused:
                    path.rename(Path(bin_, path.name))
