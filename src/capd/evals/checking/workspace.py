"""A session's files, in a form that leaves out when they were made."""

import contextlib
import gzip
import hashlib
import io
import posixpath
import re
import sqlite3
import tarfile
import zipfile
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from capd.capabilities.shell.files_client import Files
from capd.core import errors
from capd.core.limits import MIB
from capd.core.sandbox import Entry

_MOST_ENTRIES = 10_000
_MOST_FILES = 2000
_MOST_BYTES = 32 * MIB
_FILE_BYTES = 8 * MIB
_CACHES = (".git", ".hg", "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache")
_TRANSIENT = (".pyc", ".pid", "-wal", "-shm", "-journal")
_HISTORY = ["git", "-c", "safe.directory=*", "log", "--all", "-n", "1000", "--format=%H %s"]


@dataclass
class Tree:
    entries: dict[str, str] = field(default_factory=dict)
    """Each path's kind and mode."""
    contents: dict[str, bytes] = field(default_factory=dict)
    """Of the files that were read."""
    histories: dict[str, str] = field(default_factory=dict)
    """For each git repository, its commits' subjects."""
    commits: list[str] = field(default_factory=list)
    """Their ids, which depend on when they were made."""
    partial: bool = False


async def read_tree(client: Any, roots: Iterable[str]) -> Tree:
    """`client` is a shell or an app. Of a large tree, it reads the newest files."""
    files: Files = client.files
    tree, found = Tree(), dict[str, Entry]()
    waiting: deque[tuple[str, Entry]] = deque()
    for root in roots:
        with contextlib.suppress(errors.FileError):
            waiting.append((posixpath.normpath(root), await files.stat(root, follow=False)))
    while waiting and len(tree.entries) < _MOST_ENTRIES:
        path, entry = waiting.popleft()
        name = posixpath.basename(path)
        if name == ".git":
            await _read_history(client, posixpath.dirname(path) or ".", tree)
        if name in _CACHES or name.endswith(_TRANSIENT) or path in tree.entries:
            continue
        tree.entries[path] = f"a {entry.kind} with mode {entry.mode:o} {entry.link_target}".strip()
        if entry.kind == "file":
            found[path] = entry
        elif entry.kind == "folder":
            with contextlib.suppress(errors.FileError, errors.LimitExceeded):
                listed = await files.list(path)
                waiting += ((posixpath.normpath(f"{path}/{one.name}"), one) for one in listed)
    room = _MOST_BYTES
    for path in sorted(found, key=lambda path: -found[path].modified):
        if found[path].size <= min(room, _FILE_BYTES) and len(tree.contents) < _MOST_FILES:
            with contextlib.suppress(errors.FileError, errors.LimitExceeded):
                tree.contents[path] = await files.read(path)
                room -= found[path].size
    tree.partial = bool(waiting) or len(tree.contents) < len(found)
    return tree


async def _read_history(client: Any, folder: str, tree: Tree) -> None:
    log = await client.run(_HISTORY, cwd=folder)
    rows = [line.partition(" ") for line in log.stdout.splitlines()]
    tree.commits += [commit for commit, _, _ in rows]
    tree.histories[folder] = "\n".join(sorted(rest for _, _, rest in rows))


def as_text(data: bytes) -> str:
    """A file's content. Archives and databases are opened, since their bytes hold times."""
    with contextlib.suppress(Exception):  # it only looks like one
        if data.startswith(b"\x1f\x8b"):
            return as_text(gzip.GzipFile(fileobj=io.BytesIO(data)).read(_FILE_BYTES))
        if data.startswith(b"SQLite format 3\0"):
            with contextlib.closing(sqlite3.connect(":memory:")) as db:
                db.deserialize(data[:18] + b"\1\1" + data[20:])  # a WAL cannot be opened in memory
                return "\n".join(db.iterdump())
        if data.startswith(b"PK\3\4"):
            with zipfile.ZipFile(io.BytesIO(data)) as zipped:
                if sum(info.file_size for info in zipped.infolist()) <= _MOST_BYTES:
                    return _members({name: zipped.read(name) for name in zipped.namelist()})
        if data[257:262] == b"ustar" or data.startswith((b"BZh", b"\xfd7zXZ")):
            with tarfile.open(fileobj=io.BytesIO(data)) as tar:
                if sum(member.size for member in tar) <= _MOST_BYTES:
                    opened = ((member.name, tar.extractfile(member)) for member in tar.getmembers())
                    return _members({name: one.read() if one else b"" for name, one in opened})
    if not re.search(rb"[\0-\6\16-\32]", data[:4096]):
        return data.decode(errors="surrogateescape")
    return f"<{len(data)} bytes with the digest {hashlib.sha256(data).hexdigest()[:12]}>"


def _members(members: dict[str, bytes]) -> str:
    def plain(data: bytes) -> str:  # one level, so that no archive unpacks without end
        return hashlib.sha256(data).hexdigest() if b"\0" in data else data.decode(errors="replace")

    return "\n".join(f"{name}\n{plain(members[name])}" for name in sorted(members))
