"""capd: a capability runtime for agents."""

from typing import TYPE_CHECKING

from capd.core.errors import (
    BadEnvironment,
    Crashed,
    DaemonFull,
    Draining,
    Error,
    FileError,
    FileNotFound,
    InternalError,
    InvalidArgument,
    LimitExceeded,
    NotFound,
    OutOfMemory,
    OutOfSteps,
    OutOfTime,
    PageError,
    PageTimeout,
    PermissionDenied,
    Restarting,
    SessionClosed,
    TaskError,
    Timeout,
    Unauthenticated,
    Unavailable,
    Unsupported,
    Wrecked,
    WrongState,
)
from capd.core.lazy import lazy_names
from capd.core.version import __version__

if TYPE_CHECKING:
    from capd import capabilities, evals, graders, harnesses, rollouts, sync, training
    from capd.client.checkpoint import Checkpoint
    from capd.client.daemon import Daemon, connect
    from capd.client.launching import launch
    from capd.client.records import TaskRow
    from capd.client.session import Session
    from capd.core.answer import Answer
    from capd.core.grade import Grade, Part
    from capd.core.image import Image
    from capd.core.limits import Limits
    from capd.core.tls import TLS
    from capd.environment.environment import Environment
    from capd.environment.rows import RowTask
    from capd.environment.task import Task
else:
    __getattr__, __dir__ = lazy_names(
        __name__,
        {
            "Answer": "capd.core.answer",
            "Checkpoint": "capd.client.checkpoint",
            "Daemon": "capd.client.daemon",
            "Environment": "capd.environment.environment",
            "Grade": "capd.core.grade",
            "Image": "capd.core.image",
            "Limits": "capd.core.limits",
            "Part": "capd.core.grade",
            "RowTask": "capd.environment.rows",
            "Session": "capd.client.session",
            "TLS": "capd.core.tls",
            "Task": "capd.environment.task",
            "TaskRow": "capd.client.records",
            "capabilities": "capd.capabilities",
            "connect": "capd.client.daemon",
            "evals": "capd.evals",
            "graders": "capd.graders",
            "harnesses": "capd.harnesses",
            "launch": "capd.client.launching",
            "rollouts": "capd.rollouts",
            "sync": "capd.sync",
            "training": "capd.training",
        },
    )

__all__ = [
    "TLS",
    "Answer",
    "BadEnvironment",
    "Checkpoint",
    "Crashed",
    "Daemon",
    "DaemonFull",
    "Draining",
    "Environment",
    "Error",
    "FileError",
    "FileNotFound",
    "Grade",
    "Image",
    "InternalError",
    "InvalidArgument",
    "LimitExceeded",
    "Limits",
    "NotFound",
    "OutOfMemory",
    "OutOfSteps",
    "OutOfTime",
    "PageError",
    "PageTimeout",
    "Part",
    "PermissionDenied",
    "Restarting",
    "RowTask",
    "Session",
    "SessionClosed",
    "Task",
    "TaskError",
    "TaskRow",
    "Timeout",
    "Unauthenticated",
    "Unavailable",
    "Unsupported",
    "Wrecked",
    "WrongState",
    "__version__",
    "capabilities",
    "connect",
    "evals",
    "graders",
    "harnesses",
    "launch",
    "rollouts",
    "sync",
    "training",
]
