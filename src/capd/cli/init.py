"""capd init"""

import argparse
import json
import shlex
from importlib import resources
from pathlib import Path

from capd.core import errors


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", type=Path)


def main(args: argparse.Namespace) -> int:
    folder: Path = args.folder
    file = folder / "env.py"
    template = resources.files("capd.cli").joinpath("starter/env.py.txt").read_text("utf-8")
    name = json.dumps(folder.resolve().name.strip() or "environment")
    if file.exists():
        raise errors.InvalidArgument(f"{file} exists, and was left alone. Choose another folder.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with file.open("x", encoding="utf-8") as out:
            out.write(template.replace("ENVIRONMENT_NAME", name))
    except OSError as error:
        raise errors.InvalidArgument(f"{file} cannot be written: {error}.") from None
    print(f"Wrote {file}. Try it:\n\n  capd eval {shlex.quote(str(file))} --agent reference")
    return 0
