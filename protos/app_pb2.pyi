from capd.protos import shell_pb2 as _shell_pb2
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Optional as _Optional

DESCRIPTOR: _descriptor.FileDescriptor

class CheckReadyRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class RestartRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ReadLogsRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class AppDone(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class AppLogs(_message.Message):
    __slots__ = ("output",)
    OUTPUT_FIELD_NUMBER: _ClassVar[int]
    output: bytes
    def __init__(self, output: _Optional[bytes] = ...) -> None: ...
