"""What commands and processes give back."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

from capd.protos import shell_pb2 as pb


@dataclass(frozen=True)
class Result:
    """How a command ended. In `stdout` and `stderr`, bytes that are not UTF-8 read as U+FFFD."""

    exit_code: int
    """128 plus the signal, if one killed it. 124 after a timeout."""
    stdout_bytes: bytes
    stderr_bytes: bytes
    timed_out: bool = False
    truncated: bool = False
    """The output passed `Limits.output_bytes`, and part of it is missing."""
    restarted: bool = False
    """The terminal's bash ended. The next one has its folder, variables and functions."""
    notes: tuple[str, ...] = ()
    """What the daemon has refused or stopped since the last result: a host, or a limit."""

    @cached_property
    def stdout(self) -> str:
        return self.stdout_bytes.decode(errors="replace")

    @cached_property
    def stderr(self) -> str:
        return self.stderr_bytes.decode(errors="replace")

    @classmethod
    def _from_wire(cls, got: pb.RunResult) -> Self:
        return cls(
            got.exit_code,
            got.stdout,
            got.stderr,
            got.timed_out,
            got.truncated,
            got.restarted,
            tuple(got.notes),
        )


@dataclass(frozen=True)
class Output:
    """A piece of a process's output."""

    stream: Literal["stdout", "stderr"]
    data: bytes
    text: str
    """`data` as text. A character that is split between two pieces comes with the second."""
    end: int
    """The offset at which to go on, for `Process.output(offset=)`."""
    dropped: int
    """How many bytes just before this piece were lost, because nobody read them in time."""
