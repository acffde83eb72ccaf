"""Puts a sandbox's file system together, while the host's is still in sight.

An image, or files that a session wrote, may hold a link anywhere. None is followed here.
"""

import contextlib
import errno
import os
import stat

from capd.daemon.sandbox.inside import disk, linux
from capd.daemon.sandbox.inside.plan import CACHED, STALE, WORKSPACE, Plan, Tree, part_name

_ROOT = f"{disk.DISK}/root"
_DEVICES = ("null", "zero", "full", "random", "urandom", "tty")


def build(plan: Plan, cache: int | None) -> str:
    """Returns where the new root is mounted."""
    overlaid = {tree["path"] for tree in plan["trees"] if tree["layers"] or tree["above"]}
    if set(os.listdir(disk.FILES)) - set(map(part_name, {"/", WORKSPACE, *overlaid})):
        raise OSError(errno.ESTALE, STALE)
    _furnish(plan, overlaid)
    os.mkdir(_ROOT)
    if "/" not in overlaid:
        linux.bind(_upper("/"), _ROOT)
    for tree in plan["trees"]:
        if tree["path"] in overlaid:
            _overlay(tree, cache)
        else:
            _show_read_only(tree["path"], tree["hidden"])
    if WORKSPACE not in overlaid:  # as a mount, it cannot be removed or swapped for a link
        linux.bind(disk.CHANGES, _mount_point(WORKSPACE))
    if alias := plan["workspace_alias"]:
        linux.bind(_ROOT + WORKSPACE, _mount_point(alias))
    _mount_kernel_files()
    return _ROOT


def _upper(tree: str) -> str:
    return f"{disk.FILES}/{part_name(tree)}"


def _furnish(plan: Plan, overlaid: set[str]) -> None:
    """What is ours goes into a tree's upper layer before it is mounted, which spares copying up."""

    def place(path: str) -> str:
        tree = path
        while tree and tree not in overlaid:
            tree = tree.rpartition("/")[0]
        placed = _upper(tree or "/") + path[len(tree) :]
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
    for device in _DEVICES:
        os.mknod(place(f"/dev/{device}"))


def _mount_point(path: str, *, is_folder: bool = True) -> str:
    """Makes it and its parents, in place of whatever else is there."""
    reached = _ROOT
    for name in filter(None, path.split("/")):
        reached = f"{reached}/{name}"
        kind = stat.S_IFDIR if is_folder or reached != _ROOT + path else stat.S_IFREG
        with contextlib.suppress(FileNotFoundError):
            if stat.S_IFMT(os.lstat(reached).st_mode) == kind:
                continue
            os.rename(reached, f"{reached}.{os.urandom(4).hex()}")
        if kind == stat.S_IFDIR:
            os.mkdir(reached)
        else:
            os.mknod(reached)
    return reached


def _overlay(tree: Tree, cache: int | None) -> None:
    upper, own = _upper(tree["path"]), f"{disk.DISK}/{part_name(tree['path'])}"
    work, mask = f"{own}-work", f"{own}-mask"
    for folder in (upper, work):
        os.makedirs(folder, exist_ok=True)
    # Descriptors keep odd characters, and the host's paths, out of the mount's options.
    fds = [
        os.open(path.removeprefix(CACHED), os.O_PATH, dir_fd=cache)
        if path.startswith(CACHED)
        else os.open(path, os.O_PATH)
        for path in (*tree["above"], *tree["layers"])
    ]
    lowers = [f"/proc/self/fd/{fd}" for fd in fds]
    if tree["hidden"]:
        os.mkdir(mask)
        # The seed, which the paths are about, lies above an image's folder.
        host = fds[len(tree["above"])] if tree["path"] == WORKSPACE else fds[-1]
        for path in tree["hidden"]:
            _white_out(path, mask, host)
        lowers.insert(len(tree["above"]), mask)
    options = f"lowerdir={':'.join(lowers)},upperdir={upper},workdir={work},userxattr"
    linux.mount("overlay", _mount_point(tree["path"]), "overlay", disk.SAFE, options)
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
    target = _mount_point(path, is_folder=os.path.isdir(path))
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
        linux.bind(f"/dev/{device}", f"{_ROOT}/dev/{device}")
    terminals = "newinstance,ptmxmode=666,mode=620,max=128"
    linux.mount("devpts", f"{_ROOT}/dev/pts", "devpts", linux.MS_NOSUID, terminals)
    linux.mount("proc", f"{_ROOT}/proc", "proc", disk.SAFE | linux.MS_NOEXEC)
    for name in ("cmdline", "keys"):
        _cover(f"{_ROOT}/proc/{name}")
    if os.path.isdir(processors := "/sys/devices/system/cpu"):  # numerical libraries read it
        linux.bind(processors, _mount_point(processors))
