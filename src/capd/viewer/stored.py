"""A run's files. A run may come from anyone, so none of its names or links may lead out of it."""

import base64
import json
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from capd.core import errors
from capd.evals import traces

Line: TypeAlias = dict[str, Any]


def inside(folder: Path, name: str) -> Path:
    """The plain file `name` of a run."""
    path = Path(os.path.realpath(folder / name))
    if not (path.is_relative_to(os.path.realpath(folder)) and os.path.isfile(path)):
        raise errors.NotFound(f"The run in {folder} has no file {name!r:.200} of its own.")
    return path


@dataclass(frozen=True)
class Blob:
    """A large value that has not been read yet."""

    folder: Path
    name: str
    size: int = 0
    is_text: bool = False

    @property
    def path(self) -> Path:
        if not re.fullmatch(r"[0-9a-f]{64}", self.name):
            raise errors.NotFound(f"{self.name!r:.80} is not a blob's name.")
        return inside(self.folder, f"{traces.BLOBS}/{self.name}")

    def read(self, count: int = -1) -> bytes:
        try:
            with self.path.open("rb") as file:
                return file.read(count)
        except OSError as error:
            raise errors.FileError(f"A blob cannot be read: {error.strerror}.") from None


def read_trace(folder: Path, episode_id: str) -> list[Line]:
    """Unlike `Run.trace` it leaves blobs unread, and what cannot be read becomes a `gap` line."""

    def restore(value: Line) -> Any:
        if "$base64" in value:
            return base64.b64decode(value["$base64"])
        if "$blob" in value:
            return Blob(folder, str(value["$blob"]), int(value["size"]), "text" in value)
        return {key.removeprefix("$"): item for key, item in value.items()}

    try:
        data = inside(folder, traces.relative_path(episode_id)).read_bytes()
    except (errors.NotFound, OSError) as error:
        return [{"type": "gap", "error": f"The trace cannot be read. {error}"}]
    lines: list[Line] = []
    for number, text in enumerate(data.split(b"\n"), 1):
        if not text.strip():
            continue
        try:
            line = json.loads(text, object_hook=restore)
        except (ValueError, TypeError, KeyError, RecursionError):
            line = None
        if not isinstance(line, dict):
            line = {"type": "gap", "error": f"Line {number} of the trace is damaged."}
        lines.append(line)
    return lines


def with_blobs(value: Any) -> Any:
    """`value` with its blobs read in."""
    if isinstance(value, Blob):
        return value.read().decode(errors="replace") if value.is_text else value.read()
    if isinstance(value, dict):
        return {key: with_blobs(item) for key, item in value.items()}
    return [with_blobs(item) for item in value] if isinstance(value, list) else value
