"""The system calls that Python does not wrap."""

import ctypes
import os
import signal
import struct

NEW_MOUNTS = 0x00020000
NEW_CGROUP = 0x02000000
NEW_UTS = 0x04000000
NEW_IPC = 0x08000000
NEW_USER = 0x10000000
NEW_PIDS = 0x20000000
NEW_NETWORK = 0x40000000
AS_SIBLING = 0x00008000

MS_READ_ONLY = 1
MS_NOSUID = 2
MS_NODEV = 4
MS_NOEXEC = 8
MS_BIND = 1 << 12
MS_RECURSIVE = 1 << 14
MS_PRIVATE = 1 << 18
MS_SLAVE = 1 << 19

PR_SET_PDEATHSIG = 1
PR_SET_DUMPABLE = 4
PR_SET_KEEPCAPS = 8
PR_SET_NAME = 15
PR_SET_SECCOMP = 22
PR_CAPBSET_DROP = 24
PR_SET_CHILD_SUBREAPER = 36
PR_SET_NO_NEW_PRIVS = 38

CAP_KILL = 1 << 5
CAP_SYS_ADMIN = 1 << 21

AT_FDCWD = -100
RLIMIT_LOCKS = 10

MACHINE = os.uname().machine
_NUMBERS = {
    "x86_64": {"clone": 56, "pivot_root": 155, "capset": 126, "prlimit64": 302, "seccomp": 317},
    "aarch64": {"clone": 220, "pivot_root": 41, "capset": 91, "prlimit64": 261, "seccomp": 277},
}
SUPPORTED_MACHINES = tuple(_NUMBERS)
_SYSCALLS = {"open_tree": 428, "move_mount": 429, "openat2": 437, "mount_setattr": 442}
_SYSCALLS.update(landlock_create_ruleset=444, landlock_add_rule=445, landlock_restrict_self=446)
_SYSCALLS.update(_NUMBERS.get(MACHINE, {}))

_AT_EMPTY_PATH = 0x1000
_AT_RECURSIVE = 0x8000
_ATTR_READ_ONLY = 1
_ATTR_IDMAP = 0x100000

# PyDLL keeps the interpreter's lock through a call, so the child of `clone` holds it too.
_libc = ctypes.PyDLL(None, use_errno=True)
_libc.syscall.restype = ctypes.c_long


def call(name: str, *arguments: int | bytes | None, about: str = "") -> int:
    """A system call, or else the C library's function of that name."""
    words = [ctypes.c_long(a) if isinstance(a, int) else a for a in arguments]
    if name in _SYSCALLS:
        result: int = _libc.syscall(ctypes.c_long(_SYSCALLS[name]), *words)
    else:
        result = getattr(_libc, name)(*words)
    if result == -1:
        number = ctypes.get_errno()
        raise OSError(number, f"{about}: {os.strerror(number)}" if about else os.strerror(number))
    return result


def fork_into(namespaces: int) -> int:
    """Like `os.fork`, but one step makes the child PID 1. For a process with a single thread."""
    return call("clone", namespaces | signal.SIGCHLD, 0, 0, 0, 0, about="making namespaces")


def unshare(namespaces: int) -> None:
    call("unshare", namespaces, about="making namespaces")


def enter(namespace: int) -> None:
    call("setns", namespace, 0, about="entering a namespace")


def become_root(uid: int, gid: int) -> None:
    """In a new user namespace, maps root to these ids of the one around it."""
    write_setting("/proc/self/setgroups", "deny")
    write_setting("/proc/self/uid_map", f"0 {uid} 1")
    write_setting("/proc/self/gid_map", f"0 {gid} 1")


def prctl(option: int, first: int | bytes, second: int | bytes = 0) -> None:
    call("prctl", option, first, second, 0, 0, about=f"prctl {option}")


def mount(source: str, target: str, kind: str = "", flags: int = 0, options: str = "") -> None:
    paths = os.fsencode(source), os.fsencode(target)
    about = f"mounting {kind or source} on {target}"
    call("mount", *paths, kind.encode(), flags, options.encode() or None, about=about)


def bind(source: str, target: str) -> None:
    mount(source, target, flags=MS_BIND | MS_RECURSIVE)


def make_read_only(path: str) -> None:
    """Applies to the mounts beneath `path` too."""
    change = struct.pack("4Q", _ATTR_READ_ONLY, 0, 0, 0)
    arguments = AT_FDCWD, os.fsencode(path), _AT_RECURSIVE, change, len(change)
    call("mount_setattr", *arguments, about=f"making {path} read-only")


def bind_idmapped(source: str, target: str, user_namespace: int) -> None:
    """Shows `source` read-only at `target`, its owners translated by a user namespace's maps."""
    tree = copy_mount(source)
    try:
        change = struct.pack("4Q", _ATTR_READ_ONLY | _ATTR_IDMAP, 0, 0, user_namespace)
        call("mount_setattr", tree, b"", _AT_EMPTY_PATH, change, len(change))
        attach(tree, target)
    finally:
        os.close(tree)


def copy_mount(source: str) -> int:
    """A bind mount that is nowhere yet, and can be attached in another mount namespace."""
    return call("open_tree", AT_FDCWD, os.fsencode(source), 1 | os.O_CLOEXEC)  # 1: clone it


def attach(tree: int, target: str) -> None:
    call("move_mount", tree, b"", AT_FDCWD, os.fsencode(target), 4)  # 4: from the descriptor


def make_root(path: str) -> None:
    """Makes the mount at `path` the root, and lets go of every mount outside it."""
    os.chdir(path)
    call("pivot_root", b".", b".", about="pivot_root")
    call("umount2", b".", 2, about="detaching the host's root")  # 2: MNT_DETACH
    os.chdir("/")


def open_path(path: str, flags: int = 0, folder: int = AT_FDCWD) -> int:
    """An O_PATH descriptor, reached through none of /proc's links to open files."""
    how = struct.pack("3Q", flags | os.O_PATH | os.O_CLOEXEC, 0, 2)  # 2: RESOLVE_NO_MAGICLINKS
    return call("openat2", folder, os.fsencode(path), how, len(how))


def set_capabilities(*, permitted: int, effective: int) -> None:
    header = struct.pack("Ii", 0x20080522, 0)
    call("capset", header, struct.pack("6I", effective, permitted, 0, 0, 0, 0), about="capset")


def drop_bounding_set() -> None:
    """No program that this process or its descendants run can gain a capability."""
    capability = 0
    while _libc.prctl(PR_CAPBSET_DROP, capability, None, None, None) == 0:
        capability += 1  # until the first that the kernel does not know


def set_file_ids(uid: int, gid: int) -> None:
    """Sets whose rights apply to files. Leaving uid 0 suspends the capabilities over files."""
    call("setfsgid", gid)
    call("setfsuid", uid)


def set_lock_limit(pid: int, soft: int, key: int) -> None:
    """`key` rides in a spare argument, where the system call filter looks for it."""
    call("prlimit64", pid, RLIMIT_LOCKS, struct.pack("Qq", soft, -1), None, key)


def write_setting(path: str | os.PathLike[str], text: str) -> None:
    try:
        fd = os.open(path, os.O_WRONLY)
        try:
            os.write(fd, text.encode())
        finally:
            os.close(fd)
    except OSError as error:
        raise OSError(error.errno, f"writing {path}: {error.strerror}") from None
