from capd.protos import common_pb2 as _common_pb2
from capd.protos import daemon_pb2 as _daemon_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class GlanceRequest(_message.Message):
    __slots__ = ("session",)
    SESSION_FIELD_NUMBER: _ClassVar[int]
    session: str
    def __init__(self, session: _Optional[str] = ...) -> None: ...

class GlanceResponse(_message.Message):
    __slots__ = ("panes",)
    class Pane(_message.Message):
        __slots__ = ("capability", "title", "image", "text")
        CAPABILITY_FIELD_NUMBER: _ClassVar[int]
        TITLE_FIELD_NUMBER: _ClassVar[int]
        IMAGE_FIELD_NUMBER: _ClassVar[int]
        TEXT_FIELD_NUMBER: _ClassVar[int]
        capability: str
        title: str
        image: _common_pb2.Image
        text: str
        def __init__(self, capability: _Optional[str] = ..., title: _Optional[str] = ..., image: _Optional[_Union[_common_pb2.Image, _Mapping]] = ..., text: _Optional[str] = ...) -> None: ...
    PANES_FIELD_NUMBER: _ClassVar[int]
    panes: _containers.RepeatedCompositeFieldContainer[GlanceResponse.Pane]
    def __init__(self, panes: _Optional[_Iterable[_Union[GlanceResponse.Pane, _Mapping]]] = ...) -> None: ...

class TracePlace(_message.Message):
    __slots__ = ("batch", "event")
    BATCH_FIELD_NUMBER: _ClassVar[int]
    EVENT_FIELD_NUMBER: _ClassVar[int]
    batch: int
    event: int
    def __init__(self, batch: _Optional[int] = ..., event: _Optional[int] = ...) -> None: ...

class FollowRequest(_message.Message):
    __slots__ = ("session", "place")
    SESSION_FIELD_NUMBER: _ClassVar[int]
    PLACE_FIELD_NUMBER: _ClassVar[int]
    session: str
    place: TracePlace
    def __init__(self, session: _Optional[str] = ..., place: _Optional[_Union[TracePlace, _Mapping]] = ...) -> None: ...

class FollowResponse(_message.Message):
    __slots__ = ("events", "next", "skipped")
    EVENTS_FIELD_NUMBER: _ClassVar[int]
    NEXT_FIELD_NUMBER: _ClassVar[int]
    SKIPPED_FIELD_NUMBER: _ClassVar[int]
    events: _containers.RepeatedCompositeFieldContainer[_daemon_pb2.TraceEvent]
    next: TracePlace
    skipped: bool
    def __init__(self, events: _Optional[_Iterable[_Union[_daemon_pb2.TraceEvent, _Mapping]]] = ..., next: _Optional[_Union[TracePlace, _Mapping]] = ..., skipped: bool = ...) -> None: ...
