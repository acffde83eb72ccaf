from capd.protos import common_pb2 as _common_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class ScreenPoint(_message.Message):
    __slots__ = ("x", "y")
    X_FIELD_NUMBER: _ClassVar[int]
    Y_FIELD_NUMBER: _ClassVar[int]
    x: float
    y: float
    def __init__(self, x: _Optional[float] = ..., y: _Optional[float] = ...) -> None: ...

class ScreenRegion(_message.Message):
    __slots__ = ("x", "y", "width", "height")
    X_FIELD_NUMBER: _ClassVar[int]
    Y_FIELD_NUMBER: _ClassVar[int]
    WIDTH_FIELD_NUMBER: _ClassVar[int]
    HEIGHT_FIELD_NUMBER: _ClassVar[int]
    x: float
    y: float
    width: float
    height: float
    def __init__(self, x: _Optional[float] = ..., y: _Optional[float] = ..., width: _Optional[float] = ..., height: _Optional[float] = ...) -> None: ...

class ScreenView(_message.Message):
    __slots__ = ("region", "width", "height")
    REGION_FIELD_NUMBER: _ClassVar[int]
    WIDTH_FIELD_NUMBER: _ClassVar[int]
    HEIGHT_FIELD_NUMBER: _ClassVar[int]
    region: ScreenRegion
    width: int
    height: int
    def __init__(self, region: _Optional[_Union[ScreenRegion, _Mapping]] = ..., width: _Optional[int] = ..., height: _Optional[int] = ...) -> None: ...

class ScreenshotOptions(_message.Message):
    __slots__ = ("format", "quality", "width", "height", "scale", "region", "pointer", "immediate")
    FORMAT_FIELD_NUMBER: _ClassVar[int]
    QUALITY_FIELD_NUMBER: _ClassVar[int]
    WIDTH_FIELD_NUMBER: _ClassVar[int]
    HEIGHT_FIELD_NUMBER: _ClassVar[int]
    SCALE_FIELD_NUMBER: _ClassVar[int]
    REGION_FIELD_NUMBER: _ClassVar[int]
    POINTER_FIELD_NUMBER: _ClassVar[int]
    IMMEDIATE_FIELD_NUMBER: _ClassVar[int]
    format: str
    quality: int
    width: int
    height: int
    scale: float
    region: ScreenRegion
    pointer: bool
    immediate: bool
    def __init__(self, format: _Optional[str] = ..., quality: _Optional[int] = ..., width: _Optional[int] = ..., height: _Optional[int] = ..., scale: _Optional[float] = ..., region: _Optional[_Union[ScreenRegion, _Mapping]] = ..., pointer: bool = ..., immediate: bool = ...) -> None: ...

class ScreenAction(_message.Message):
    __slots__ = ("move", "click", "drag", "scroll", "type", "key", "hold", "wait", "key_down", "key_up", "mouse_down", "mouse_up")
    class Click(_message.Message):
        __slots__ = ("at", "button", "count", "modifiers")
        AT_FIELD_NUMBER: _ClassVar[int]
        BUTTON_FIELD_NUMBER: _ClassVar[int]
        COUNT_FIELD_NUMBER: _ClassVar[int]
        MODIFIERS_FIELD_NUMBER: _ClassVar[int]
        at: ScreenPoint
        button: str
        count: int
        modifiers: str
        def __init__(self, at: _Optional[_Union[ScreenPoint, _Mapping]] = ..., button: _Optional[str] = ..., count: _Optional[int] = ..., modifiers: _Optional[str] = ...) -> None: ...
    class Drag(_message.Message):
        __slots__ = ("path", "button", "modifiers")
        PATH_FIELD_NUMBER: _ClassVar[int]
        BUTTON_FIELD_NUMBER: _ClassVar[int]
        MODIFIERS_FIELD_NUMBER: _ClassVar[int]
        path: _containers.RepeatedCompositeFieldContainer[ScreenPoint]
        button: str
        modifiers: str
        def __init__(self, path: _Optional[_Iterable[_Union[ScreenPoint, _Mapping]]] = ..., button: _Optional[str] = ..., modifiers: _Optional[str] = ...) -> None: ...
    class Scroll(_message.Message):
        __slots__ = ("at", "dx", "dy", "modifiers")
        AT_FIELD_NUMBER: _ClassVar[int]
        DX_FIELD_NUMBER: _ClassVar[int]
        DY_FIELD_NUMBER: _ClassVar[int]
        MODIFIERS_FIELD_NUMBER: _ClassVar[int]
        at: ScreenPoint
        dx: float
        dy: float
        modifiers: str
        def __init__(self, at: _Optional[_Union[ScreenPoint, _Mapping]] = ..., dx: _Optional[float] = ..., dy: _Optional[float] = ..., modifiers: _Optional[str] = ...) -> None: ...
    class Press(_message.Message):
        __slots__ = ("keys", "repeat")
        KEYS_FIELD_NUMBER: _ClassVar[int]
        REPEAT_FIELD_NUMBER: _ClassVar[int]
        keys: str
        repeat: int
        def __init__(self, keys: _Optional[str] = ..., repeat: _Optional[int] = ...) -> None: ...
    class Hold(_message.Message):
        __slots__ = ("keys", "seconds")
        KEYS_FIELD_NUMBER: _ClassVar[int]
        SECONDS_FIELD_NUMBER: _ClassVar[int]
        keys: str
        seconds: float
        def __init__(self, keys: _Optional[str] = ..., seconds: _Optional[float] = ...) -> None: ...
    MOVE_FIELD_NUMBER: _ClassVar[int]
    CLICK_FIELD_NUMBER: _ClassVar[int]
    DRAG_FIELD_NUMBER: _ClassVar[int]
    SCROLL_FIELD_NUMBER: _ClassVar[int]
    TYPE_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    HOLD_FIELD_NUMBER: _ClassVar[int]
    WAIT_FIELD_NUMBER: _ClassVar[int]
    KEY_DOWN_FIELD_NUMBER: _ClassVar[int]
    KEY_UP_FIELD_NUMBER: _ClassVar[int]
    MOUSE_DOWN_FIELD_NUMBER: _ClassVar[int]
    MOUSE_UP_FIELD_NUMBER: _ClassVar[int]
    move: ScreenPoint
    click: ScreenAction.Click
    drag: ScreenAction.Drag
    scroll: ScreenAction.Scroll
    type: str
    key: ScreenAction.Press
    hold: ScreenAction.Hold
    wait: float
    key_down: str
    key_up: str
    mouse_down: str
    mouse_up: str
    def __init__(self, move: _Optional[_Union[ScreenPoint, _Mapping]] = ..., click: _Optional[_Union[ScreenAction.Click, _Mapping]] = ..., drag: _Optional[_Union[ScreenAction.Drag, _Mapping]] = ..., scroll: _Optional[_Union[ScreenAction.Scroll, _Mapping]] = ..., type: _Optional[str] = ..., key: _Optional[_Union[ScreenAction.Press, _Mapping]] = ..., hold: _Optional[_Union[ScreenAction.Hold, _Mapping]] = ..., wait: _Optional[float] = ..., key_down: _Optional[str] = ..., key_up: _Optional[str] = ..., mouse_down: _Optional[str] = ..., mouse_up: _Optional[str] = ...) -> None: ...

class ScreenshotRequest(_message.Message):
    __slots__ = ("options", "view")
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    VIEW_FIELD_NUMBER: _ClassVar[int]
    options: ScreenshotOptions
    view: ScreenView
    def __init__(self, options: _Optional[_Union[ScreenshotOptions, _Mapping]] = ..., view: _Optional[_Union[ScreenView, _Mapping]] = ...) -> None: ...

class ScreenActRequest(_message.Message):
    __slots__ = ("actions", "screenshot", "view")
    ACTIONS_FIELD_NUMBER: _ClassVar[int]
    SCREENSHOT_FIELD_NUMBER: _ClassVar[int]
    VIEW_FIELD_NUMBER: _ClassVar[int]
    actions: _containers.RepeatedCompositeFieldContainer[ScreenAction]
    screenshot: ScreenshotOptions
    view: ScreenView
    def __init__(self, actions: _Optional[_Iterable[_Union[ScreenAction, _Mapping]]] = ..., screenshot: _Optional[_Union[ScreenshotOptions, _Mapping]] = ..., view: _Optional[_Union[ScreenView, _Mapping]] = ...) -> None: ...

class ScreenResult(_message.Message):
    __slots__ = ("screenshot", "notes")
    SCREENSHOT_FIELD_NUMBER: _ClassVar[int]
    NOTES_FIELD_NUMBER: _ClassVar[int]
    screenshot: _common_pb2.Image
    notes: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, screenshot: _Optional[_Union[_common_pb2.Image, _Mapping]] = ..., notes: _Optional[_Iterable[str]] = ...) -> None: ...

class ScreenInfoRequest(_message.Message):
    __slots__ = ("view",)
    VIEW_FIELD_NUMBER: _ClassVar[int]
    view: ScreenView
    def __init__(self, view: _Optional[_Union[ScreenView, _Mapping]] = ...) -> None: ...

class ScreenInfo(_message.Message):
    __slots__ = ("width", "height", "pointer")
    WIDTH_FIELD_NUMBER: _ClassVar[int]
    HEIGHT_FIELD_NUMBER: _ClassVar[int]
    POINTER_FIELD_NUMBER: _ClassVar[int]
    width: int
    height: int
    pointer: ScreenPoint
    def __init__(self, width: _Optional[int] = ..., height: _Optional[int] = ..., pointer: _Optional[_Union[ScreenPoint, _Mapping]] = ...) -> None: ...
