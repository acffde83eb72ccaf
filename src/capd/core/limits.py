"""The bounds that a daemon keeps."""

from dataclasses import dataclass, fields

from capd.core.errors import InvalidArgument

MIB = 1 << 20
MAX_MESSAGE_BYTES = 64 * MIB
CHUNK_BYTES = MIB  # of one message in a stream

_LEAST_MEMORY = 64 * MIB


class _Default(int):
    """A value that the author did not choose, so it may give way to one that they did."""


@dataclass(frozen=True, kw_only=True)
class Limits:
    """An environment's limits. Times are in seconds."""

    sessions: int = 512
    """Sessions open at once."""
    lease: float = 60.0
    """How long a session lives after its last call or renewal."""
    output_bytes: int = MIB
    """What is kept of a command's stdout, and of its stderr."""
    read_bytes: int = 256 * MIB
    """The largest file that `files.read` returns. `files.download` streams any size."""
    memory_bytes: int = _Default(8192 * MIB)
    """One session's memory, which also holds its files. Unless given, at least twice its disk."""
    disk_bytes: int = _Default(4096 * MIB)
    """What one session may write. Unless given, at most half of its memory."""
    processes: int = 1024
    """Processes and threads in one session."""
    connections: int = 128
    """One session's connections to the outside, at once."""
    lifetime: float = 86400.0
    """How long after a session opens its agent may act. After that it can still be graded."""
    trace_bytes: int = 256 * MIB
    """Requests and results kept in one session's trace. Later calls are listed without them."""

    def __post_init__(self) -> None:
        for field in fields(self):
            require_positive(f"Limits({field.name}=)", getattr(self, field.name), field.type is int)
        memory, disk = self.memory_bytes, self.disk_bytes
        if isinstance(memory, _Default):
            memory = min(max(memory, 2 * disk), (1 << 63) - 1)
        elif isinstance(disk, _Default):
            disk = min(disk, memory // 2)
        for name, size, least in (("memory", memory, _LEAST_MEMORY), ("disk", disk, MIB)):
            if size < least:
                raise InvalidArgument(
                    f"Limits({name}_bytes=) is in bytes, and at least {in_units(least)}: "
                    f"not {size}. For 2 GiB, write 2 << 30."
                )
        if 4 * disk > 3 * memory:
            raise InvalidArgument(
                f"A session's files are held in its memory, so Limits(disk_bytes=), "
                f"{in_units(disk)}, can be at most three quarters of memory_bytes, "
                f"{in_units(memory)}. Change one, or leave one out."
            )
        object.__setattr__(self, "memory_bytes", int(memory))
        object.__setattr__(self, "disk_bytes", int(disk))


def in_units(size: int) -> str:
    for unit, shift in (("GiB", 30), ("MiB", 20), ("KiB", 10)):
        if size >> shift:
            return f"{size / (1 << shift):.4g} {unit}"
    return f"{size} bytes"


def require_positive(what: str, value: object, whole: bool = False) -> None:
    kinds = (int,) if whole else (int, float)
    if isinstance(value, bool) or not isinstance(value, kinds) or not 0 < value < 1 << 63:
        number = "whole number" if whole else "finite number"
        raise InvalidArgument(f"{what} must be a {number} above 0, not {value!r}.")
