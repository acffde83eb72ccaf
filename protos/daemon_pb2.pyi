from capd.protos import common_pb2 as _common_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class GetManifestRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Manifest(_message.Message):
    __slots__ = ("name", "version", "isolation", "capabilities", "tasks", "taskset", "limits", "memory_cap", "network", "allowed_hosts")
    class LimitsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    NAME_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    ISOLATION_FIELD_NUMBER: _ClassVar[int]
    CAPABILITIES_FIELD_NUMBER: _ClassVar[int]
    TASKS_FIELD_NUMBER: _ClassVar[int]
    TASKSET_FIELD_NUMBER: _ClassVar[int]
    LIMITS_FIELD_NUMBER: _ClassVar[int]
    MEMORY_CAP_FIELD_NUMBER: _ClassVar[int]
    NETWORK_FIELD_NUMBER: _ClassVar[int]
    ALLOWED_HOSTS_FIELD_NUMBER: _ClassVar[int]
    name: str
    version: str
    isolation: str
    capabilities: _containers.RepeatedCompositeFieldContainer[CapabilityInfo]
    tasks: _containers.RepeatedCompositeFieldContainer[TaskInfo]
    taskset: _containers.RepeatedCompositeFieldContainer[TaskRow]
    limits: _containers.ScalarMap[str, float]
    memory_cap: str
    network: str
    allowed_hosts: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, name: _Optional[str] = ..., version: _Optional[str] = ..., isolation: _Optional[str] = ..., capabilities: _Optional[_Iterable[_Union[CapabilityInfo, _Mapping]]] = ..., tasks: _Optional[_Iterable[_Union[TaskInfo, _Mapping]]] = ..., taskset: _Optional[_Iterable[_Union[TaskRow, _Mapping]]] = ..., limits: _Optional[_Mapping[str, float]] = ..., memory_cap: _Optional[str] = ..., network: _Optional[str] = ..., allowed_hosts: _Optional[_Iterable[str]] = ...) -> None: ...

class CapabilityInfo(_message.Message):
    __slots__ = ("name", "kind", "service", "harnesses", "endpoints", "physical")
    class EndpointsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    NAME_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    SERVICE_FIELD_NUMBER: _ClassVar[int]
    HARNESSES_FIELD_NUMBER: _ClassVar[int]
    ENDPOINTS_FIELD_NUMBER: _ClassVar[int]
    PHYSICAL_FIELD_NUMBER: _ClassVar[int]
    name: str
    kind: str
    service: str
    harnesses: _containers.RepeatedScalarFieldContainer[str]
    endpoints: _containers.ScalarMap[str, str]
    physical: bool
    def __init__(self, name: _Optional[str] = ..., kind: _Optional[str] = ..., service: _Optional[str] = ..., harnesses: _Optional[_Iterable[str]] = ..., endpoints: _Optional[_Mapping[str, str]] = ..., physical: bool = ...) -> None: ...

class TaskInfo(_message.Message):
    __slots__ = ("name", "description", "schema_json", "timeout", "max_steps", "capabilities", "solvable", "prepares")
    NAME_FIELD_NUMBER: _ClassVar[int]
    DESCRIPTION_FIELD_NUMBER: _ClassVar[int]
    SCHEMA_JSON_FIELD_NUMBER: _ClassVar[int]
    TIMEOUT_FIELD_NUMBER: _ClassVar[int]
    MAX_STEPS_FIELD_NUMBER: _ClassVar[int]
    CAPABILITIES_FIELD_NUMBER: _ClassVar[int]
    SOLVABLE_FIELD_NUMBER: _ClassVar[int]
    PREPARES_FIELD_NUMBER: _ClassVar[int]
    name: str
    description: str
    schema_json: str
    timeout: float
    max_steps: int
    capabilities: _containers.RepeatedScalarFieldContainer[str]
    solvable: bool
    prepares: bool
    def __init__(self, name: _Optional[str] = ..., description: _Optional[str] = ..., schema_json: _Optional[str] = ..., timeout: _Optional[float] = ..., max_steps: _Optional[int] = ..., capabilities: _Optional[_Iterable[str]] = ..., solvable: bool = ..., prepares: bool = ...) -> None: ...

class TaskRow(_message.Message):
    __slots__ = ("task", "args_json")
    TASK_FIELD_NUMBER: _ClassVar[int]
    ARGS_JSON_FIELD_NUMBER: _ClassVar[int]
    task: str
    args_json: str
    def __init__(self, task: _Optional[str] = ..., args_json: _Optional[str] = ...) -> None: ...

class CheckTasksRequest(_message.Message):
    __slots__ = ("rows",)
    ROWS_FIELD_NUMBER: _ClassVar[int]
    rows: _containers.RepeatedCompositeFieldContainer[TaskRow]
    def __init__(self, rows: _Optional[_Iterable[_Union[TaskRow, _Mapping]]] = ...) -> None: ...

class CheckTasksResponse(_message.Message):
    __slots__ = ("outcomes",)
    class Outcome(_message.Message):
        __slots__ = ("args_json", "error", "prepared")
        ARGS_JSON_FIELD_NUMBER: _ClassVar[int]
        ERROR_FIELD_NUMBER: _ClassVar[int]
        PREPARED_FIELD_NUMBER: _ClassVar[int]
        args_json: str
        error: _common_pb2.Error
        prepared: bool
        def __init__(self, args_json: _Optional[str] = ..., error: _Optional[_Union[_common_pb2.Error, _Mapping]] = ..., prepared: bool = ...) -> None: ...
    OUTCOMES_FIELD_NUMBER: _ClassVar[int]
    outcomes: _containers.RepeatedCompositeFieldContainer[CheckTasksResponse.Outcome]
    def __init__(self, outcomes: _Optional[_Iterable[_Union[CheckTasksResponse.Outcome, _Mapping]]] = ...) -> None: ...

class OpenSessionRequest(_message.Message):
    __slots__ = ("seed", "lease", "without_physical")
    SEED_FIELD_NUMBER: _ClassVar[int]
    LEASE_FIELD_NUMBER: _ClassVar[int]
    WITHOUT_PHYSICAL_FIELD_NUMBER: _ClassVar[int]
    seed: int
    lease: float
    without_physical: bool
    def __init__(self, seed: _Optional[int] = ..., lease: _Optional[float] = ..., without_physical: bool = ...) -> None: ...

class SessionInfo(_message.Message):
    __slots__ = ("id", "seed", "agent_token", "role", "lease", "state", "capabilities", "granted", "task", "args_json", "prompt_json", "timeout", "max_steps", "steps", "limit_reached", "age")
    class State(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        STATE_OPEN: _ClassVar[SessionInfo.State]
        STATE_STARTING: _ClassVar[SessionInfo.State]
        STATE_STARTED: _ClassVar[SessionInfo.State]
        STATE_GRADING: _ClassVar[SessionInfo.State]
        STATE_GRADED: _ClassVar[SessionInfo.State]
        STATE_FAILED: _ClassVar[SessionInfo.State]
    STATE_OPEN: SessionInfo.State
    STATE_STARTING: SessionInfo.State
    STATE_STARTED: SessionInfo.State
    STATE_GRADING: SessionInfo.State
    STATE_GRADED: SessionInfo.State
    STATE_FAILED: SessionInfo.State
    ID_FIELD_NUMBER: _ClassVar[int]
    SEED_FIELD_NUMBER: _ClassVar[int]
    AGENT_TOKEN_FIELD_NUMBER: _ClassVar[int]
    ROLE_FIELD_NUMBER: _ClassVar[int]
    LEASE_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    CAPABILITIES_FIELD_NUMBER: _ClassVar[int]
    GRANTED_FIELD_NUMBER: _ClassVar[int]
    TASK_FIELD_NUMBER: _ClassVar[int]
    ARGS_JSON_FIELD_NUMBER: _ClassVar[int]
    PROMPT_JSON_FIELD_NUMBER: _ClassVar[int]
    TIMEOUT_FIELD_NUMBER: _ClassVar[int]
    MAX_STEPS_FIELD_NUMBER: _ClassVar[int]
    STEPS_FIELD_NUMBER: _ClassVar[int]
    LIMIT_REACHED_FIELD_NUMBER: _ClassVar[int]
    AGE_FIELD_NUMBER: _ClassVar[int]
    id: str
    seed: int
    agent_token: str
    role: str
    lease: float
    state: SessionInfo.State
    capabilities: _containers.RepeatedCompositeFieldContainer[CapabilityInfo]
    granted: _containers.RepeatedScalarFieldContainer[str]
    task: str
    args_json: str
    prompt_json: str
    timeout: float
    max_steps: int
    steps: int
    limit_reached: str
    age: float
    def __init__(self, id: _Optional[str] = ..., seed: _Optional[int] = ..., agent_token: _Optional[str] = ..., role: _Optional[str] = ..., lease: _Optional[float] = ..., state: _Optional[_Union[SessionInfo.State, str]] = ..., capabilities: _Optional[_Iterable[_Union[CapabilityInfo, _Mapping]]] = ..., granted: _Optional[_Iterable[str]] = ..., task: _Optional[str] = ..., args_json: _Optional[str] = ..., prompt_json: _Optional[str] = ..., timeout: _Optional[float] = ..., max_steps: _Optional[int] = ..., steps: _Optional[int] = ..., limit_reached: _Optional[str] = ..., age: _Optional[float] = ...) -> None: ...

class ListSessionsRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ListSessionsResponse(_message.Message):
    __slots__ = ("sessions",)
    SESSIONS_FIELD_NUMBER: _ClassVar[int]
    sessions: _containers.RepeatedCompositeFieldContainer[SessionInfo]
    def __init__(self, sessions: _Optional[_Iterable[_Union[SessionInfo, _Mapping]]] = ...) -> None: ...

class RenewRequest(_message.Message):
    __slots__ = ("session_ids",)
    SESSION_IDS_FIELD_NUMBER: _ClassVar[int]
    session_ids: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, session_ids: _Optional[_Iterable[str]] = ...) -> None: ...

class RenewResponse(_message.Message):
    __slots__ = ("closed", "wire", "oldest_wire", "version")
    CLOSED_FIELD_NUMBER: _ClassVar[int]
    WIRE_FIELD_NUMBER: _ClassVar[int]
    OLDEST_WIRE_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    closed: _containers.RepeatedScalarFieldContainer[str]
    wire: int
    oldest_wire: int
    version: str
    def __init__(self, closed: _Optional[_Iterable[str]] = ..., wire: _Optional[int] = ..., oldest_wire: _Optional[int] = ..., version: _Optional[str] = ...) -> None: ...

class HideRequest(_message.Message):
    __slots__ = ("paths",)
    PATHS_FIELD_NUMBER: _ClassVar[int]
    paths: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, paths: _Optional[_Iterable[str]] = ...) -> None: ...

class HideResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Call(_message.Message):
    __slots__ = ("method", "token", "session", "capability", "request_id", "request")
    METHOD_FIELD_NUMBER: _ClassVar[int]
    TOKEN_FIELD_NUMBER: _ClassVar[int]
    SESSION_FIELD_NUMBER: _ClassVar[int]
    CAPABILITY_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    REQUEST_FIELD_NUMBER: _ClassVar[int]
    method: str
    token: str
    session: str
    capability: str
    request_id: str
    request: bytes
    def __init__(self, method: _Optional[str] = ..., token: _Optional[str] = ..., session: _Optional[str] = ..., capability: _Optional[str] = ..., request_id: _Optional[str] = ..., request: _Optional[bytes] = ...) -> None: ...

class Reply(_message.Message):
    __slots__ = ("response", "error")
    RESPONSE_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    response: bytes
    error: _common_pb2.Error
    def __init__(self, response: _Optional[bytes] = ..., error: _Optional[_Union[_common_pb2.Error, _Mapping]] = ...) -> None: ...

class StreamFrame(_message.Message):
    __slots__ = ("message", "end", "error", "taken", "call", "resume", "leave")
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    TAKEN_FIELD_NUMBER: _ClassVar[int]
    CALL_FIELD_NUMBER: _ClassVar[int]
    RESUME_FIELD_NUMBER: _ClassVar[int]
    LEAVE_FIELD_NUMBER: _ClassVar[int]
    message: bytes
    end: bool
    error: _common_pb2.Error
    taken: int
    call: Call
    resume: bool
    leave: bool
    def __init__(self, message: _Optional[bytes] = ..., end: bool = ..., error: _Optional[_Union[_common_pb2.Error, _Mapping]] = ..., taken: _Optional[int] = ..., call: _Optional[_Union[Call, _Mapping]] = ..., resume: bool = ..., leave: bool = ...) -> None: ...

class GetSessionRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class StartRequest(_message.Message):
    __slots__ = ("task", "args_json", "timeout", "max_steps")
    TASK_FIELD_NUMBER: _ClassVar[int]
    ARGS_JSON_FIELD_NUMBER: _ClassVar[int]
    TIMEOUT_FIELD_NUMBER: _ClassVar[int]
    MAX_STEPS_FIELD_NUMBER: _ClassVar[int]
    task: str
    args_json: str
    timeout: float
    max_steps: int
    def __init__(self, task: _Optional[str] = ..., args_json: _Optional[str] = ..., timeout: _Optional[float] = ..., max_steps: _Optional[int] = ...) -> None: ...

class SolveRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class SolveResponse(_message.Message):
    __slots__ = ("answer",)
    ANSWER_FIELD_NUMBER: _ClassVar[int]
    answer: str
    def __init__(self, answer: _Optional[str] = ...) -> None: ...

class GradeRequest(_message.Message):
    __slots__ = ("answer", "messages_json", "input_tokens", "output_tokens", "stop_reason")
    ANSWER_FIELD_NUMBER: _ClassVar[int]
    MESSAGES_JSON_FIELD_NUMBER: _ClassVar[int]
    INPUT_TOKENS_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_TOKENS_FIELD_NUMBER: _ClassVar[int]
    STOP_REASON_FIELD_NUMBER: _ClassVar[int]
    answer: str
    messages_json: str
    input_tokens: int
    output_tokens: int
    stop_reason: str
    def __init__(self, answer: _Optional[str] = ..., messages_json: _Optional[str] = ..., input_tokens: _Optional[int] = ..., output_tokens: _Optional[int] = ..., stop_reason: _Optional[str] = ...) -> None: ...

class GradeResponse(_message.Message):
    __slots__ = ("reward", "parts", "reason", "by_operator")
    class Part(_message.Message):
        __slots__ = ("name", "score", "weight", "reason", "precondition")
        NAME_FIELD_NUMBER: _ClassVar[int]
        SCORE_FIELD_NUMBER: _ClassVar[int]
        WEIGHT_FIELD_NUMBER: _ClassVar[int]
        REASON_FIELD_NUMBER: _ClassVar[int]
        PRECONDITION_FIELD_NUMBER: _ClassVar[int]
        name: str
        score: float
        weight: float
        reason: str
        precondition: bool
        def __init__(self, name: _Optional[str] = ..., score: _Optional[float] = ..., weight: _Optional[float] = ..., reason: _Optional[str] = ..., precondition: bool = ...) -> None: ...
    REWARD_FIELD_NUMBER: _ClassVar[int]
    PARTS_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    BY_OPERATOR_FIELD_NUMBER: _ClassVar[int]
    reward: float
    parts: _containers.RepeatedCompositeFieldContainer[GradeResponse.Part]
    reason: str
    by_operator: bool
    def __init__(self, reward: _Optional[float] = ..., parts: _Optional[_Iterable[_Union[GradeResponse.Part, _Mapping]]] = ..., reason: _Optional[str] = ..., by_operator: bool = ...) -> None: ...

class Question(_message.Message):
    __slots__ = ("text", "verdict", "number", "task")
    TEXT_FIELD_NUMBER: _ClassVar[int]
    VERDICT_FIELD_NUMBER: _ClassVar[int]
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    TASK_FIELD_NUMBER: _ClassVar[int]
    text: str
    verdict: bool
    number: int
    task: str
    def __init__(self, text: _Optional[str] = ..., verdict: bool = ..., number: _Optional[int] = ..., task: _Optional[str] = ...) -> None: ...

class NextQuestionRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class OperatorAnswer(_message.Message):
    __slots__ = ("number", "yes", "failure")
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    YES_FIELD_NUMBER: _ClassVar[int]
    FAILURE_FIELD_NUMBER: _ClassVar[int]
    number: int
    yes: bool
    failure: str
    def __init__(self, number: _Optional[int] = ..., yes: bool = ..., failure: _Optional[str] = ...) -> None: ...

class AnswerOperatorResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class OpenCleanRoomRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class InspectTaskRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class InspectTaskResponse(_message.Message):
    __slots__ = ("report_json",)
    REPORT_JSON_FIELD_NUMBER: _ClassVar[int]
    report_json: str
    def __init__(self, report_json: _Optional[str] = ...) -> None: ...

class CheckpointRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class CheckpointInfo(_message.Message):
    __slots__ = ("id", "size", "holds", "lacks")
    ID_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    HOLDS_FIELD_NUMBER: _ClassVar[int]
    LACKS_FIELD_NUMBER: _ClassVar[int]
    id: str
    size: int
    holds: _containers.RepeatedScalarFieldContainer[str]
    lacks: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, id: _Optional[str] = ..., size: _Optional[int] = ..., holds: _Optional[_Iterable[str]] = ..., lacks: _Optional[_Iterable[str]] = ...) -> None: ...

class RestoreRequest(_message.Message):
    __slots__ = ("checkpoint",)
    CHECKPOINT_FIELD_NUMBER: _ClassVar[int]
    checkpoint: str
    def __init__(self, checkpoint: _Optional[str] = ...) -> None: ...

class ForkRequest(_message.Message):
    __slots__ = ("checkpoint",)
    CHECKPOINT_FIELD_NUMBER: _ClassVar[int]
    checkpoint: str
    def __init__(self, checkpoint: _Optional[str] = ...) -> None: ...

class DropCheckpointRequest(_message.Message):
    __slots__ = ("checkpoint",)
    CHECKPOINT_FIELD_NUMBER: _ClassVar[int]
    checkpoint: str
    def __init__(self, checkpoint: _Optional[str] = ...) -> None: ...

class DropCheckpointResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ReadTraceRequest(_message.Message):
    __slots__ = ("batch",)
    BATCH_FIELD_NUMBER: _ClassVar[int]
    batch: int
    def __init__(self, batch: _Optional[int] = ...) -> None: ...

class TraceBatch(_message.Message):
    __slots__ = ("events", "more")
    EVENTS_FIELD_NUMBER: _ClassVar[int]
    MORE_FIELD_NUMBER: _ClassVar[int]
    events: _containers.RepeatedCompositeFieldContainer[TraceEvent]
    more: bool
    def __init__(self, events: _Optional[_Iterable[_Union[TraceEvent, _Mapping]]] = ..., more: bool = ...) -> None: ...

class TraceEvent(_message.Message):
    __slots__ = ("time", "duration", "role", "capability", "method", "requests", "responses", "error", "cut", "in_tool", "in_clean_room")
    TIME_FIELD_NUMBER: _ClassVar[int]
    DURATION_FIELD_NUMBER: _ClassVar[int]
    ROLE_FIELD_NUMBER: _ClassVar[int]
    CAPABILITY_FIELD_NUMBER: _ClassVar[int]
    METHOD_FIELD_NUMBER: _ClassVar[int]
    REQUESTS_FIELD_NUMBER: _ClassVar[int]
    RESPONSES_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    CUT_FIELD_NUMBER: _ClassVar[int]
    IN_TOOL_FIELD_NUMBER: _ClassVar[int]
    IN_CLEAN_ROOM_FIELD_NUMBER: _ClassVar[int]
    time: float
    duration: float
    role: str
    capability: str
    method: str
    requests: _containers.RepeatedScalarFieldContainer[bytes]
    responses: _containers.RepeatedScalarFieldContainer[bytes]
    error: _common_pb2.Error
    cut: bool
    in_tool: bool
    in_clean_room: bool
    def __init__(self, time: _Optional[float] = ..., duration: _Optional[float] = ..., role: _Optional[str] = ..., capability: _Optional[str] = ..., method: _Optional[str] = ..., requests: _Optional[_Iterable[bytes]] = ..., responses: _Optional[_Iterable[bytes]] = ..., error: _Optional[_Union[_common_pb2.Error, _Mapping]] = ..., cut: bool = ..., in_tool: bool = ..., in_clean_room: bool = ...) -> None: ...

class TunnelFrame(_message.Message):
    __slots__ = ("target", "data", "end")
    TARGET_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    target: str
    data: bytes
    end: bool
    def __init__(self, target: _Optional[str] = ..., data: _Optional[bytes] = ..., end: bool = ...) -> None: ...

class DescribeEndpointRequest(_message.Message):
    __slots__ = ("target",)
    TARGET_FIELD_NUMBER: _ClassVar[int]
    target: str
    def __init__(self, target: _Optional[str] = ...) -> None: ...

class EndpointInfo(_message.Message):
    __slots__ = ("url", "ssh_key", "ssh_host_key")
    URL_FIELD_NUMBER: _ClassVar[int]
    SSH_KEY_FIELD_NUMBER: _ClassVar[int]
    SSH_HOST_KEY_FIELD_NUMBER: _ClassVar[int]
    url: str
    ssh_key: str
    ssh_host_key: str
    def __init__(self, url: _Optional[str] = ..., ssh_key: _Optional[str] = ..., ssh_host_key: _Optional[str] = ...) -> None: ...

class CancelRequest(_message.Message):
    __slots__ = ("request_id",)
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    request_id: str
    def __init__(self, request_id: _Optional[str] = ...) -> None: ...

class CancelResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class CloseRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class CloseResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...
