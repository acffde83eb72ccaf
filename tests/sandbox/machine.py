"""Runs a command as if on another kind of host: machine.py KIND FOLDER COMMAND...

FOLDER stands in for /opt, in a private mount namespace, so tests can plant files in a system
folder without touching the real one.

root       root, with every capability
container  root without CAP_SYS_ADMIN, and with mounts inside /etc and /opt, as Docker leaves it
user       an ordinary user
refusing   an ordinary user who may make no user namespace
"""

import ctypes
import os
import sys
from pathlib import Path

USER_ID = 54321 if os.geteuid() == 0 else os.geteuid()
_NEW_MOUNTS, _NEW_USER = 0x20000, 0x10000000
_BIND, _RECURSIVE, _PRIVATE = 1 << 12, 1 << 14, 1 << 18
_DROP_CAPABILITY, _SYS_ADMIN = 24, 21
_libc = ctypes.CDLL(None, use_errno=True)


def call(name, *arguments):
    if getattr(_libc, name)(*arguments):
        raise OSError(ctypes.get_errno(), f"{name}{arguments}")


def mount(source, target, kind="", flags=0):
    paths = os.fsencode(source), os.fsencode(target)
    call("mount", *paths, kind.encode(), ctypes.c_ulong(flags), None)


def become_user():
    if os.geteuid() == 0:
        os.setgroups([])
        os.setgid(USER_ID)
        os.setuid(USER_ID)


def enter_user_namespace():
    uid, gid = os.geteuid(), os.getegid()
    call("prctl", 4, 1, 0, 0, 0)  # dumpable, so that the maps are ours to write
    call("unshare", _NEW_USER)
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"{uid} {uid} 1")
    Path("/proc/self/gid_map").write_text(f"{gid} {gid} 1")


def main(kind, opt, *command):
    is_root = os.geteuid() == 0
    if not is_root:
        enter_user_namespace()
    call("unshare", _NEW_MOUNTS)
    mount("", "/", flags=_RECURSIVE | _PRIVATE)
    needed = {
        Path(path).resolve() for path in (sys.base_prefix, sys.prefix, f"{__file__}/../../..")
    }
    held = {path: os.open(path, os.O_PATH) for path in sorted(needed)}
    mount(opt, "/opt", flags=_BIND)
    for path, fd in held.items():  # Python and capd must stay within everybody's reach
        for parent in reversed(path.parents):
            if is_root and parent.exists() and not parent.stat().st_mode & 0o001:
                mount("open", parent, "tmpfs")
        if not path.exists() or not os.path.samestat(path.stat(), os.fstat(fd)):
            path.mkdir(parents=True, exist_ok=True)
            mount(f"/proc/self/fd/{fd}", path, flags=_BIND | _RECURSIVE)
    if kind == "container":
        mount("run", "/run", "tmpfs")
        for path in ("/etc/hosts", "/opt/volume", "/opt/drivers/0.so"):
            mount(path, path, flags=_BIND)
        call("prctl", _DROP_CAPABILITY, _SYS_ADMIN, 0, 0, 0)
    if kind in ("user", "refusing"):
        become_user()
    if kind == "refusing":
        enter_user_namespace()
        Path("/proc/sys/user/max_user_namespaces").write_text("0")
    os.execv(command[0], command)


if __name__ == "__main__":
    main(*sys.argv[1:])
