"""The ids of a session's processes or terminals, and who may use them."""

import secrets
from typing import Generic, TypeVar

from capd.core import errors
from capd.core.role import Role

T = TypeVar("T")

_MOST_HANDLES = 64  # for each role, so that an agent cannot use up the grader's


class Handles(Generic[T]):
    """To an agent, the controller's do not exist."""

    def __init__(self, what: str) -> None:
        self._what = what
        self._by_role: dict[Role, dict[str, T]] = {role: {} for role in Role}

    def owned(self, role: Role) -> dict[str, T]:
        return self._by_role[role]

    def visible(self, role: Role) -> dict[str, T]:
        agents = self._by_role[Role.AGENT]
        return self._by_role[role] | agents

    def is_full(self, role: Role) -> bool:
        return len(self.owned(role)) >= _MOST_HANDLES

    def require_room(self, role: Role) -> None:
        if self.is_full(role):
            raise errors.LimitExceeded(
                f"A session holds at most {_MOST_HANDLES} {self._what} handles. Close one first."
            )

    def add(self, item: T, role: Role) -> str:
        id = f"{self._what}-{secrets.token_hex(6)}"
        self.owned(role)[id] = item
        return id

    def get(self, id: str, role: Role) -> T:
        visible = self.visible(role)
        if id not in visible:
            raise errors.unknown(f"open {self._what}", id[:80], visible)
        return visible[id]

    def pop(self, id: str, role: Role) -> T | None:
        return self.owned(role).pop(id, None) or self.owned(Role.AGENT).pop(id, None)
