"""`capd init`."""

import argparse
import json
import os
import shlex
from importlib import resources
from pathlib import Path

from capd.core import errors

_TEMPLATES = {
    "env.py": "env.py.txt",
    "Dockerfile": "Dockerfile.txt",
    ".dockerignore": "dockerignore.txt",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder", metavar="DIR", type=Path, help="where to write env.py and a Dockerfile"
    )


def main(args: argparse.Namespace) -> int:
    folder: Path = args.folder
    env = folder / "env.py"
    name = json.dumps(folder.resolve().name.strip() or "environment")
    if os.path.lexists(env):
        raise errors.InvalidArgument(f"{env} exists, and was left alone. Choose another folder.")
    for file, template in _TEMPLATES.items():
        text = resources.files("capd.cli").joinpath("starter", template).read_text("utf-8")
        path = folder / file
        if os.path.lexists(path):
            print(f"{path} exists, and was left alone.")
            continue
        try:
            folder.mkdir(parents=True, exist_ok=True)
            with path.open("x", encoding="utf-8") as out:
                out.write(text.replace("ENVIRONMENT_NAME", name))
        except OSError as error:
            raise errors.InvalidArgument(f"{path} cannot be written: {error}.") from None
        print(f"Wrote {path}")
    print(f"\nTry it:\n\n  capd eval {shlex.quote(str(env))} --agent reference")
    print(f"\nMake it an image:\n\n  capd build {shlex.quote(str(folder))}")
    return 0
