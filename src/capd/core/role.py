"""The two sets of rights."""

import enum


class Role(enum.StrEnum):
    """Whose rights a call has."""

    CONTROLLER = "controller"
    AGENT = "agent"
