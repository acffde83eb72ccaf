"""Copies a task's root file system into the cache, from a folder, a tar or an engine's image."""

import asyncio
import os
import subprocess
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from capd.core import errors
from capd.core.engine import Engine
from capd.daemon.bases import stamps
from capd.daemon.bases.cache import Draft, Entry
from capd.daemon.digests import digest
from capd.daemon.sandbox.channel import wait_for_exit
from capd.daemon.sandbox.inside.plan import KERNELS, WORKSPACE
from capd.daemon.sandbox.layout import FOLDERS
from capd.daemon.sandbox.orders import Image

_IMAGE = "image:"
_STEP_SECONDS = 3600.0
_LEFT_OUT = [f"--exclude={start}{name}" for name in KERNELS for start in ("", "./", "/")]
# The user is root inside, with no power to override a mode.
_MODES = "u+rwX,ug-s"


@dataclass(frozen=True)
class Source:
    key: str
    """Changes when the contents do."""
    where: str
    """A path, or the id of an image."""
    engine: Engine | None = None
    env: dict[str, str] = field(default_factory=dict)
    workdir: str = ""


async def locate(rootfs: str, folder: Path, user: tuple[int, int]) -> Source:
    """`folder` is where a relative path starts."""
    if rootfs.startswith(_IMAGE):
        engine = await asyncio.to_thread(Engine.find)
        image = await engine.inspect(rootfs.removeprefix(_IMAGE))
        return Source(digest(image.id, user), image.id, engine, image.env, image.workdir)
    path = os.path.realpath(folder / os.path.expanduser(rootfs))
    if not os.path.exists(path):
        raise errors.NotFound(
            f'The task\'s rootfs {path} does not exist. Name a folder, a tar or "image:NAME". '
            "A relative path starts at the environment file's folder."
        )
    stamp = await asyncio.to_thread(stamps.of_tree if os.path.isdir(path) else stamps.of_path, path)
    return Source(digest(path, stamp, user), path)


async def unpack(source: Source, draft: Draft, user: tuple[int, int]) -> Entry:
    tar, root = draft.folder / "files.tar", draft.layer
    if source.engine:
        await source.engine.export(source.where, tar)
    elif os.path.isdir(source.where):
        pack = ["-C", source.where, "--one-file-system", "--anchored", *_LEFT_OUT, "."]
        await _run("tar", "--sparse", "--force-local", "-cf", tar, *pack)
    archive = tar if tar.exists() else source.where
    options = ["--no-same-owner", "--preserve-permissions", "--delay-directory-restore"]
    await _run(
        "tar", "--force-local", "-xf", archive, "-C", root, *options, "--anchored", *_LEFT_OUT
    )
    await asyncio.to_thread(tar.unlink, missing_ok=True)
    await _run("chmod", "-R", _MODES, root)
    if user[0] != os.geteuid():
        await _run("chown", "-hR", f"+{user[0]}:+{user[1]}", root)
    if not any(os.path.lexists(root / name) for name in ("bin", "usr")):
        raise errors.BadEnvironment(
            f"The rootfs {source.where} has no /bin or /usr at its top. Give a whole system, as "
            "`docker export` writes one (`docker save` writes something else)."
        )
    return await draft.publish(
        source.key,
        int((await _run("du", "-s", "--block-size=1", root)).split()[0]),
        env=source.env,
        workdir=next((d for d in (source.workdir, WORKSPACE) if _is_folder(root, d)), None),
        links=sorted(_links(root)),
    )


def image_of(entry: Entry) -> Image:
    record = entry.record
    return Image(entry.layer, record["env"], record["workdir"], frozenset(record["links"]))


def _is_folder(root: Path, path: str) -> bool:
    """Whether it is one below the root, with no link on the way."""
    inside = f"{root}{path}"
    return path.startswith("/") and os.path.realpath(inside) == inside and os.path.isdir(inside)


def _links(root: Path) -> set[str]:
    paths = {str(parent) for path in FOLDERS for parent in (Path(path), *Path(path).parents)}
    return {path for path in paths if os.path.islink(f"{root}{path}")}


async def _run(*argv: str | Path) -> str:
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
        pidfd = os.pidfd_open(process.pid)
        try:
            await wait_for_exit(pidfd, _STEP_SECONDS)
        finally:
            os.close(pidfd)
            process.kill()
            await asyncio.to_thread(process.wait)
        output.seek(0)
        said = output.read(2000).decode(errors="replace").strip()
    if process.returncode:
        raise errors.FileError(f"The task's rootfs cannot be copied. {argv[0]} said: {said}")
    return said
