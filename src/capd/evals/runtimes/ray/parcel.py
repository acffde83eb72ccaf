"""The files that a node needs, as one archive. They keep their absolute paths, beneath a root."""

import io
import os
import tarfile
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from capd.core import errors
from capd.core.limits import MIB
from capd.evals.folder import EPISODES, PLAN

MAX_BYTES = 512 * MIB
_MAX_FILES = 200_000


def pack(folders: Iterable[Path], files: Iterable[Path], without: Collection[Path]) -> bytes:
    """Takes resolved paths. Blocks."""
    chosen: dict[Path, None] = dict.fromkeys(files)
    archive = io.BytesIO()
    try:
        for folder in dict.fromkeys(folders):
            chosen.update(dict.fromkeys(_measured(folder, without)))
        with tarfile.open(fileobj=archive, mode="w") as tar:
            for path in sorted(chosen):
                tar.add(
                    path, str(path.relative_to(path.anchor)), recursive=False, filter=_ownerless
                )
    except OSError as error:
        raise errors.InvalidArgument(
            f"{error.filename} cannot be sent to Ray's nodes: {error.strerror}. Give the "
            "environment and the agent folders that hold only their own files."
        ) from None
    return archive.getvalue()


def unpack(parcel: bytes, root: Path) -> None:
    with tarfile.open(fileobj=io.BytesIO(parcel)) as tar:
        # It comes from the caller whose code this process runs, and modes and links must be kept.
        tar.extraction_filter = lambda member, path: member
        tar.extractall(root)


def beneath(root: Path, path: Path) -> Path:
    return root / path.relative_to(path.anchor)


def _measured(folder: Path, without: Collection[Path]) -> Iterator[Path]:
    sizes, total = Counter[str](), 0
    for count, path in enumerate(_walk(folder, without, top=True)):
        size = path.lstat().st_size
        sizes[path.relative_to(folder).parts[0]] += size
        if (total := total + size) > MAX_BYTES or count > _MAX_FILES:
            raise errors.LimitExceeded(
                f"{folder} is sent to Ray's nodes, and holds more than {MAX_BYTES // MIB} MiB or "
                f"{_MAX_FILES:,} files, much of it in {sizes.most_common(1)[0][0]}. Move that out, "
                "or put it on the nodes and link to it."
            )
        yield path


def _walk(folder: Path, without: Collection[Path], top: bool = False) -> Iterator[Path]:
    """What lies deeper is all kept: a workspace may well hold a repository."""
    for path in folder.iterdir():
        if path in without or (top and (path.name[0] == "." or path.name == "__pycache__")):
            continue
        if path.is_symlink() or path.is_file():
            yield path
        elif path.is_dir() and not _is_run(path) and not (top and _holds(path, "pyvenv.cfg")):
            yield path
            yield from _walk(path, without)


def _is_run(folder: Path) -> bool:
    return _holds(folder, PLAN) and _holds(folder, EPISODES)


def _holds(folder: Path, name: str) -> bool:
    return os.path.exists(folder / name)


def _ownerless(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member
