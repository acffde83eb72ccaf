"""Decides what a sandbox's file system is made of. What reads the host is for a thread to call."""

import logging
import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from capd.core.errors import BadEnvironment
from capd.core.limits import Limits
from capd.core.sandbox import WORKSPACE
from capd.daemon.digests import digest
from capd.daemon.sandbox import hiding, host
from capd.daemon.sandbox.inside.copying import copy_contents
from capd.daemon.sandbox.inside.disk import DISK
from capd.daemon.sandbox.inside.idmap import Wanted
from capd.daemon.sandbox.inside.plan import HOSTNAME, Plan, Tree
from capd.daemon.sandbox.owned_layers import OwnedLayers, walk

logger = logging.getLogger(__name__)

FOLDERS = {
    **dict.fromkeys(("/tmp", "/dev/shm", "/run/lock"), 0o1777),
    **dict.fromkeys(("/dev/pts", "/proc", "/home", "/mnt", "/srv", "/opt"), 0o755),
    "/root": 0o700,
    **hiding.EMPTIED,
}
_LINKS = {
    "/dev/fd": "/proc/self/fd",
    "/dev/stdin": "/proc/self/fd/0",
    "/dev/stdout": "/proc/self/fd/1",
    "/dev/stderr": "/proc/self/fd/2",
    "/dev/ptmx": "pts/ptmx",
}
_FILES = {
    "/etc/hosts": f"127.0.0.1\tlocalhost {HOSTNAME}\n::1\tlocalhost ip6-localhost ip6-loopback\n",
    "/etc/hostname": f"{HOSTNAME}\n",
    "/etc/resolv.conf": "",
}


class Layout:
    def __init__(self, stage: Path, seed: Path | None, limits: Limits, hidden: list[str]) -> None:
        self.ids = host.unprivileged_ids()
        self.user = self.ids or (os.geteuid(), os.getegid())
        self._stage = stage
        self._limits = limits
        self._seed = None if seed is None else os.path.realpath(seed)
        self._seed_owner = None if self._seed is None else _sole_owner(self._seed)
        self._standing = hiding.always_hidden()
        self._secrets: set[str] = set()
        self._hidden: set[str] = set()  # the secrets that lie in what every session is shown
        self._sidecar_layers: dict[str, str] = {}
        self._private: set[str] = set()  # hidden in the system, but not in a seed that lies there
        self.hide([*self._standing, *hidden])
        self._owned = OwnedLayers(stage, self.ids)
        self._layers: dict[str, list[str]] = {}
        self._folders = FOLDERS | dict.fromkeys(_log_folders(), 0o755)
        (stage / DISK).mkdir()
        self._survey()

    def adapt(self) -> None:
        """Cuts the system anew if something has been mounted in it, as by a container engine."""
        mounts = host.mount_points()
        if any(host.has_mounts_beneath(path, mounts) for path in self._parts.overlaid):
            self._survey()
            self._layers = {}
            self.settle([None] * len(self.wanted_views()))

    def _survey(self) -> None:
        self._parts = host.survey(list(self._hidden))
        for path in self._parts.read_only:
            if os.path.isdir(path):
                logger.warning("Sessions cannot change %s: it has mounts beneath it.", path)
                self._private.update(p for p, info in walk(path, set()) if not host.is_public(info))

    def wanted_views(self) -> list[Wanted]:
        wanted = [(path, 0, 0, True) for path in self._parts.overlaid]
        if self._seed is not None and self._seed_owner is not None:
            wanted.append((self._seed, *self._seed_owner, False))
        return wanted

    def settle(self, views: list[str | None]) -> None:
        """Chooses each tree's layers, given which of the wanted views the fork server has made."""
        for path, view in zip(self._parts.overlaid, views, strict=False):
            self._layers[path] = [view] if view else [self._owned_layer(path), path]
        for path in self._parts.copied:
            self._layers[path] = [self._owned_layer(path)]
        if self._seed is not None:
            view = views[-1] if self._seed_owner else None
            self._layers[WORKSPACE] = [view or self._seed_layer(self._seed, self._seed_owner)]

    def hide(self, paths: Iterable[str]) -> None:
        shown = [*host.SYSTEM_FOLDERS, *filter(None, [self._seed])]
        self._secrets = self._secrets.union(paths)  # not in place: a thread may be reading it
        self._hidden = {p for p in self._secrets if any(host.is_within(p, t) for t in shown)}

    def plan(self) -> Plan:
        trees = []
        for path in (*self._layers, *self._parts.read_only):
            source = self._seed if path == WORKSPACE and self._seed else path
            if path == WORKSPACE or not any(host.is_within(path, other) for other in self._hidden):
                unseen = self._hidden if path == WORKSPACE else self._hidden | self._private
                hidden = _beneath(source, unseen)
                layers = self._layers.get(path, [])
                trees.append(Tree(path=path, layers=layers, hidden=hidden, above=[]))
        return Plan(
            trees=trees,
            links=self._parts.links | _LINKS,
            folders={
                path: mode
                for path, mode in self._folders.items()
                if not any(host.is_within(path, link) for link in self._parts.links)
            },
            files=_FILES,
            workspace_alias=None,
            disk_bytes=self._limits.disk_bytes,
            processes=self._limits.processes,
        )

    def sidecar_tree(self, folder: Path) -> Tree:
        """A /workspace that starts with a host folder's contents."""
        seed = os.path.realpath(folder)
        if seed not in self._sidecar_layers:
            self._sidecar_layers[seed] = self._seed_layer(seed, _sole_owner(seed))
        hidden = _beneath(seed, self._secrets)
        return Tree(path=WORKSPACE, layers=[self._sidecar_layers[seed]], hidden=hidden, above=[])

    def close(self) -> None:
        self._owned.close()

    def _owned_layer(self, path: str) -> str:
        layer = self._owned.get(path, [*self._standing, *_FILES])
        self._private.update(layer.private)
        return layer.path

    def _seed_layer(self, seed: str, owner: tuple[int, int] | None) -> str:
        """The folder, or one copy for all sessions if its files cannot be made to seem theirs."""
        if owner == self.user and not self.ids:
            return seed
        copy = self._stage / f"seed-{digest(seed)}"
        if not copy.exists():
            copy.mkdir()
            copy.chmod(0o755)
            source, target = os.open(seed, os.O_RDONLY), os.open(copy, os.O_RDONLY)
            try:
                copy_contents(source, target, self.ids)
            except OSError as error:
                shutil.rmtree(copy, ignore_errors=True)
                raise BadEnvironment(
                    f"The workspace folder {seed} cannot be copied: {error}. "
                    "The daemon's user must be able to read all of it."
                ) from None
            finally:
                os.close(source)
                os.close(target)
        return copy.name


def _beneath(folder: str, paths: Iterable[str]) -> list[str]:
    inside = (path for path in paths if path != folder and host.is_within(path, folder))
    return sorted(os.path.relpath(path, folder) for path in inside)


def _sole_owner(folder: str) -> tuple[int, int] | None:
    """The uid and gid of everything in a folder that can be a layer as it is."""
    if host.has_mounts_beneath(folder, host.mount_points()):
        return None
    top = os.stat(folder)
    for parent, folders, files in os.walk(folder):
        for name in folders + files:
            info = os.lstat(f"{parent}/{name}")
            if (info.st_uid, info.st_gid) != (top.st_uid, top.st_gid):
                return None
    return top.st_uid, top.st_gid


def _log_folders() -> list[str]:
    """Servers refuse to start without the log folders that their packages made."""
    try:
        with os.scandir("/var/log") as entries:
            return [entry.path for entry in entries if entry.is_dir(follow_symlinks=False)]
    except OSError:
        return []
