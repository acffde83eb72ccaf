"""What an author has chosen for an app."""

from dataclasses import dataclass

from capd.protos import shell_pb2


@dataclass(frozen=True)
class Recipe:
    """An `App`'s arguments, checked."""

    name: str
    command: shell_pb2.Command
    port: int | None
    ready_path: str | None
    ready_command: shell_pb2.Command | None
    ready_timeout: float
    shared: bool
    has_files: bool
