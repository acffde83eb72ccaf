"""`capd build`."""

import argparse
import asyncio
import json
import re
import shlex
import subprocess
import sys
import urllib.parse
from importlib import metadata
from pathlib import Path

from capd.core import errors
from capd.core.engine import Engine, checked_name, flags_in

_TARGETS = ("shell", "browser", "desktop", "robot", "full")
_FLAGS_VARIABLE = "CAPD_BUILD_FLAGS"
_FROM = re.compile(r"^\s*(?i:FROM)\s+(?:--\S+\s+)*(?:localhost/)?capd(?::(\S+))?(?:\s|$)", re.M)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "A base that is missing is built first, from the checkout that capd was installed from. "
        f"$CAPD_ENGINE names the engine, and ${_FLAGS_VARIABLE} adds flags to its `build`."
    )
    what = parser.add_mutually_exclusive_group()
    what.add_argument(
        "folder",
        metavar="DIR",
        nargs="?",
        type=Path,
        help="a folder with a Dockerfile (default: this one)",
    )
    what.add_argument(
        "--base", choices=_TARGETS, help="build, or bring up to date, capd's own image capd:BASE"
    )
    parser.add_argument(
        "-t", "--tag", metavar="NAME", help="the image's name (default: the folder's, or capd:BASE)"
    )


def main(args: argparse.Namespace) -> int:
    flags = flags_in(_FLAGS_VARIABLE)
    if args.base:
        tag = checked_name(args.tag or f"capd:{args.base}")
        built = _build_base(Engine.find(), args.base, tag, flags)
    else:
        folder = (args.folder or Path()).expanduser()
        bases = _bases_of(folder)
        tag = checked_name(args.tag or _name_for(folder))
        engine = Engine.find()
        missing = [base for base in bases if not _holds(engine, f"capd:{base}")]
        built = all(_build_base(engine, base, f"capd:{base}", flags) for base in missing)
        built = built and _build(engine, folder, folder / "Dockerfile", tag, flags)
    if built:
        print(f"Built {tag}. Try it:\n\n  capd eval image:{tag} --agent reference")
    return 0 if built else 1


def _bases_of(folder: Path) -> list[str]:
    """The targets of capd's own image that the folder's Dockerfile starts from."""
    if not folder.is_dir():
        hint = f"Name its folder: {folder.parent}" if folder.exists() else "`capd init` makes one"
        raise errors.InvalidArgument(f"{folder} is not a folder. {hint}.")
    file = folder / "Dockerfile"
    try:
        text = file.read_text("utf-8-sig", "replace")
    except OSError as error:
        raise errors.InvalidArgument(
            f"{file} cannot be read: {error.strerror}. Two lines make one:\n\n"
            "  FROM capd:shell\n  COPY . /env\n\n"
            f"For capd's own image, run: capd build --base {'|'.join(_TARGETS)}"
        ) from None
    return list(dict.fromkeys(tag or "latest" for tag in _FROM.findall(text) if "$" not in tag))


def _name_for(folder: Path) -> str:
    return "-".join(re.findall(r"[a-z0-9]+", folder.resolve().name.lower()))[:100] or "environment"


def _holds(engine: Engine, name: str) -> bool:
    try:
        asyncio.run(engine.inspect(name))
    except errors.NotFound:
        return False
    return True


def _build_base(engine: Engine, target: str, tag: str, flags: list[str]) -> bool:
    if target not in _TARGETS:
        raise errors.unknown("base image", tag, [f"capd:{known}" for known in _TARGETS])
    if (checkout := _checkout()) is None:
        raise errors.NotFound(
            f"{tag} is on no registry, and is built from capd's repository. Clone that, and run "
            f"there:\n\n  capd build --base {target}"
        )
    print(f"Building {tag} from {checkout}. The first time takes minutes.", file=sys.stderr)
    return _build(
        engine, checkout, checkout / "docker/Dockerfile", tag, [f"--target={target}", *flags]
    )


def _checkout() -> Path | None:
    """The one that capd runs from, was installed from, or is called in."""
    places = [*Path(__file__).resolve().parents[3:4]]
    try:
        origin = json.loads(metadata.distribution("capd").read_text("direct_url.json") or "{}")
    except metadata.PackageNotFoundError:
        origin = {}
    if (url := urllib.parse.urlsplit(origin.get("url", ""))).scheme == "file":
        places.append(Path(urllib.parse.unquote(url.path)))
    for place in (*places, Path.cwd()):
        if (place / "docker/Dockerfile").is_file() and (place / "src/capd").is_dir():
            return place
    return None


def _build(engine: Engine, context: Path, file: Path, tag: str, flags: list[str]) -> bool:
    keep_health_check = ["--format=docker"] if engine.is_podman else []
    command = [*engine.command, "build", *keep_health_check, f"--file={file.absolute()}"]
    command += [f"--tag={tag}", *engine.limit_flags(), *flags, str(context.absolute())]
    if status := subprocess.run(command, stdout=2).returncode:
        print(f"capd: `{shlex.join(command)}` failed with status {status}.", file=sys.stderr)
    return status == 0
