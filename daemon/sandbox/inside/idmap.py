"""Views of host folders in which the sandboxes' user seems to own the files. They take real root.

An idmapped mount alone would hand over root's private files. So a guarded view puts a read-only
overlay on top, mounted with a stranger's rights: the kernel checks every access against an
overlay's mounter too, so only what anybody may read gets through, whenever it was made.
"""

import os
import signal

from capd.daemon.sandbox.inside import linux

_VIEWS = "views"

Wanted = tuple[str, int, int, bool]
"""A folder, the uid and gid whose files change hands, and whether the view is guarded."""


def make_views(wanted: list[Wanted], uid: int, gid: int) -> list[str | None]:
    """The path of each view in this process's new mount namespace, or None where it is refused."""
    try:
        linux.unshare(linux.NEW_MOUNTS)
        linux.mount("", "/", flags=linux.MS_RECURSIVE | linux.MS_SLAVE)
        os.makedirs(_VIEWS, exist_ok=True)
        linux.mount("views", _VIEWS, "tmpfs", options="mode=755")
    except OSError:
        return [None] * len(wanted)
    namespaces: dict[tuple[int, int], int] = {}
    views: list[str | None] = []
    for index, (source, from_uid, from_gid, guarded) in enumerate(wanted):
        view = f"{_VIEWS}/{index}"
        try:
            if (from_uid, from_gid) not in namespaces:
                maps = f"{from_uid} {uid} 1", f"{from_gid} {gid} 1"
                namespaces[from_uid, from_gid] = _user_namespace(*maps)
            os.mkdir(view)
            linux.bind_idmapped(source, view, namespaces[from_uid, from_gid])
            views.append(_guard(view, uid - 1, gid - 1) if guarded else view)
        except OSError:
            views.append(None)
    for namespace in namespaces.values():
        os.close(namespace)
    return views


def _guard(view: str, stranger_uid: int, stranger_gid: int) -> str:
    guarded, empty = f"{view}-guarded", f"{view}-empty"  # an overlay wants two layers
    os.mkdir(guarded)
    os.mkdir(empty)
    linux.set_file_ids(stranger_uid, stranger_gid)
    try:
        linux.mount("guard", guarded, "overlay", linux.MS_READ_ONLY, f"lowerdir={view}:{empty}")
    finally:
        linux.set_file_ids(0, 0)
    return guarded


def _user_namespace(uid_map: str, gid_map: str) -> int:
    hold, release = os.pipe()
    try:
        pid = linux.fork_into(linux.NEW_USER)
        if pid == 0:
            os.close(release)
            os.read(hold, 1)
            os._exit(0)
        try:
            linux.write_setting(f"/proc/{pid}/uid_map", uid_map)
            linux.write_setting(f"/proc/{pid}/gid_map", gid_map)
            return os.open(f"/proc/{pid}/ns/user", os.O_RDONLY)
        finally:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
    finally:
        os.close(hold)
        os.close(release)
