"""An episode's trace on disk: JSON lines, with bulk in blobs that are named by their content."""

import base64
import contextlib
import hashlib
import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from capd.core import errors
from capd.core.answer import Answer
from capd.evals import disk
from capd.evals.secrets import Secrets

TRACES = "traces"
BLOBS = "blobs"
_INLINE_TEXT = 16 * 1024
_INLINE_BINARY = 1024  # a file for each array of joint angles would cost more than the episode


def relative_path(episode_id: str) -> str:
    return f"{TRACES}/{episode_id}.jsonl"


def answer_lines(answer: Answer) -> Iterator[dict[str, Any]]:
    """The agent's own part of a trace."""
    if answer.tools:
        yield {"type": "tools", "tools": answer.tools}
    for message in answer.messages:
        yield {"type": "message", "message": message}
    for sequence in answer.sequences:
        yield {"type": "tokens", **vars(sequence)}
    yield {"type": "answer", "text": answer.text, "stop_reason": answer.stop_reason}


class TraceFile:
    """One trace being written. Its methods block."""

    def __init__(self, folder: Path, episode_id: str, secrets: Secrets) -> None:
        self._path = folder / relative_path(episode_id)
        self._blobs = folder / BLOBS
        self._secrets = secrets
        self._begun = False
        self._has_blobs = False

    def append(self, lines: Iterable[Mapping[str, Any]]) -> None:
        with self._path.open("ab" if self._begun else "wb") as file:
            self._begun = True
            file.writelines(disk.json_line(self._stored(line)) for line in lines)

    def finish(self) -> None:
        if self._has_blobs:
            disk.sync(self._blobs)
        disk.sync(self._path)

    def _stored(self, value: Any) -> Any:
        if isinstance(value, str):
            text = self._secrets.scrub(value)
            if len(text) <= _INLINE_TEXT:
                return text
            return {**self._blob(text.encode(errors="replace")), "text": True}
        if isinstance(value, bytes):
            if b"\0" not in value:
                with contextlib.suppress(UnicodeDecodeError):
                    return self._stored(value.decode())
            data = self._secrets.scrub_bytes(value)
            if len(data) <= _INLINE_BINARY:
                return {"$base64": base64.b64encode(data).decode()}
            return self._blob(data)
        if isinstance(value, float):
            return value if math.isfinite(value) else str(value)
        if isinstance(value, int | None):
            return value
        if isinstance(value, Mapping):
            # An extra $ keeps an agent's own key from passing for a blob.
            return {
                (f"${key}" if str(key).startswith("$") else str(key)): self._stored(item)
                for key, item in value.items()
            }
        return [self._stored(item) for item in value]

    def _blob(self, data: bytes) -> dict[str, Any]:
        name = hashlib.sha256(data).hexdigest()
        if not (self._blobs / name).exists():
            disk.replace(self._blobs / name, data)
        self._has_blobs = True
        return {"$blob": name, "size": len(data)}


def method_of(call: Mapping[str, Any]) -> str:
    """A call's RPC, without its service."""
    return str(call["method"]).rpartition(".")[2]


def read(folder: Path, episode_id: str) -> Iterator[dict[str, Any]]:
    def restore(value: dict[str, Any]) -> Any:
        if "$base64" in value:
            return base64.b64decode(value["$base64"])
        if "$blob" not in value:
            return {key.removeprefix("$"): item for key, item in value.items()}
        if not re.fullmatch(r"[0-9a-f]{64}", str(value["$blob"])):
            raise ValueError(f"{value['$blob']!r:.80} is not a blob's name")
        data = (folder / BLOBS / value["$blob"]).read_bytes()
        return data.decode() if value.get("text") else data

    try:
        with (folder / relative_path(episode_id)).open("rb") as file:
            for line in file:
                yield json.loads(line, object_hook=restore)
    except (OSError, ValueError) as error:
        raise errors.InvalidArgument(f"The trace of {episode_id} cannot be read: {error}") from None
