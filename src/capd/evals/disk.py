"""Writes that survive a crash. They block, so they run in the writer's threads."""

import json
import os
import threading
from pathlib import Path


def json_line(value: object) -> bytes:
    """ASCII, so that no reader finds a line break inside it."""
    return json.dumps(value, allow_nan=False).encode() + b"\n"


def replace(path: Path, data: bytes) -> None:
    """A reader sees the old file or the new one. `sync` on its folder makes the change last."""
    draft = path.with_name(f".{path.name}.{threading.get_ident()}.tmp")
    try:
        with draft.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
