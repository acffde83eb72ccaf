"""Puts a sandbox's file system together, while the host's is still in sight.

An image, or files that a session wrote, may hold a link anywhere. None is followed here.
"""

import errno
import os
import stat

from capd.daemon.sandbox.inside import disk, linux
from capd.daemon.sandbox.inside.plan import CACHED, STALE, WORKSPACE, Plan, Tree, part_name

_ROOT = f"{disk.DISK}/root"
_USUAL_MODE = 0o755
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
    placed = {tree.rstrip("/"): _upper(tree) for tree in ("/", *overlaid)}
    for upper in placed.values():
        _make_folder(upper)

    def place(path: str) -> str:
        parent, _, name = path.rpartition("/")
        return f"{folder_at(parent)}/{name}"

    def folder_at(path: str) -> str:
        if path not in placed:
            placed[path] = place(path)
            _make_folder(placed[path])
        return placed[path]

    for path, mode in plan["folders"].items():
        folder = folder_at(path)
        if mode != _USUAL_MODE:
            os.chmod(folder, mode)
    for path, target in plan["links"].items():
        os.symlink(target, place(path))
    for path, text in plan["files"].items():
        file = os.open(place(path), os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o644)
        os.write(file, text.encode())
        os.close(file)
    for device in _DEVICES:
        os.mknod(place(f"/dev/{device}"))


def _make_folder(path: str) -> None:
    try:  # noqa: SIM105 - a new process pays for each page of code that it touches
        os.mkdir(path, _USUAL_MODE)
    except FileExistsError:
        pass


def _mount_point(path: str, *, is_folder: bool = True) -> str:
    """Makes it and its parents, in place of whatever else is there."""
    reached = _ROOT
    for name in filter(None, path.split("/")):
        reached = f"{reached}/{name}"
        kind = stat.S_IFDIR if is_folder or reached != _ROOT + path else stat.S_IFREG
        make = os.mkdir if kind == stat.S_IFDIR else os.mknod
        try:
            make(reached)
        except FileExistsError:
            if stat.S_IFMT(os.lstat(reached).st_mode) != kind:
                os.rename(reached, f"{reached}.{os.urandom(4).hex()}")
                make(reached)
    return reached


def _overlay(tree: Tree, cache: int | None) -> None:
    upper, own = _upper(tree["path"]), f"{disk.DISK}/{part_name(tree['path'])}"
    work, mask = f"{own}-work", f"{own}-mask"
    os.mkdir(work)
    # Descriptors keep odd characters, and the host's paths, out of the mount's options.
    fds = [
        os.open(path.removeprefix(CACHED), os.O_PATH, dir_fd=cache)
        if path.startswith(CACHED)
        else os.open(path, os.O_PATH)
        for path in (*tree["above"], *tree["layers"])
    ]
    lowers = [f"/proc/self/fd/{fd}" for fd in fds]
    if tree["hidden"]:
        # The seed, which the paths are about, lies above an image's folder.
        host = fds[len(tree["above"])] if tree["path"] == WORKSPACE else fds[-1]
        _make_mask(mask, tree["hidden"], host)
        lowers.insert(len(tree["above"]), mask)
    options = f"lowerdir={':'.join(lowers)},upperdir={upper},workdir={work},userxattr"
    linux.mount("overlay", _mount_point(tree["path"]), "overlay", disk.SAFE, options)
    for fd in fds:
        os.close(fd)


def _make_mask(mask: str, hidden: list[str], host: int) -> None:
    """A layer that hides each path, or the first of its parents that is no folder on the host."""
    os.mkdir(mask)
    shown = {"": True}

    def hide(path: str) -> None:
        if path not in shown and show(path.rpartition("/")[0]):
            os.mknod(f"{mask}/{path}", stat.S_IFCHR, 0)
        shown[path] = False

    def show(folder: str) -> bool:
        if folder not in shown:
            mode = _mode_of(folder, host) if show(folder.rpartition("/")[0]) else 0
            if stat.S_ISDIR(mode):
                os.mkdir(f"{mask}/{folder}", stat.S_IMODE(mode) | 0o700)
                shown[folder] = True
            else:
                hide(folder)
        return shown[folder]

    for path in sorted(hidden):  # parents first
        hide(path)


def _mode_of(path: str, folder: int) -> int:
    try:
        return os.lstat(path, dir_fd=folder).st_mode
    except OSError:
        return 0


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
