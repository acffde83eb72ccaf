"""Builds a sandbox's namespaces, from inside its first process.

An outer user namespace owns the network and the mounts, and sidecars join it to share them. Each
sandbox then moves into an inner one, in which its processes are counted apart from the others'.
"""

import contextlib
import fcntl
import os
import resource
import socket
import struct

from capd.daemon.sandbox.inside import disk, linux, mounting, wire
from capd.daemon.sandbox.inside.plan import CACHED, HOSTNAME, WORKSPACE, Plan


def begin(plan: Plan, user: tuple[int, int] | None, cache: int | None) -> int | None:
    """Enters the namespaces, and returns the cache as they see it, if the plan has layers there.

    A sidecar is given no `user`: it has its session's already, and its network.
    """
    linux.prctl(linux.PR_SET_DUMPABLE, 1)  # or these files would be root's
    with contextlib.suppress(OSError):  # short of memory, the kernel picks a session first
        linux.write_setting("/proc/self/oom_score_adj", "500")
    if user is not None:
        linux.become_root(*user)
        linux.unshare(linux.NEW_NETWORK)
        _start_network()
    linux.prctl(linux.PR_SET_DUMPABLE, 0)
    linux.unshare(linux.NEW_IPC | linux.NEW_UTS | linux.NEW_CGROUP)
    layers = (layer for tree in plan["trees"] for layer in (*tree["above"], *tree["layers"]))
    carried = None
    if cache is not None and any(layer.startswith(CACHED) for layer in layers):
        carried = _unshare_mounts_with(cache)
    else:
        linux.unshare(linux.NEW_MOUNTS)
    if cache is not None:
        os.close(cache)
    socket.sethostname(HOSTNAME)
    with contextlib.suppress(OSError):  # or no kill would free a System V segment's memory
        linux.write_setting("/proc/sys/kernel/shm_rmid_forced", "1")
    linux.mount("", "/", flags=linux.MS_RECURSIVE | linux.MS_PRIVATE)
    return carried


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
    linux.attach(tree, disk.CHANGES)
    for fd in (ours, here, tree):
        os.close(fd)


def finish(plan: Plan, cache: int | None) -> None:
    """Mounts everything, leaves the host's files behind, and gives up the power to undo it."""
    root = mounting.build(plan, cache)
    if cache is not None:
        os.close(cache)
    linux.make_root(root)
    _enter_inner_namespace()
    # A nested user namespace would bring capabilities back, and with them unlimited mounts.
    linux.write_setting("/proc/sys/user/max_user_namespaces", "0")
    _, most = resource.getrlimit(resource.RLIMIT_NPROC)
    processes = plan["processes"] + 1  # the supervisor is not the session's
    if most != resource.RLIM_INFINITY:
        processes = min(processes, most)
    resource.setrlimit(resource.RLIMIT_NPROC, (processes, processes))
    linux.drop_bounding_set()
    # Never used, and lost on exec: no process may renice or trace one that has more than it has.
    linux.set_capabilities(permitted=linux.CAP_KILL, effective=0)


def _unshare_mounts_with(folder: int) -> int:
    """An overlay takes layers only from its own mount namespace. The root and the working folder
    are all that a new one carries over, so `folder` passes as the root."""
    with contextlib.ExitStack() as opened:
        own, here = os.open("/proc/self/ns", os.O_PATH), os.open(".", os.O_PATH)
        opened.callback(wire.close_all, [own, here])
        os.fchdir(folder)
        os.chroot(".")
        os.fchdir(here)
        linux.unshare(linux.NEW_MOUNTS)
        carried, here = os.open("/", os.O_PATH), os.open(".", os.O_PATH)
        mounts = os.open("mnt", os.O_RDONLY, dir_fd=own)
        opened.callback(wire.close_all, [mounts, here])
        linux.enter(mounts)  # which gives the real root back
        os.fchdir(here)
        return carried


def _enter_inner_namespace() -> None:
    try:
        linux.unshare(linux.NEW_USER)
    except PermissionError:  # some hosts let only real root make one; sidecars then share a count
        return
    linux.prctl(linux.PR_SET_DUMPABLE, 1)
    linux.become_root(0, 0)
    linux.prctl(linux.PR_SET_DUMPABLE, 0)


def _start_network() -> None:
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        fcntl.ioctl(probe, 0x8914, struct.pack("16sH22x", b"lo", 1))  # SIOCSIFFLAGS, IFF_UP
    # Root expects to serve on port 80 and to ping.
    linux.write_setting("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0")
    linux.write_setting("/proc/sys/net/ipv4/ping_group_range", "0 0")
