from capd.protos import common_pb2 as _common_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class RobotValue(_message.Message):
    __slots__ = ("array", "flag", "integer", "number", "text", "list", "tuple", "record", "scalar", "data")
    class Items(_message.Message):
        __slots__ = ("items",)
        ITEMS_FIELD_NUMBER: _ClassVar[int]
        items: _containers.RepeatedCompositeFieldContainer[RobotValue]
        def __init__(self, items: _Optional[_Iterable[_Union[RobotValue, _Mapping]]] = ...) -> None: ...
    ARRAY_FIELD_NUMBER: _ClassVar[int]
    FLAG_FIELD_NUMBER: _ClassVar[int]
    INTEGER_FIELD_NUMBER: _ClassVar[int]
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    LIST_FIELD_NUMBER: _ClassVar[int]
    TUPLE_FIELD_NUMBER: _ClassVar[int]
    RECORD_FIELD_NUMBER: _ClassVar[int]
    SCALAR_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    array: _common_pb2.Array
    flag: bool
    integer: int
    number: float
    text: str
    list: RobotValue.Items
    tuple: RobotValue.Items
    record: RobotRecord
    scalar: _common_pb2.Array
    data: bytes
    def __init__(self, array: _Optional[_Union[_common_pb2.Array, _Mapping]] = ..., flag: bool = ..., integer: _Optional[int] = ..., number: _Optional[float] = ..., text: _Optional[str] = ..., list: _Optional[_Union[RobotValue.Items, _Mapping]] = ..., tuple: _Optional[_Union[RobotValue.Items, _Mapping]] = ..., record: _Optional[_Union[RobotRecord, _Mapping]] = ..., scalar: _Optional[_Union[_common_pb2.Array, _Mapping]] = ..., data: _Optional[bytes] = ...) -> None: ...

class RobotRecord(_message.Message):
    __slots__ = ("fields",)
    class Field(_message.Message):
        __slots__ = ("name", "value", "key")
        NAME_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        KEY_FIELD_NUMBER: _ClassVar[int]
        name: str
        value: RobotValue
        key: RobotValue
        def __init__(self, name: _Optional[str] = ..., value: _Optional[_Union[RobotValue, _Mapping]] = ..., key: _Optional[_Union[RobotValue, _Mapping]] = ...) -> None: ...
    FIELDS_FIELD_NUMBER: _ClassVar[int]
    fields: _containers.RepeatedCompositeFieldContainer[RobotRecord.Field]
    def __init__(self, fields: _Optional[_Iterable[_Union[RobotRecord.Field, _Mapping]]] = ...) -> None: ...

class RobotSpace(_message.Message):
    __slots__ = ("box", "discrete", "multi_discrete", "multi_binary", "text", "dict", "tuple", "one_of", "sequence", "graph")
    class Box(_message.Message):
        __slots__ = ("dtype", "shape", "low", "high", "names", "units")
        DTYPE_FIELD_NUMBER: _ClassVar[int]
        SHAPE_FIELD_NUMBER: _ClassVar[int]
        LOW_FIELD_NUMBER: _ClassVar[int]
        HIGH_FIELD_NUMBER: _ClassVar[int]
        NAMES_FIELD_NUMBER: _ClassVar[int]
        UNITS_FIELD_NUMBER: _ClassVar[int]
        dtype: str
        shape: _containers.RepeatedScalarFieldContainer[int]
        low: _common_pb2.Array
        high: _common_pb2.Array
        names: _containers.RepeatedScalarFieldContainer[str]
        units: _containers.RepeatedScalarFieldContainer[str]
        def __init__(self, dtype: _Optional[str] = ..., shape: _Optional[_Iterable[int]] = ..., low: _Optional[_Union[_common_pb2.Array, _Mapping]] = ..., high: _Optional[_Union[_common_pb2.Array, _Mapping]] = ..., names: _Optional[_Iterable[str]] = ..., units: _Optional[_Iterable[str]] = ...) -> None: ...
    class MultiBinary(_message.Message):
        __slots__ = ("shape", "flat")
        SHAPE_FIELD_NUMBER: _ClassVar[int]
        FLAT_FIELD_NUMBER: _ClassVar[int]
        shape: _containers.RepeatedScalarFieldContainer[int]
        flat: bool
        def __init__(self, shape: _Optional[_Iterable[int]] = ..., flat: bool = ...) -> None: ...
    class Text(_message.Message):
        __slots__ = ("min_length", "max_length", "charset")
        MIN_LENGTH_FIELD_NUMBER: _ClassVar[int]
        MAX_LENGTH_FIELD_NUMBER: _ClassVar[int]
        CHARSET_FIELD_NUMBER: _ClassVar[int]
        min_length: int
        max_length: int
        charset: str
        def __init__(self, min_length: _Optional[int] = ..., max_length: _Optional[int] = ..., charset: _Optional[str] = ...) -> None: ...
    class Named(_message.Message):
        __slots__ = ("parts",)
        PARTS_FIELD_NUMBER: _ClassVar[int]
        parts: _containers.RepeatedCompositeFieldContainer[RobotSpec.Part]
        def __init__(self, parts: _Optional[_Iterable[_Union[RobotSpec.Part, _Mapping]]] = ...) -> None: ...
    class Several(_message.Message):
        __slots__ = ("spaces",)
        SPACES_FIELD_NUMBER: _ClassVar[int]
        spaces: _containers.RepeatedCompositeFieldContainer[RobotSpace]
        def __init__(self, spaces: _Optional[_Iterable[_Union[RobotSpace, _Mapping]]] = ...) -> None: ...
    class Sequence(_message.Message):
        __slots__ = ("space", "stack")
        SPACE_FIELD_NUMBER: _ClassVar[int]
        STACK_FIELD_NUMBER: _ClassVar[int]
        space: RobotSpace
        stack: bool
        def __init__(self, space: _Optional[_Union[RobotSpace, _Mapping]] = ..., stack: bool = ...) -> None: ...
    class Graph(_message.Message):
        __slots__ = ("node", "edge")
        NODE_FIELD_NUMBER: _ClassVar[int]
        EDGE_FIELD_NUMBER: _ClassVar[int]
        node: RobotSpace
        edge: RobotSpace
        def __init__(self, node: _Optional[_Union[RobotSpace, _Mapping]] = ..., edge: _Optional[_Union[RobotSpace, _Mapping]] = ...) -> None: ...
    BOX_FIELD_NUMBER: _ClassVar[int]
    DISCRETE_FIELD_NUMBER: _ClassVar[int]
    MULTI_DISCRETE_FIELD_NUMBER: _ClassVar[int]
    MULTI_BINARY_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    DICT_FIELD_NUMBER: _ClassVar[int]
    TUPLE_FIELD_NUMBER: _ClassVar[int]
    ONE_OF_FIELD_NUMBER: _ClassVar[int]
    SEQUENCE_FIELD_NUMBER: _ClassVar[int]
    GRAPH_FIELD_NUMBER: _ClassVar[int]
    box: RobotSpace.Box
    discrete: RobotSpace.Box
    multi_discrete: RobotSpace.Box
    multi_binary: RobotSpace.MultiBinary
    text: RobotSpace.Text
    dict: RobotSpace.Named
    tuple: RobotSpace.Several
    one_of: RobotSpace.Several
    sequence: RobotSpace.Sequence
    graph: RobotSpace.Graph
    def __init__(self, box: _Optional[_Union[RobotSpace.Box, _Mapping]] = ..., discrete: _Optional[_Union[RobotSpace.Box, _Mapping]] = ..., multi_discrete: _Optional[_Union[RobotSpace.Box, _Mapping]] = ..., multi_binary: _Optional[_Union[RobotSpace.MultiBinary, _Mapping]] = ..., text: _Optional[_Union[RobotSpace.Text, _Mapping]] = ..., dict: _Optional[_Union[RobotSpace.Named, _Mapping]] = ..., tuple: _Optional[_Union[RobotSpace.Several, _Mapping]] = ..., one_of: _Optional[_Union[RobotSpace.Several, _Mapping]] = ..., sequence: _Optional[_Union[RobotSpace.Sequence, _Mapping]] = ..., graph: _Optional[_Union[RobotSpace.Graph, _Mapping]] = ...) -> None: ...

class RobotSpecRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class RobotSpec(_message.Message):
    __slots__ = ("name", "action", "observation", "control_hz", "live", "intrinsics", "bare")
    class Part(_message.Message):
        __slots__ = ("name", "space")
        NAME_FIELD_NUMBER: _ClassVar[int]
        SPACE_FIELD_NUMBER: _ClassVar[int]
        name: str
        space: RobotSpace
        def __init__(self, name: _Optional[str] = ..., space: _Optional[_Union[RobotSpace, _Mapping]] = ...) -> None: ...
    class IntrinsicsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: _common_pb2.Array
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[_common_pb2.Array, _Mapping]] = ...) -> None: ...
    NAME_FIELD_NUMBER: _ClassVar[int]
    ACTION_FIELD_NUMBER: _ClassVar[int]
    OBSERVATION_FIELD_NUMBER: _ClassVar[int]
    CONTROL_HZ_FIELD_NUMBER: _ClassVar[int]
    LIVE_FIELD_NUMBER: _ClassVar[int]
    INTRINSICS_FIELD_NUMBER: _ClassVar[int]
    BARE_FIELD_NUMBER: _ClassVar[int]
    name: str
    action: RobotSpace
    observation: _containers.RepeatedCompositeFieldContainer[RobotSpec.Part]
    control_hz: float
    live: bool
    intrinsics: _containers.MessageMap[str, _common_pb2.Array]
    bare: bool
    def __init__(self, name: _Optional[str] = ..., action: _Optional[_Union[RobotSpace, _Mapping]] = ..., observation: _Optional[_Iterable[_Union[RobotSpec.Part, _Mapping]]] = ..., control_hz: _Optional[float] = ..., live: bool = ..., intrinsics: _Optional[_Mapping[str, _common_pb2.Array]] = ..., bare: bool = ...) -> None: ...

class RobotCameras(_message.Message):
    __slots__ = ("names",)
    NAMES_FIELD_NUMBER: _ClassVar[int]
    names: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, names: _Optional[_Iterable[str]] = ...) -> None: ...

class RobotShelf(_message.Message):
    __slots__ = ("id", "found")
    ID_FIELD_NUMBER: _ClassVar[int]
    FOUND_FIELD_NUMBER: _ClassVar[int]
    id: int
    found: bool
    def __init__(self, id: _Optional[int] = ..., found: bool = ...) -> None: ...

class RobotShelved(_message.Message):
    __slots__ = ("pid", "fd", "frames")
    class Frame(_message.Message):
        __slots__ = ("part", "dtype", "shape")
        PART_FIELD_NUMBER: _ClassVar[int]
        DTYPE_FIELD_NUMBER: _ClassVar[int]
        SHAPE_FIELD_NUMBER: _ClassVar[int]
        part: str
        dtype: str
        shape: _containers.RepeatedScalarFieldContainer[int]
        def __init__(self, part: _Optional[str] = ..., dtype: _Optional[str] = ..., shape: _Optional[_Iterable[int]] = ...) -> None: ...
    PID_FIELD_NUMBER: _ClassVar[int]
    FD_FIELD_NUMBER: _ClassVar[int]
    FRAMES_FIELD_NUMBER: _ClassVar[int]
    pid: int
    fd: int
    frames: _containers.RepeatedCompositeFieldContainer[RobotShelved.Frame]
    def __init__(self, pid: _Optional[int] = ..., fd: _Optional[int] = ..., frames: _Optional[_Iterable[_Union[RobotShelved.Frame, _Mapping]]] = ...) -> None: ...

class RobotResetRequest(_message.Message):
    __slots__ = ("seed", "options", "cameras", "shelf")
    SEED_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    CAMERAS_FIELD_NUMBER: _ClassVar[int]
    SHELF_FIELD_NUMBER: _ClassVar[int]
    seed: int
    options: RobotRecord
    cameras: RobotCameras
    shelf: RobotShelf
    def __init__(self, seed: _Optional[int] = ..., options: _Optional[_Union[RobotRecord, _Mapping]] = ..., cameras: _Optional[_Union[RobotCameras, _Mapping]] = ..., shelf: _Optional[_Union[RobotShelf, _Mapping]] = ...) -> None: ...

class RobotObserveRequest(_message.Message):
    __slots__ = ("cameras", "shelf")
    CAMERAS_FIELD_NUMBER: _ClassVar[int]
    SHELF_FIELD_NUMBER: _ClassVar[int]
    cameras: RobotCameras
    shelf: RobotShelf
    def __init__(self, cameras: _Optional[_Union[RobotCameras, _Mapping]] = ..., shelf: _Optional[_Union[RobotShelf, _Mapping]] = ...) -> None: ...

class RobotObservation(_message.Message):
    __slots__ = ("parts", "frames", "depths", "info", "shelved")
    class FramesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: _common_pb2.Array
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[_common_pb2.Array, _Mapping]] = ...) -> None: ...
    class DepthsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: _common_pb2.Array
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[_common_pb2.Array, _Mapping]] = ...) -> None: ...
    PARTS_FIELD_NUMBER: _ClassVar[int]
    FRAMES_FIELD_NUMBER: _ClassVar[int]
    DEPTHS_FIELD_NUMBER: _ClassVar[int]
    INFO_FIELD_NUMBER: _ClassVar[int]
    SHELVED_FIELD_NUMBER: _ClassVar[int]
    parts: RobotRecord
    frames: _containers.MessageMap[str, _common_pb2.Array]
    depths: _containers.MessageMap[str, _common_pb2.Array]
    info: RobotRecord
    shelved: RobotShelved
    def __init__(self, parts: _Optional[_Union[RobotRecord, _Mapping]] = ..., frames: _Optional[_Mapping[str, _common_pb2.Array]] = ..., depths: _Optional[_Mapping[str, _common_pb2.Array]] = ..., info: _Optional[_Union[RobotRecord, _Mapping]] = ..., shelved: _Optional[_Union[RobotShelved, _Mapping]] = ...) -> None: ...

class RobotStepRequest(_message.Message):
    __slots__ = ("action", "cameras", "shelf")
    ACTION_FIELD_NUMBER: _ClassVar[int]
    CAMERAS_FIELD_NUMBER: _ClassVar[int]
    SHELF_FIELD_NUMBER: _ClassVar[int]
    action: RobotValue
    cameras: RobotCameras
    shelf: RobotShelf
    def __init__(self, action: _Optional[_Union[RobotValue, _Mapping]] = ..., cameras: _Optional[_Union[RobotCameras, _Mapping]] = ..., shelf: _Optional[_Union[RobotShelf, _Mapping]] = ...) -> None: ...

class RobotPlayRequest(_message.Message):
    __slots__ = ("actions", "cameras", "history", "frames_at", "ticket", "after", "shelf")
    ACTIONS_FIELD_NUMBER: _ClassVar[int]
    CAMERAS_FIELD_NUMBER: _ClassVar[int]
    HISTORY_FIELD_NUMBER: _ClassVar[int]
    FRAMES_AT_FIELD_NUMBER: _ClassVar[int]
    TICKET_FIELD_NUMBER: _ClassVar[int]
    AFTER_FIELD_NUMBER: _ClassVar[int]
    SHELF_FIELD_NUMBER: _ClassVar[int]
    actions: RobotValue
    cameras: RobotCameras
    history: bool
    frames_at: _containers.RepeatedScalarFieldContainer[int]
    ticket: int
    after: int
    shelf: RobotShelf
    def __init__(self, actions: _Optional[_Union[RobotValue, _Mapping]] = ..., cameras: _Optional[_Union[RobotCameras, _Mapping]] = ..., history: bool = ..., frames_at: _Optional[_Iterable[int]] = ..., ticket: _Optional[int] = ..., after: _Optional[int] = ..., shelf: _Optional[_Union[RobotShelf, _Mapping]] = ...) -> None: ...

class RobotStep(_message.Message):
    __slots__ = ("observation", "reward", "terminated", "truncated", "info", "steps", "action", "first_step", "late", "history")
    OBSERVATION_FIELD_NUMBER: _ClassVar[int]
    REWARD_FIELD_NUMBER: _ClassVar[int]
    TERMINATED_FIELD_NUMBER: _ClassVar[int]
    TRUNCATED_FIELD_NUMBER: _ClassVar[int]
    INFO_FIELD_NUMBER: _ClassVar[int]
    STEPS_FIELD_NUMBER: _ClassVar[int]
    ACTION_FIELD_NUMBER: _ClassVar[int]
    FIRST_STEP_FIELD_NUMBER: _ClassVar[int]
    LATE_FIELD_NUMBER: _ClassVar[int]
    HISTORY_FIELD_NUMBER: _ClassVar[int]
    observation: RobotObservation
    reward: float
    terminated: bool
    truncated: bool
    info: RobotRecord
    steps: int
    action: RobotValue
    first_step: int
    late: int
    history: _containers.RepeatedCompositeFieldContainer[RobotStep]
    def __init__(self, observation: _Optional[_Union[RobotObservation, _Mapping]] = ..., reward: _Optional[float] = ..., terminated: bool = ..., truncated: bool = ..., info: _Optional[_Union[RobotRecord, _Mapping]] = ..., steps: _Optional[int] = ..., action: _Optional[_Union[RobotValue, _Mapping]] = ..., first_step: _Optional[int] = ..., late: _Optional[int] = ..., history: _Optional[_Iterable[_Union[RobotStep, _Mapping]]] = ...) -> None: ...

class RobotStateRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class RobotState(_message.Message):
    __slots__ = ("success", "episode_return", "steps", "reason", "truth", "late", "overruns", "stopped")
    SUCCESS_FIELD_NUMBER: _ClassVar[int]
    EPISODE_RETURN_FIELD_NUMBER: _ClassVar[int]
    STEPS_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    TRUTH_FIELD_NUMBER: _ClassVar[int]
    LATE_FIELD_NUMBER: _ClassVar[int]
    OVERRUNS_FIELD_NUMBER: _ClassVar[int]
    STOPPED_FIELD_NUMBER: _ClassVar[int]
    success: bool
    episode_return: float
    steps: int
    reason: str
    truth: RobotRecord
    late: int
    overruns: int
    stopped: str
    def __init__(self, success: bool = ..., episode_return: _Optional[float] = ..., steps: _Optional[int] = ..., reason: _Optional[str] = ..., truth: _Optional[_Union[RobotRecord, _Mapping]] = ..., late: _Optional[int] = ..., overruns: _Optional[int] = ..., stopped: _Optional[str] = ...) -> None: ...

class RobotStopRequest(_message.Message):
    __slots__ = ("reason",)
    REASON_FIELD_NUMBER: _ClassVar[int]
    reason: str
    def __init__(self, reason: _Optional[str] = ...) -> None: ...

class RobotStopResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class RobotClearStopRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class RobotClearStopResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...
