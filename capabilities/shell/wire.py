"""Arguments on their way to and from messages, with the checks that both ends make."""

import os
import shlex
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeAlias

from capd.core.encoded import Encoded, field_header
from capd.core.errors import InvalidArgument
from capd.core.limits import require_positive
from capd.core.sandbox import WORKSPACE, Entry
from capd.protos import shell_pb2 as pb

PathLike: TypeAlias = str | os.PathLike[str]
CommandLike: TypeAlias = str | Sequence[PathLike]
Data: TypeAlias = str | bytes | bytearray | memoryview

DEFAULT_TIMEOUT = 60.0
_LONGEST_TIMEOUT = 30 * 86400
_KINDS: tuple[Literal["file", "folder", "link", "other"], ...] = ("file", "folder", "link", "other")


def checked_timeout(timeout: float) -> float:
    require_positive("A timeout, in seconds,", timeout)
    if timeout > _LONGEST_TIMEOUT:
        raise InvalidArgument(f"A timeout can be at most {_LONGEST_TIMEOUT} s, not {timeout!r}.")
    return timeout


def checked_env(env: Mapping[str, str] | None) -> dict[str, str]:
    if env is None:
        return {}
    if not isinstance(env, Mapping):
        raise InvalidArgument(f"env must be a dict of names and values, not {env!r:.80}.")
    for name, value in env.items():
        if not checked_text("A variable's name", name) or "=" in name:
            raise InvalidArgument(f"{name!r:.80} cannot be the name of a variable.")
        checked_text(f"The value of {name:.80}", value)
    return dict(env)


def checked_mode(mode: int | None) -> int | None:
    if mode is not None and (type(mode) is not int or not 0 <= mode <= 0o7777):
        raise InvalidArgument(f"A mode is permission bits, such as 0o755, not {mode!r:.80}.")
    return mode


def checked_text(what: str, text: object) -> str:
    if not isinstance(text, str):
        raise InvalidArgument(f"{what} must be a string, not {text!r:.80}.")
    if "\0" in text or not _is_utf8(text):
        raise InvalidArgument(f"{what} must be valid Unicode with no NUL, not {text!r:.80}.")
    return text


def to_bytes(what: str, data: Data) -> bytes:
    if isinstance(data, bytes | bytearray | memoryview):
        return bytes(data)
    if not isinstance(data, str):
        raise InvalidArgument(f"{what} must be a string or bytes, not {type(data).__name__}.")
    try:
        return data.encode()
    except UnicodeEncodeError as error:
        raise InvalidArgument(f"{what} is not valid Unicode ({error}). Pass bytes.") from None


def to_command(cmd: CommandLike, cwd: PathLike | None, env: Mapping[str, str] | None) -> pb.Command:
    command = pb.Command(cwd=to_cwd(cwd), env=checked_env(env))
    if isinstance(cmd, str):
        command.script = checked_text("A command", cmd)
    elif isinstance(cmd, list | tuple) and cmd:
        command.argv.extend(checked_text("A command's argument", _unwrap(word)) for word in cmd)
    else:
        raise InvalidArgument(
            f"A command is a string for bash, or a list of a program and its arguments, "
            f"not {cmd!r:.80}."
        )
    return command


def command_text(command: pb.Command) -> str:
    return command.script or shlex.join(command.argv)


def to_cwd(cwd: PathLike | None) -> str:
    return "" if cwd is None else checked_text("cwd", path_text(cwd))


def to_pty_size(size: object) -> pb.PtySize:
    match size:
        case (int(rows), int(columns)) if 0 < rows < 1 << 16 and 0 < columns < 1 << 16:
            return pb.PtySize(rows=rows, columns=columns)
    raise InvalidArgument(
        f"A pty's size is (rows, columns), each from 1 to 65535, not {size!r:.80}."
    )


def path_text(path: PathLike) -> str:
    text = _unwrap(path)
    if not isinstance(text, str) or not text or "\0" in text:
        raise InvalidArgument(f"A path is a string, not empty and with no NUL, not {path!r:.80}.")
    return text


def to_path(text: str) -> pb.Path:
    if _is_utf8(text):
        return pb.Path(text=text)
    try:
        return pb.Path(raw=text.encode(errors="surrogateescape"))
    except UnicodeEncodeError:
        raise InvalidArgument(f"The path {text!r:.80} is not valid Unicode.") from None


def from_path(path: pb.Path) -> str:
    return path.text or path.raw.decode(errors="surrogateescape")


def to_entry(entry: Entry, name: str) -> pb.FileEntry:
    return pb.FileEntry(
        name=to_path(name),
        kind=entry.kind.upper(),
        mode=entry.mode & 0o7777,
        size=entry.size,
        modified=entry.modified,
        link_target=to_path(entry.link_target) if entry.link_target else None,
    )


def from_entry(entry: pb.FileEntry) -> Entry:
    name, target = from_path(entry.name), from_path(entry.link_target)
    return Entry(name, _KINDS[entry.kind], entry.mode, entry.size, entry.modified, target)


def with_data(message: pb.TreePiece | pb.FileContent, data: bytes | memoryview) -> Encoded:
    """`message` with its `data` set, in one copy where protobuf makes three. No trace keeps it."""
    rest = message.SerializeToString()
    header = field_header(message.DATA_FIELD_NUMBER, len(data))
    return Encoded(b"".join((rest, header, data)), traced=rest)


def stays_inside(name: str) -> bool:
    """Whether a relative name, read as text, stays beneath the folder that it starts from."""
    return "\0" not in name and not {"", ".", ".."}.intersection(name.split("/"))


def as_operand(path: str) -> str:
    """A path for a program that starts in the workspace, and must not take it for an option.

    It does not spell out /workspace, which an unisolated session keeps elsewhere.
    """
    if path == WORKSPACE or path.startswith(f"{WORKSPACE}/"):
        return "." + path.removeprefix(WORKSPACE)
    return path if path == "." or path.startswith(("/", "./")) else f"./{path}"


def _unwrap(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _is_utf8(text: str) -> bool:
    try:
        text.encode()
    except UnicodeEncodeError:
        return False
    return True
