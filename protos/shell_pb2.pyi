from capd.protos import common_pb2 as _common_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Command(_message.Message):
    __slots__ = ("script", "argv", "cwd", "env")
    class EnvEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    SCRIPT_FIELD_NUMBER: _ClassVar[int]
    ARGV_FIELD_NUMBER: _ClassVar[int]
    CWD_FIELD_NUMBER: _ClassVar[int]
    ENV_FIELD_NUMBER: _ClassVar[int]
    script: str
    argv: _containers.RepeatedScalarFieldContainer[str]
    cwd: str
    env: _containers.ScalarMap[str, str]
    def __init__(self, script: _Optional[str] = ..., argv: _Optional[_Iterable[str]] = ..., cwd: _Optional[str] = ..., env: _Optional[_Mapping[str, str]] = ...) -> None: ...

class RunRequest(_message.Message):
    __slots__ = ("command", "timeout", "stdin", "terminal")
    COMMAND_FIELD_NUMBER: _ClassVar[int]
    TIMEOUT_FIELD_NUMBER: _ClassVar[int]
    STDIN_FIELD_NUMBER: _ClassVar[int]
    TERMINAL_FIELD_NUMBER: _ClassVar[int]
    command: Command
    timeout: float
    stdin: bytes
    terminal: str
    def __init__(self, command: _Optional[_Union[Command, _Mapping]] = ..., timeout: _Optional[float] = ..., stdin: _Optional[bytes] = ..., terminal: _Optional[str] = ...) -> None: ...

class RunResult(_message.Message):
    __slots__ = ("exit_code", "stdout", "stderr", "timed_out", "truncated", "restarted", "notes")
    EXIT_CODE_FIELD_NUMBER: _ClassVar[int]
    STDOUT_FIELD_NUMBER: _ClassVar[int]
    STDERR_FIELD_NUMBER: _ClassVar[int]
    TIMED_OUT_FIELD_NUMBER: _ClassVar[int]
    TRUNCATED_FIELD_NUMBER: _ClassVar[int]
    RESTARTED_FIELD_NUMBER: _ClassVar[int]
    NOTES_FIELD_NUMBER: _ClassVar[int]
    exit_code: int
    stdout: bytes
    stderr: bytes
    timed_out: bool
    truncated: bool
    restarted: bool
    notes: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, exit_code: _Optional[int] = ..., stdout: _Optional[bytes] = ..., stderr: _Optional[bytes] = ..., timed_out: bool = ..., truncated: bool = ..., restarted: bool = ..., notes: _Optional[_Iterable[str]] = ...) -> None: ...

class ExecInput(_message.Message):
    __slots__ = ("start", "stdin", "end", "size", "signal")
    START_FIELD_NUMBER: _ClassVar[int]
    STDIN_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    SIGNAL_FIELD_NUMBER: _ClassVar[int]
    start: SpawnRequest
    stdin: bytes
    end: bool
    size: PtySize
    signal: str
    def __init__(self, start: _Optional[_Union[SpawnRequest, _Mapping]] = ..., stdin: _Optional[bytes] = ..., end: bool = ..., size: _Optional[_Union[PtySize, _Mapping]] = ..., signal: _Optional[str] = ...) -> None: ...

class ExecOutput(_message.Message):
    __slots__ = ("stdout", "stderr", "exit_code", "notes")
    STDOUT_FIELD_NUMBER: _ClassVar[int]
    STDERR_FIELD_NUMBER: _ClassVar[int]
    EXIT_CODE_FIELD_NUMBER: _ClassVar[int]
    NOTES_FIELD_NUMBER: _ClassVar[int]
    stdout: bytes
    stderr: bytes
    exit_code: int
    notes: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, stdout: _Optional[bytes] = ..., stderr: _Optional[bytes] = ..., exit_code: _Optional[int] = ..., notes: _Optional[_Iterable[str]] = ...) -> None: ...

class OpenTerminalRequest(_message.Message):
    __slots__ = ("cwd", "env", "label")
    class EnvEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    CWD_FIELD_NUMBER: _ClassVar[int]
    ENV_FIELD_NUMBER: _ClassVar[int]
    LABEL_FIELD_NUMBER: _ClassVar[int]
    cwd: str
    env: _containers.ScalarMap[str, str]
    label: str
    def __init__(self, cwd: _Optional[str] = ..., env: _Optional[_Mapping[str, str]] = ..., label: _Optional[str] = ...) -> None: ...

class ShellHandle(_message.Message):
    __slots__ = ("id",)
    ID_FIELD_NUMBER: _ClassVar[int]
    id: str
    def __init__(self, id: _Optional[str] = ...) -> None: ...

class ShellDone(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class PtySize(_message.Message):
    __slots__ = ("rows", "columns")
    ROWS_FIELD_NUMBER: _ClassVar[int]
    COLUMNS_FIELD_NUMBER: _ClassVar[int]
    rows: int
    columns: int
    def __init__(self, rows: _Optional[int] = ..., columns: _Optional[int] = ...) -> None: ...

class SpawnRequest(_message.Message):
    __slots__ = ("command", "pty")
    COMMAND_FIELD_NUMBER: _ClassVar[int]
    PTY_FIELD_NUMBER: _ClassVar[int]
    command: Command
    pty: PtySize
    def __init__(self, command: _Optional[_Union[Command, _Mapping]] = ..., pty: _Optional[_Union[PtySize, _Mapping]] = ...) -> None: ...

class ProcessInfo(_message.Message):
    __slots__ = ("id", "pid", "command", "exit_code")
    ID_FIELD_NUMBER: _ClassVar[int]
    PID_FIELD_NUMBER: _ClassVar[int]
    COMMAND_FIELD_NUMBER: _ClassVar[int]
    EXIT_CODE_FIELD_NUMBER: _ClassVar[int]
    id: str
    pid: int
    command: str
    exit_code: int
    def __init__(self, id: _Optional[str] = ..., pid: _Optional[int] = ..., command: _Optional[str] = ..., exit_code: _Optional[int] = ...) -> None: ...

class ListProcessesRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ProcessList(_message.Message):
    __slots__ = ("processes",)
    PROCESSES_FIELD_NUMBER: _ClassVar[int]
    processes: _containers.RepeatedCompositeFieldContainer[ProcessInfo]
    def __init__(self, processes: _Optional[_Iterable[_Union[ProcessInfo, _Mapping]]] = ...) -> None: ...

class ReadOutputRequest(_message.Message):
    __slots__ = ("id", "offset", "follow")
    ID_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    FOLLOW_FIELD_NUMBER: _ClassVar[int]
    id: str
    offset: int
    follow: bool
    def __init__(self, id: _Optional[str] = ..., offset: _Optional[int] = ..., follow: bool = ...) -> None: ...

class OutputChunk(_message.Message):
    __slots__ = ("offset", "data", "stderr")
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    STDERR_FIELD_NUMBER: _ClassVar[int]
    offset: int
    data: bytes
    stderr: bool
    def __init__(self, offset: _Optional[int] = ..., data: _Optional[bytes] = ..., stderr: bool = ...) -> None: ...

class WriteInputRequest(_message.Message):
    __slots__ = ("id", "data", "close", "timeout")
    ID_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    CLOSE_FIELD_NUMBER: _ClassVar[int]
    TIMEOUT_FIELD_NUMBER: _ClassVar[int]
    id: str
    data: bytes
    close: bool
    timeout: float
    def __init__(self, id: _Optional[str] = ..., data: _Optional[bytes] = ..., close: bool = ..., timeout: _Optional[float] = ...) -> None: ...

class SignalRequest(_message.Message):
    __slots__ = ("id", "signal")
    ID_FIELD_NUMBER: _ClassVar[int]
    SIGNAL_FIELD_NUMBER: _ClassVar[int]
    id: str
    signal: str
    def __init__(self, id: _Optional[str] = ..., signal: _Optional[str] = ...) -> None: ...

class ResizeRequest(_message.Message):
    __slots__ = ("id", "size")
    ID_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    id: str
    size: PtySize
    def __init__(self, id: _Optional[str] = ..., size: _Optional[_Union[PtySize, _Mapping]] = ...) -> None: ...

class WaitRequest(_message.Message):
    __slots__ = ("id", "timeout")
    ID_FIELD_NUMBER: _ClassVar[int]
    TIMEOUT_FIELD_NUMBER: _ClassVar[int]
    id: str
    timeout: float
    def __init__(self, id: _Optional[str] = ..., timeout: _Optional[float] = ...) -> None: ...

class Path(_message.Message):
    __slots__ = ("text", "raw")
    TEXT_FIELD_NUMBER: _ClassVar[int]
    RAW_FIELD_NUMBER: _ClassVar[int]
    text: str
    raw: bytes
    def __init__(self, text: _Optional[str] = ..., raw: _Optional[bytes] = ...) -> None: ...

class PathRequest(_message.Message):
    __slots__ = ("path",)
    PATH_FIELD_NUMBER: _ClassVar[int]
    path: Path
    def __init__(self, path: _Optional[_Union[Path, _Mapping]] = ...) -> None: ...

class FileContent(_message.Message):
    __slots__ = ("data", "large")
    DATA_FIELD_NUMBER: _ClassVar[int]
    LARGE_FIELD_NUMBER: _ClassVar[int]
    data: bytes
    large: bool
    def __init__(self, data: _Optional[bytes] = ..., large: bool = ...) -> None: ...

class WriteFileRequest(_message.Message):
    __slots__ = ("path", "data", "mode")
    PATH_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    MODE_FIELD_NUMBER: _ClassVar[int]
    path: Path
    data: bytes
    mode: int
    def __init__(self, path: _Optional[_Union[Path, _Mapping]] = ..., data: _Optional[bytes] = ..., mode: _Optional[int] = ...) -> None: ...

class StatRequest(_message.Message):
    __slots__ = ("path", "no_follow")
    PATH_FIELD_NUMBER: _ClassVar[int]
    NO_FOLLOW_FIELD_NUMBER: _ClassVar[int]
    path: Path
    no_follow: bool
    def __init__(self, path: _Optional[_Union[Path, _Mapping]] = ..., no_follow: bool = ...) -> None: ...

class FileEntry(_message.Message):
    __slots__ = ("name", "kind", "mode", "size", "modified", "link_target")
    class Kind(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        FILE: _ClassVar[FileEntry.Kind]
        FOLDER: _ClassVar[FileEntry.Kind]
        LINK: _ClassVar[FileEntry.Kind]
        OTHER: _ClassVar[FileEntry.Kind]
    FILE: FileEntry.Kind
    FOLDER: FileEntry.Kind
    LINK: FileEntry.Kind
    OTHER: FileEntry.Kind
    NAME_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    MODE_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    MODIFIED_FIELD_NUMBER: _ClassVar[int]
    LINK_TARGET_FIELD_NUMBER: _ClassVar[int]
    name: Path
    kind: FileEntry.Kind
    mode: int
    size: int
    modified: float
    link_target: Path
    def __init__(self, name: _Optional[_Union[Path, _Mapping]] = ..., kind: _Optional[_Union[FileEntry.Kind, str]] = ..., mode: _Optional[int] = ..., size: _Optional[int] = ..., modified: _Optional[float] = ..., link_target: _Optional[_Union[Path, _Mapping]] = ...) -> None: ...

class FolderListing(_message.Message):
    __slots__ = ("entries",)
    ENTRIES_FIELD_NUMBER: _ClassVar[int]
    entries: _containers.RepeatedCompositeFieldContainer[FileEntry]
    def __init__(self, entries: _Optional[_Iterable[_Union[FileEntry, _Mapping]]] = ...) -> None: ...

class TreePiece(_message.Message):
    __slots__ = ("destination", "entry", "data", "last")
    DESTINATION_FIELD_NUMBER: _ClassVar[int]
    ENTRY_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    LAST_FIELD_NUMBER: _ClassVar[int]
    destination: Path
    entry: FileEntry
    data: bytes
    last: bool
    def __init__(self, destination: _Optional[_Union[Path, _Mapping]] = ..., entry: _Optional[_Union[FileEntry, _Mapping]] = ..., data: _Optional[bytes] = ..., last: bool = ...) -> None: ...
