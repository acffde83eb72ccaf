"""Commands, processes, terminals and files in a session's sandbox."""

from capd.capabilities.shell.spec import Shell

__all__ = ["Shell"]
