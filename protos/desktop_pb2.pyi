from capd.protos import common_pb2 as _common_pb2
from capd.protos import screen_pb2 as _screen_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class DesktopLaunchRequest(_message.Message):
    __slots__ = ("argv", "cwd", "env", "timeout", "view")
    class EnvEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    ARGV_FIELD_NUMBER: _ClassVar[int]
    CWD_FIELD_NUMBER: _ClassVar[int]
    ENV_FIELD_NUMBER: _ClassVar[int]
    TIMEOUT_FIELD_NUMBER: _ClassVar[int]
    VIEW_FIELD_NUMBER: _ClassVar[int]
    argv: _containers.RepeatedScalarFieldContainer[str]
    cwd: str
    env: _containers.ScalarMap[str, str]
    timeout: float
    view: _screen_pb2.ScreenView
    def __init__(self, argv: _Optional[_Iterable[str]] = ..., cwd: _Optional[str] = ..., env: _Optional[_Mapping[str, str]] = ..., timeout: _Optional[float] = ..., view: _Optional[_Union[_screen_pb2.ScreenView, _Mapping]] = ...) -> None: ...

class DesktopWindow(_message.Message):
    __slots__ = ("id", "title", "program", "region", "active")
    ID_FIELD_NUMBER: _ClassVar[int]
    TITLE_FIELD_NUMBER: _ClassVar[int]
    PROGRAM_FIELD_NUMBER: _ClassVar[int]
    REGION_FIELD_NUMBER: _ClassVar[int]
    ACTIVE_FIELD_NUMBER: _ClassVar[int]
    id: int
    title: str
    program: str
    region: _screen_pb2.ScreenRegion
    active: bool
    def __init__(self, id: _Optional[int] = ..., title: _Optional[str] = ..., program: _Optional[str] = ..., region: _Optional[_Union[_screen_pb2.ScreenRegion, _Mapping]] = ..., active: bool = ...) -> None: ...

class DesktopWindowsRequest(_message.Message):
    __slots__ = ("view",)
    VIEW_FIELD_NUMBER: _ClassVar[int]
    view: _screen_pb2.ScreenView
    def __init__(self, view: _Optional[_Union[_screen_pb2.ScreenView, _Mapping]] = ...) -> None: ...

class DesktopWindows(_message.Message):
    __slots__ = ("windows",)
    WINDOWS_FIELD_NUMBER: _ClassVar[int]
    windows: _containers.RepeatedCompositeFieldContainer[DesktopWindow]
    def __init__(self, windows: _Optional[_Iterable[_Union[DesktopWindow, _Mapping]]] = ...) -> None: ...

class DesktopFocusRequest(_message.Message):
    __slots__ = ("id", "view")
    ID_FIELD_NUMBER: _ClassVar[int]
    VIEW_FIELD_NUMBER: _ClassVar[int]
    id: int
    view: _screen_pb2.ScreenView
    def __init__(self, id: _Optional[int] = ..., view: _Optional[_Union[_screen_pb2.ScreenView, _Mapping]] = ...) -> None: ...

class DesktopGetClipboardRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class DesktopClipboard(_message.Message):
    __slots__ = ("text",)
    TEXT_FIELD_NUMBER: _ClassVar[int]
    text: str
    def __init__(self, text: _Optional[str] = ...) -> None: ...

class DesktopSetClipboardResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...
