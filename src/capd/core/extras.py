"""The command that installs one of capd's extras beside this very copy of it."""

import importlib.metadata
import importlib.util
import json
import shlex
import sys
from pathlib import Path
from urllib.parse import unquote, urlsplit


def install_line(extra: str) -> str:
    """It never asks an index for the name capd, which is not ours there."""
    if importlib.util.find_spec("pip"):
        installer = [sys.executable, "-m", "pip", "install"]
    else:
        installer = ["uv", "pip", "install", "--python", sys.executable]
    return shlex.join([*installer, *_wanted(extra)])


def _wanted(extra: str) -> list[str]:
    try:
        installed = importlib.metadata.distribution("capd")
    except importlib.metadata.PackageNotFoundError:
        return [f"PATH/TO/THE/CLONE[{extra}]"]
    origin = json.loads(installed.read_text("direct_url.json") or "{}")
    clone = Path(unquote(urlsplit(origin.get("url", "")).path))
    if origin.get("dir_info", {}).get("editable") and clone.is_dir():
        return ["-e", f"{clone}[{extra}]"]
    # A copy may have outlived its clone, or differ from it by now.
    listed = (line.partition(";") for line in installed.requires or ())
    return [name.strip() for name, _, marker in listed if extra in shlex.split(marker)]
