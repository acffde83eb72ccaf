"""What `setup` stored on a task, carried to the worker that grades or solves it.

It passes only between the daemon's own processes. A stored session, process or terminal comes
back with the rights of whichever hook is running.
"""

import io
import pickle
from typing import Any

import cloudpickle

from capd.client.session import Session
from capd.client.transport import ServiceLink
from capd.core.errors import TaskError
from capd.environment.task import Task


def save(task: Task, session: Session) -> bytes:
    try:
        return _dump(vars(task), session)
    except Exception:
        for name, value in vars(task).items():
            try:
                _dump(value, session)
            except Exception as error:
                raise TaskError(
                    f"stored self.{name}, which cannot be copied to the grader ({error}). "
                    "Store plain data, and open it again where it is needed."
                ) from None
        raise


def restore(task: Task, state: bytes, session: Session) -> None:
    vars(task).update(_Unpickler(state, session).load())


def _dump(value: object, session: Session) -> bytes:
    buffer = io.BytesIO()
    _Pickler(buffer, session).dump(value)
    return buffer.getvalue()


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, buffer: io.BytesIO, session: Session) -> None:
        super().__init__(buffer)
        self._session = session

    def persistent_id(self, item: object) -> tuple[str, ...] | None:
        if type(item) is ServiceLink and item.envelope.session == self._session.id:
            return item.service, item.envelope.capability
        return () if item is self._session else None


class _Unpickler(pickle.Unpickler):
    def __init__(self, state: bytes, session: Session) -> None:
        super().__init__(io.BytesIO(state))
        self._session = session

    def persistent_load(self, link: Any) -> Any:
        return self._session._link_to(*link) if link else self._session
