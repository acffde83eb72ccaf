"""Builds a sandbox's namespaces and file system, from inside its first process.

An outer user namespace owns the network and the mounts, and sidecars join it to share them. Each
sandbox then moves into an inner one, in which its processes are counted apart from the others'.
"""

import contextlib
import fcntl
import os
import resource
import socket
import stat
import struct

from capd.daemon.sandbox.inside import linux
from capd.daemon.sandbox.inside.plan import HOSTNAME, WORKSPACE, Plan, Tree

# Relative to the fork server's working folder, so that no path of the host's is needed or shown.
DISK = "disk"
_ROOT = f"{DISK}/root"
_CHANGES = f"{DISK}/workspace"

_DEVICES = ("null", "zero", "full", "random", "urandom", "tty")
_OWN_BYTES = 64 * 1024
_OWN_INODES = 4096
_BYTES_PER_INODE = 16 * 1024
_SAFE = linux.MS_NOSUID | linux.MS_NODEV


def begin(plan: Plan, user: tuple[int, int] | None) -> int:
    """Enters the namespaces, and returns the still empty folder that holds /workspace's changes.

    A sidecar is given no `user`: it has its session's already, and its network.
    """
    linux.prctl(linux.PR_SET_DUMPABLE, 1)  # or these files would be root's
    with contextlib.suppress(OSError):  # short of memory, the kernel picks a session first
        linux.write_setting("/proc/self/oom_score_adj", "500")
    if user is not None:
        _become_root(*user)
        linux.unshare(linux.NEW_NETWORK)
        _start_network()
    linux.prctl(linux.PR_SET_DUMPABLE, 0)
    linux.unshare(linux.NEW_MOUNTS | linux.NEW_IPC | linux.NEW_UTS | linux.NEW_CGROUP)
    socket.sethostname(HOSTNAME)
    linux.mount("", "/", flags=linux.MS_RECURSIVE | linux.MS_PRIVATE)
    size = plan["disk_bytes"] + _OWN_BYTES
    inodes = plan["disk_bytes"] // _BYTES_PER_INODE + _OWN_INODES
    linux.mount("disk", DISK, "tmpfs", _SAFE, f"size={size},nr_inodes={inodes},mode=755")
    os.mkdir(_CHANGES)
    return os.open(_CHANGES, os.O_RDONLY | os.O_DIRECTORY)


def open_namespaces() -> list[int]:
    """What a sidecar needs: the outer user namespace, the network and the mounts."""
    return [os.open(f"/proc/self/ns/{name}", os.O_RDONLY) for name in ("user", "net", "mnt")]


def share_workspace(mounts: int) -> None:
    """Puts the /workspace of another mount namespace in place of the empty one."""
    ours, here = os.open("/proc/self/ns/mnt", os.O_RDONLY), os.open(".", os.O_PATH)
    linux.enter(mounts)
    tree = linux.copy_mount(WORKSPACE)
    linux.enter(ours)
    os.fchdir(here)
    linux.attach(tree, _CHANGES)
    for fd in (ours, here, tree):
        os.close(fd)


def finish(plan: Plan) -> None:
    """Mounts everything, leaves the host's files behind, and gives up the power to undo it."""
    os.mkdir(_ROOT)
    linux.bind(_ROOT, _ROOT)
    _furnish(plan)
    _mount_kernel_files()
    linux.make_root(_ROOT)
    _enter_inner_namespace()
    # A nested user namespace would bring capabilities back, and with them unlimited mounts.
    linux.write_setting("/proc/sys/user/max_user_namespaces", "0")
    _, most = resource.getrlimit(resource.RLIMIT_NPROC)
    processes = plan["processes"] + 1  # the supervisor is not the session's
    if most != resource.RLIM_INFINITY:
        processes = min(processes, most)
    resource.setrlimit(resource.RLIMIT_NPROC, (processes, processes))
    with contextlib.suppress(OSError):  # ends at the first number that the kernel does not know
        for capability in range(64):
            linux.prctl(linux.PR_CAPBSET_DROP, capability)
    # Never used, and lost on exec: no process may renice or trace one that has more than it has.
    linux.set_capabilities(permitted=linux.CAP_KILL, effective=0)


def _become_root(uid: int, gid: int) -> None:
    linux.write_setting("/proc/self/setgroups", "deny")
    linux.write_setting("/proc/self/uid_map", f"0 {uid} 1")
    linux.write_setting("/proc/self/gid_map", f"0 {gid} 1")


def _enter_inner_namespace() -> None:
    try:
        linux.unshare(linux.NEW_USER)
    except PermissionError:  # some hosts let only real root make one; sidecars then share a count
        return
    linux.prctl(linux.PR_SET_DUMPABLE, 1)
    _become_root(0, 0)
    linux.prctl(linux.PR_SET_DUMPABLE, 0)


def _furnish(plan: Plan) -> None:
    # What is ours goes into a tree's upper layer before it is mounted, which spares copying up.
    uppers = {
        tree["path"]: _CHANGES if tree["path"] == WORKSPACE else f"{DISK}/{index}"
        for index, tree in enumerate(plan["trees"])
        if tree["layers"]
    }

    def place(path: str) -> str:
        tree = path
        while tree and tree not in uppers:
            tree = tree.rpartition("/")[0]
        placed = uppers.get(tree, _ROOT) + path[len(tree) :]
        os.makedirs(placed.rpartition("/")[0], exist_ok=True)
        return placed

    for path, mode in plan["folders"].items():
        folder = place(path)
        os.makedirs(folder, exist_ok=True)
        os.chmod(folder, mode)
    for path, target in plan["links"].items():
        os.symlink(target, place(path))
    for path, text in plan["files"].items():
        with open(place(path), "wb", buffering=0) as file:
            file.write(text.encode())
    for tree in plan["trees"]:
        if tree["layers"]:
            _overlay(tree, uppers[tree["path"]])
        else:
            _show_read_only(tree["path"], tree["hidden"])
    if WORKSPACE not in uppers:  # as a mount, it cannot be removed or swapped for a link
        os.mkdir(_ROOT + WORKSPACE)
        linux.bind(_CHANGES, _ROOT + WORKSPACE)


def _overlay(tree: Tree, upper: str) -> None:
    target, work, mask = _ROOT + tree["path"], f"{upper}-work", f"{upper}-mask"
    for folder in (target, upper, work):
        os.makedirs(folder, exist_ok=True)
    # Descriptors keep odd characters, and the host's paths, out of the mount's options.
    fds = [os.open(layer, os.O_PATH) for layer in tree["layers"]]
    lowers = [f"/proc/self/fd/{fd}" for fd in fds]
    if tree["hidden"]:
        os.mkdir(mask)
        for path in tree["hidden"]:
            _white_out(path, mask, fds[-1])
        lowers.insert(0, mask)
    options = f"lowerdir={':'.join(lowers)},upperdir={upper},workdir={work},userxattr"
    linux.mount("overlay", target, "overlay", _SAFE, options)
    for fd in fds:
        os.close(fd)


def _white_out(path: str, mask: str, host: int) -> None:
    """Hides `path`, or the first of its parents that is not yet a folder on the host."""
    *parents, _ = path.split("/")
    reached = "."
    for name in parents:
        reached = f"{reached}/{name}"
        try:
            mode = os.lstat(reached, dir_fd=host).st_mode
        except OSError:
            mode = 0
        if not stat.S_ISDIR(mode):
            path = reached
            break
        with contextlib.suppress(FileExistsError, NotADirectoryError):
            os.mkdir(f"{mask}/{reached}", stat.S_IMODE(mode) | 0o700)
    with contextlib.suppress(FileExistsError, NotADirectoryError):  # a parent is hidden already
        os.mknod(f"{mask}/{path}", stat.S_IFCHR, 0)


def _show_read_only(path: str, hidden: list[str]) -> None:
    target = _ROOT + path
    if os.path.isdir(path):
        os.makedirs(target, exist_ok=True)
    else:
        os.makedirs(os.path.dirname(target), exist_ok=True)
        os.mknod(target)
    linux.bind(path, target)
    linux.make_read_only(target)
    for name in hidden:
        _cover(f"{target}/{name}")


def _cover(path: str) -> None:
    if os.path.isdir(path):
        linux.mount("hidden", path, "tmpfs", linux.MS_READ_ONLY, "mode=755")
    elif os.path.exists(path):
        linux.bind("/dev/null", path)


def _mount_kernel_files() -> None:
    for device in _DEVICES:
        os.mknod(f"{_ROOT}/dev/{device}")
        linux.bind(f"/dev/{device}", f"{_ROOT}/dev/{device}")
    terminals = "newinstance,ptmxmode=666,mode=620,max=128"
    linux.mount("devpts", f"{_ROOT}/dev/pts", "devpts", linux.MS_NOSUID, terminals)
    linux.mount("proc", f"{_ROOT}/proc", "proc", _SAFE | linux.MS_NOEXEC)
    for name in ("cmdline", "keys"):
        _cover(f"{_ROOT}/proc/{name}")
    if os.path.isdir(processors := "/sys/devices/system/cpu"):  # numerical libraries read it
        os.makedirs(_ROOT + processors)
        linux.bind(processors, _ROOT + processors)


def _start_network() -> None:
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        fcntl.ioctl(probe, 0x8914, struct.pack("16sH22x", b"lo", 1))  # SIOCSIFFLAGS, IFF_UP
    # Root expects to serve on port 80 and to ping.
    linux.write_setting("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0")
    linux.write_setting("/proc/sys/net/ipv4/ping_group_range", "0 0")
