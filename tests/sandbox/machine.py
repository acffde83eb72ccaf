"""Runs a command as if on another kind of host: machine.py KIND FOLDER COMMAND...

FOLDER stands in for /opt, in a private mount namespace, so tests can plant files in a system
folder without touching the real one.

root       root, with every capability
container  root without CAP_SYS_ADMIN, and with mounts inside /etc and /opt, as Docker leaves it
user       an ordinary user
refusing   an ordinary user who may make no user namespace
plain      root as under a plain `docker run`: Docker's capabilities, a filter that refuses
           namespaces, and a root folder and /tmp of its own (FOLDER/../root and FOLDER/../tmp)
wired      the same, on a network of its own, whose one other device leads to the command's stdin
"""

import contextlib
import ctypes
import fcntl
import os
import socket
import struct
import sys
from pathlib import Path

USER_ID = 54321 if os.geteuid() == 0 else os.geteuid()
_NEW_MOUNTS, _NEW_IPC, _NEW_USER, _NEW_ANYTHING = 0x20000, 0x8000000, 0x10000000, 0x7E020000
_NEW_NETWORK = 0x40000000
_BIND, _RECURSIVE, _PRIVATE = 1 << 12, 1 << 14, 1 << 18
_DROP_CAPABILITY, _SYS_ADMIN = 24, 21
_DOCKER_CAPABILITIES = 0xA80425FB
_CLONE_AND_UNSHARE = {"x86_64": (56, 272), "aarch64": (220, 97)}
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


def enter_own_root(folder):
    """The host's folders, but for /workspace, of which it has only the way to capd."""
    root = folder / "root"
    for entry in Path("/").iterdir():
        place = root / entry.name
        if os.path.lexists(place) and entry.is_symlink():
            continue
        if entry.is_symlink():
            place.symlink_to(entry.readlink())
        elif entry.is_dir() and entry.name not in ("workspace", ".capd"):
            place.mkdir(exist_ok=True)
            source = folder / "tmp" if entry.name == "tmp" else entry
            mount(source, place, flags=_BIND | _RECURSIVE)
    mount("shm", root / "dev/shm", "tmpfs")
    for path in needed_paths():
        if not (place := root / path.relative_to("/")).exists():
            place.mkdir(parents=True)
        mount(path, place, flags=_BIND | _RECURSIVE)
    os.chroot(root)
    os.chdir("/")


def enter_own_network():
    call("unshare", _NEW_NETWORK)
    with contextlib.suppress(FileNotFoundError):  # or the kernel sends packets of its own
        Path("/proc/sys/net/ipv6/conf/default/disable_ipv6").write_text("1")
    device = os.open("/dev/net/tun", os.O_RDWR | os.O_NONBLOCK)
    os.dup2(device, 0)
    fcntl.ioctl(device, 0x400454CA, struct.pack("16sH22x", b"out", 0x1001))  # TUNSETIFF
    with socket.socket() as handle:
        for request, address in ((0x8916, "192.0.2.1"), (0x891C, "255.255.255.0")):
            setting = struct.pack("16sH2x4s16x", b"out", socket.AF_INET, socket.inet_aton(address))
            fcntl.ioctl(handle, request, setting)
        for name in (b"lo", b"out"):
            fcntl.ioctl(handle, 0x8914, struct.pack("16sH22x", name, 1))  # IFF_UP


def refuse_namespaces():
    clone, unshare = _CLONE_AND_UNSHARE[os.uname().machine]
    load, if_equal, if_any_bit, give = 0x20, 0x15, 0x45, 0x06
    steps = [
        (load, 0, 0, 0),
        (if_equal, 1, 0, clone),
        (if_equal, 0, 3, unshare),
        (load, 0, 0, 16),
        (if_any_bit, 0, 1, _NEW_ANYTHING),
        (give, 0, 0, 0x50001),  # EPERM
        (give, 0, 0, 0x7FFF0000),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    call("prctl", 22, 2, struct.pack("HP", len(steps), ctypes.addressof(code)), 0, 0)


def needed_paths():
    paths = (sys.base_prefix, sys.prefix, f"{__file__}/../../..")
    return sorted({Path(path).resolve() for path in paths})


def main(kind, opt, *command):
    is_root = os.geteuid() == 0
    if not is_root:
        enter_user_namespace()
    call("unshare", _NEW_MOUNTS)
    mount("", "/", flags=_RECURSIVE | _PRIVATE)
    held = {path: os.open(path, os.O_PATH) for path in needed_paths()}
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
    if kind == "wired":
        enter_own_network()
    if kind in ("plain", "wired"):
        call("unshare", _NEW_IPC)
        enter_own_root(Path(opt).parent)
        refuse_namespaces()
        for capability in range(int(Path("/proc/sys/kernel/cap_last_cap").read_text()) + 1):
            if not _DOCKER_CAPABILITIES >> capability & 1:
                call("prctl", _DROP_CAPABILITY, capability, 0, 0, 0)
    if kind in ("user", "refusing"):
        become_user()
    if kind == "refusing":
        enter_user_namespace()
        Path("/proc/sys/user/max_user_namespaces").write_text("0")
    os.execv(command[0], command)


if __name__ == "__main__":
    main(*sys.argv[1:])
