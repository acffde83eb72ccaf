"""The files that a sandbox and its named sidecars have written."""

import asyncio
import os
from dataclasses import dataclass, field

from capd.daemon.sandbox.inside import wire

_BYTES_PER_INODE = 1024  # about what the kernel holds for one


@dataclass
class Snapshot:
    """It owns its descriptors."""

    files: int
    sidecars: dict[str, int] = field(default_factory=dict)

    @property
    def size(self) -> int:
        disks = (os.fstatvfs(fd) for fd in (self.files, *self.sidecars.values()))
        return sum(
            (disk.f_blocks - disk.f_bfree) * disk.f_frsize
            + (disk.f_files - disk.f_ffree) * _BYTES_PER_INODE
            for disk in disks
        )

    def release(self) -> None:
        """For files that something else still holds, such as a running sandbox."""
        wire.close_all([self.files, *self.sidecars.values()])

    async def close(self) -> None:
        # Closing a disk's last descriptor frees all its pages, which takes time.
        await asyncio.shield(asyncio.to_thread(self.release))
