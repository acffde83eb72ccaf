from capd.protos import common_pb2 as _common_pb2
from capd.protos import screen_pb2 as _screen_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class NavigateRequest(_message.Message):
    __slots__ = ("url", "history", "open_tab", "switch_tab", "close_tab", "timeout")
    URL_FIELD_NUMBER: _ClassVar[int]
    HISTORY_FIELD_NUMBER: _ClassVar[int]
    OPEN_TAB_FIELD_NUMBER: _ClassVar[int]
    SWITCH_TAB_FIELD_NUMBER: _ClassVar[int]
    CLOSE_TAB_FIELD_NUMBER: _ClassVar[int]
    TIMEOUT_FIELD_NUMBER: _ClassVar[int]
    url: str
    history: int
    open_tab: str
    switch_tab: int
    close_tab: int
    timeout: float
    def __init__(self, url: _Optional[str] = ..., history: _Optional[int] = ..., open_tab: _Optional[str] = ..., switch_tab: _Optional[int] = ..., close_tab: _Optional[int] = ..., timeout: _Optional[float] = ...) -> None: ...

class GetBrowserRightsRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class BrowserRights(_message.Message):
    __slots__ = ("evaluate",)
    EVALUATE_FIELD_NUMBER: _ClassVar[int]
    evaluate: bool
    def __init__(self, evaluate: bool = ...) -> None: ...

class GetBrowserStateRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class BrowserState(_message.Message):
    __slots__ = ("tabs", "dialog", "notes")
    class Tab(_message.Message):
        __slots__ = ("id", "url", "title", "active", "status")
        ID_FIELD_NUMBER: _ClassVar[int]
        URL_FIELD_NUMBER: _ClassVar[int]
        TITLE_FIELD_NUMBER: _ClassVar[int]
        ACTIVE_FIELD_NUMBER: _ClassVar[int]
        STATUS_FIELD_NUMBER: _ClassVar[int]
        id: int
        url: str
        title: str
        active: bool
        status: int
        def __init__(self, id: _Optional[int] = ..., url: _Optional[str] = ..., title: _Optional[str] = ..., active: bool = ..., status: _Optional[int] = ...) -> None: ...
    class Dialog(_message.Message):
        __slots__ = ("kind", "message")
        KIND_FIELD_NUMBER: _ClassVar[int]
        MESSAGE_FIELD_NUMBER: _ClassVar[int]
        kind: str
        message: str
        def __init__(self, kind: _Optional[str] = ..., message: _Optional[str] = ...) -> None: ...
    TABS_FIELD_NUMBER: _ClassVar[int]
    DIALOG_FIELD_NUMBER: _ClassVar[int]
    NOTES_FIELD_NUMBER: _ClassVar[int]
    tabs: _containers.RepeatedCompositeFieldContainer[BrowserState.Tab]
    dialog: BrowserState.Dialog
    notes: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, tabs: _Optional[_Iterable[_Union[BrowserState.Tab, _Mapping]]] = ..., dialog: _Optional[_Union[BrowserState.Dialog, _Mapping]] = ..., notes: _Optional[_Iterable[str]] = ...) -> None: ...

class ReadPageRequest(_message.Message):
    __slots__ = ("text", "boxes", "find", "offset", "max_chars")
    TEXT_FIELD_NUMBER: _ClassVar[int]
    BOXES_FIELD_NUMBER: _ClassVar[int]
    FIND_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    MAX_CHARS_FIELD_NUMBER: _ClassVar[int]
    text: bool
    boxes: bool
    find: str
    offset: int
    max_chars: int
    def __init__(self, text: bool = ..., boxes: bool = ..., find: _Optional[str] = ..., offset: _Optional[int] = ..., max_chars: _Optional[int] = ...) -> None: ...

class ReadPageResponse(_message.Message):
    __slots__ = ("text",)
    TEXT_FIELD_NUMBER: _ClassVar[int]
    text: str
    def __init__(self, text: _Optional[str] = ...) -> None: ...

class ElementRequest(_message.Message):
    __slots__ = ("ref", "click", "fill", "select", "check", "hover", "focus", "scroll_into_view", "drag_to")
    class Click(_message.Message):
        __slots__ = ("button", "count", "modifiers")
        BUTTON_FIELD_NUMBER: _ClassVar[int]
        COUNT_FIELD_NUMBER: _ClassVar[int]
        MODIFIERS_FIELD_NUMBER: _ClassVar[int]
        button: str
        count: int
        modifiers: str
        def __init__(self, button: _Optional[str] = ..., count: _Optional[int] = ..., modifiers: _Optional[str] = ...) -> None: ...
    class Select(_message.Message):
        __slots__ = ("options",)
        OPTIONS_FIELD_NUMBER: _ClassVar[int]
        options: _containers.RepeatedScalarFieldContainer[str]
        def __init__(self, options: _Optional[_Iterable[str]] = ...) -> None: ...
    class Nothing(_message.Message):
        __slots__ = ()
        def __init__(self) -> None: ...
    REF_FIELD_NUMBER: _ClassVar[int]
    CLICK_FIELD_NUMBER: _ClassVar[int]
    FILL_FIELD_NUMBER: _ClassVar[int]
    SELECT_FIELD_NUMBER: _ClassVar[int]
    CHECK_FIELD_NUMBER: _ClassVar[int]
    HOVER_FIELD_NUMBER: _ClassVar[int]
    FOCUS_FIELD_NUMBER: _ClassVar[int]
    SCROLL_INTO_VIEW_FIELD_NUMBER: _ClassVar[int]
    DRAG_TO_FIELD_NUMBER: _ClassVar[int]
    ref: str
    click: ElementRequest.Click
    fill: str
    select: ElementRequest.Select
    check: bool
    hover: ElementRequest.Nothing
    focus: ElementRequest.Nothing
    scroll_into_view: ElementRequest.Nothing
    drag_to: str
    def __init__(self, ref: _Optional[str] = ..., click: _Optional[_Union[ElementRequest.Click, _Mapping]] = ..., fill: _Optional[str] = ..., select: _Optional[_Union[ElementRequest.Select, _Mapping]] = ..., check: bool = ..., hover: _Optional[_Union[ElementRequest.Nothing, _Mapping]] = ..., focus: _Optional[_Union[ElementRequest.Nothing, _Mapping]] = ..., scroll_into_view: _Optional[_Union[ElementRequest.Nothing, _Mapping]] = ..., drag_to: _Optional[str] = ...) -> None: ...

class AnswerDialogRequest(_message.Message):
    __slots__ = ("accept", "text")
    ACCEPT_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    accept: bool
    text: str
    def __init__(self, accept: bool = ..., text: _Optional[str] = ...) -> None: ...

class ChooseFilesRequest(_message.Message):
    __slots__ = ("paths", "ref")
    PATHS_FIELD_NUMBER: _ClassVar[int]
    REF_FIELD_NUMBER: _ClassVar[int]
    paths: _containers.RepeatedScalarFieldContainer[str]
    ref: str
    def __init__(self, paths: _Optional[_Iterable[str]] = ..., ref: _Optional[str] = ...) -> None: ...

class PageScriptRequest(_message.Message):
    __slots__ = ("script", "argument_json", "timeout")
    SCRIPT_FIELD_NUMBER: _ClassVar[int]
    ARGUMENT_JSON_FIELD_NUMBER: _ClassVar[int]
    TIMEOUT_FIELD_NUMBER: _ClassVar[int]
    script: str
    argument_json: str
    timeout: float
    def __init__(self, script: _Optional[str] = ..., argument_json: _Optional[str] = ..., timeout: _Optional[float] = ...) -> None: ...

class PageScriptResponse(_message.Message):
    __slots__ = ("value_json",)
    VALUE_JSON_FIELD_NUMBER: _ClassVar[int]
    value_json: str
    def __init__(self, value_json: _Optional[str] = ...) -> None: ...

class BrowserLogsRequest(_message.Message):
    __slots__ = ("clear",)
    CLEAR_FIELD_NUMBER: _ClassVar[int]
    clear: bool
    def __init__(self, clear: bool = ...) -> None: ...

class BrowserLogs(_message.Message):
    __slots__ = ("console", "requests", "console_dropped", "requests_dropped")
    class ConsoleMessage(_message.Message):
        __slots__ = ("tab", "level", "text")
        TAB_FIELD_NUMBER: _ClassVar[int]
        LEVEL_FIELD_NUMBER: _ClassVar[int]
        TEXT_FIELD_NUMBER: _ClassVar[int]
        tab: int
        level: str
        text: str
        def __init__(self, tab: _Optional[int] = ..., level: _Optional[str] = ..., text: _Optional[str] = ...) -> None: ...
    class Request(_message.Message):
        __slots__ = ("tab", "method", "url", "kind", "status", "failure")
        TAB_FIELD_NUMBER: _ClassVar[int]
        METHOD_FIELD_NUMBER: _ClassVar[int]
        URL_FIELD_NUMBER: _ClassVar[int]
        KIND_FIELD_NUMBER: _ClassVar[int]
        STATUS_FIELD_NUMBER: _ClassVar[int]
        FAILURE_FIELD_NUMBER: _ClassVar[int]
        tab: int
        method: str
        url: str
        kind: str
        status: int
        failure: str
        def __init__(self, tab: _Optional[int] = ..., method: _Optional[str] = ..., url: _Optional[str] = ..., kind: _Optional[str] = ..., status: _Optional[int] = ..., failure: _Optional[str] = ...) -> None: ...
    CONSOLE_FIELD_NUMBER: _ClassVar[int]
    REQUESTS_FIELD_NUMBER: _ClassVar[int]
    CONSOLE_DROPPED_FIELD_NUMBER: _ClassVar[int]
    REQUESTS_DROPPED_FIELD_NUMBER: _ClassVar[int]
    console: _containers.RepeatedCompositeFieldContainer[BrowserLogs.ConsoleMessage]
    requests: _containers.RepeatedCompositeFieldContainer[BrowserLogs.Request]
    console_dropped: int
    requests_dropped: int
    def __init__(self, console: _Optional[_Iterable[_Union[BrowserLogs.ConsoleMessage, _Mapping]]] = ..., requests: _Optional[_Iterable[_Union[BrowserLogs.Request, _Mapping]]] = ..., console_dropped: _Optional[int] = ..., requests_dropped: _Optional[int] = ...) -> None: ...

class BrowserProfile(_message.Message):
    __slots__ = ("json",)
    JSON_FIELD_NUMBER: _ClassVar[int]
    json: str
    def __init__(self, json: _Optional[str] = ...) -> None: ...

class LoadProfileResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class GetProfileRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...
