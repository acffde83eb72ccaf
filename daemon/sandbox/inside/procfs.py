"""Reads /proc by a descriptor, which nothing that a session mounts or renames can take away."""

import os

_READ_BYTES = 8192


def read(proc: int, name: str) -> bytes:
    """Empty if it cannot be read, as when its process has gone."""
    try:
        fd = os.open(name, os.O_RDONLY, dir_fd=proc)
        try:
            parts = []
            while part := os.read(fd, _READ_BYTES):
                parts.append(part)
            return b"".join(parts)
        finally:
            os.close(fd)
    except OSError:
        return b""


def status(proc: int, pid: int) -> list[bytes]:
    """The fields of its `stat` that follow its name. The first is its state."""
    return read(proc, f"{pid}/stat").rpartition(b")")[2].split()


def pids(proc: int) -> list[int]:
    return [int(name) for name in os.listdir(proc) if name.isdigit()]


def newest_pid(proc: int) -> int:
    return int(read(proc, "loadavg").rpartition(b" ")[2] or 0)
