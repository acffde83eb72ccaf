"""The bounds that a daemon keeps."""

from dataclasses import dataclass, fields

from capd.core.errors import InvalidArgument

MIB = 1 << 20
MAX_MESSAGE_BYTES = 64 * MIB
CHUNK_BYTES = MIB  # of one message in a stream


@dataclass(frozen=True, kw_only=True)
class Limits:
    """An environment's limits. Times are in seconds."""

    sessions: int = 256
    """Sessions open at once."""
    lease: float = 60.0
    """How long a session lives after its last call or renewal."""
    output_bytes: int = MIB
    """What is kept of a command's stdout, and of its stderr."""
    read_bytes: int = 256 * MIB
    """The largest file that `files.read` returns. `files.download` streams any size."""
    disk_bytes: int = 4096 * MIB
    """What one session may write."""
    processes: int = 1024
    """Processes and threads in one session."""
    trace_bytes: int = 256 * MIB
    """Requests and results kept in one session's trace. Later calls are listed without them."""

    def __post_init__(self) -> None:
        for field in fields(self):
            require_positive(f"Limits({field.name}=)", getattr(self, field.name), field.type is int)


def require_positive(what: str, value: object, whole: bool = False) -> None:
    kinds = (int,) if whole else (int, float)
    if isinstance(value, bool) or not isinstance(value, kinds) or not 0 < value < 1 << 63:
        number = "whole number" if whole else "finite number"
        raise InvalidArgument(f"{what} must be a {number} above 0, not {value!r}.")
