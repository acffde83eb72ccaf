"""Landlock's rulesets. What a ruleset handles and no rule grants is refused."""

import contextlib
import os
import stat
import struct
from collections.abc import Collection, Iterable

from capd.daemon.sandbox.inside import linux

_EXECUTE, _WRITE_FILE, _READ_FILE, LIST = 1, 2, 4, 8
_MAKE_DEVICES = 1 << 6 | 1 << 11
_TRUNCATE, _DEVICE_IOCTL, _REACH_SOCKETS = 1 << 14, 1 << 15, 1 << 16
_FOR_FILES = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE | _DEVICE_IOCTL

READ = _EXECUTE | _READ_FILE | LIST
DEVICE = _FOR_FILES & ~_EXECUTE | LIST
WRITE = (_DEVICE_IOCTL - 1) & ~_MAKE_DEVICES
OWN = WRITE | _REACH_SOCKETS
"""Also to connect to the sockets that other sandboxes make there."""

MOVES_ABI, PORTS_ABI, SCOPES_ABI, SOCKET_FILES_ABI = 2, 4, 6, 9
_FILE_RIGHTS = {1: 13, MOVES_ABI: 14, 3: 15, 5: 16, SOCKET_FILES_ABI: 17}  # how many, by ABI
_BIND_AND_CONNECT = 3
_ABSTRACT_SOCKETS_AND_SIGNALS = 3


def abi() -> int:
    """0 where the kernel has no Landlock, or a system call filter refuses it."""
    try:
        return linux.call("landlock_create_ruleset", None, 0, 1)
    except OSError:
        return 0


def file_rules(grants: Iterable[tuple[str, int]], version: int) -> int:
    """A ruleset that also keeps signals and abstract sockets inside, where the ABI can."""
    handled = (1 << max(count for since, count in _FILE_RIGHTS.items() if since <= version)) - 1
    ruleset = _create(handled, 0, _ABSTRACT_SOCKETS_AND_SIGNALS if version >= SCOPES_ABI else 0)
    for path, rights in grants:
        with contextlib.suppress(FileNotFoundError, NotADirectoryError, PermissionError):
            fd = os.open(path, os.O_PATH | os.O_NOFOLLOW)
            try:
                mode = os.fstat(fd).st_mode
                rights &= handled if stat.S_ISDIR(mode) else handled & _FOR_FILES
                if rights and not stat.S_ISLNK(mode):  # a link's target is judged by its own place
                    linux.call("landlock_add_rule", ruleset, 1, struct.pack("=Qi", rights, fd), 0)
            finally:
                os.close(fd)
    return ruleset


def port_rules(closed: Collection[int]) -> int:
    """A ruleset for every TCP port but these. Landlock has no ranges, so it is slow to make."""
    ruleset = _create(0, _BIND_AND_CONNECT, 0)
    for port in range(1 << 16):
        if port not in closed:
            rule = struct.pack("QQ", _BIND_AND_CONNECT, port)
            linux.call("landlock_add_rule", ruleset, 2, rule, 0)
    return ruleset


def restrict(ruleset: int) -> None:
    linux.call("landlock_restrict_self", ruleset, 0, about="entering a Landlock domain")


def _create(files: int, network: int, scopes: int) -> int:
    handled = struct.pack("3Q", files, network, scopes)
    return linux.call("landlock_create_ruleset", handled, len(handled), 0, about="using Landlock")
