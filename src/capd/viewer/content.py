"""A trace's values as the page takes them: text of a bounded length, and links to pictures."""

import json
import re
from typing import Any, TypeAlias

from capd.core import errors
from capd.viewer import pictures
from capd.viewer.stored import Blob

Json: TypeAlias = dict[str, Any]

_ESCAPES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)")
_BRIEF = 300
_FIELDS = 4000


class Content:
    def __init__(self, blobs_at: str | None, most_text: int = 32_000, served: bool = True) -> None:
        """`blobs_at` is the address of the run's blobs. With None, pictures are left out."""
        self._blobs_at = blobs_at
        self._most_text = most_text
        self._served = served
        self.linked: dict[str, tuple[Blob, int]] = {}
        """By address: each picture that is in a blob, and its width if it is raw."""

    def block(self, style: str, value: object, label: str = "") -> list[Json]:
        """One block of text, or none if it is empty."""
        if value in (None, "", b""):
            return []
        block: Json = {"style": style, "label": label}
        text = text_of(value, 4 * self._most_text + 4)
        if len(text) > self._most_text:
            block["cut"] = True
            if isinstance(value, Blob) and self._blobs_at and self._served:
                block["whole"] = f"{self._blobs_at}/{value.name}"
        return [block | {"text": without_escapes(text[: self._most_text])}]

    def image(self, image: Json) -> Json | None:
        """For an Image message. None if the trace does not keep its pixels."""
        width, height = int(image.get("width", 0)), int(image.get("height", 0))
        picture = self.picture(image.get("data"), width if image.get("format") == "raw" else 0)
        return picture and picture | {"width": width, "height": height}

    def picture(self, data: object, raw_width: int = 0) -> Json | None:
        """Nothing is ever fetched from an address that the trace names."""
        if self._blobs_at is None:
            return None
        try:
            if isinstance(data, Blob):
                if not raw_width:
                    start = data.read(256)  # of a data URL, whole groups of base64 are needed
                    pictures.servable(start[: start.find(b",") + 1 + 64])
                address = f"{self._blobs_at}/{data.name}/picture?width={raw_width}"
                self.linked[address] = data, raw_width
                return {"src": address}
            if isinstance(data, str | bytes):
                file = data.encode(errors="replace") if isinstance(data, str) else data
                return {"src": pictures.data_url(*pictures.servable(file, raw_width))}
        except errors.Error:
            pass
        return None


def text_of(value: object, most: int = -1) -> str:
    """Of a blob, only `most` bytes are read."""
    if isinstance(value, Blob):
        if not value.is_text:
            return f"({value.size:,} bytes that are not text)"
        try:
            return value.read(most).decode(errors="replace")
        except errors.Error as error:
            return f"({error})"
    if isinstance(value, bytes):
        if b"\0" in value:
            return f"({len(value):,} bytes that are not text)"
        return value.decode(errors="replace")
    return value if isinstance(value, str) else as_json(value)


def without_escapes(text: str) -> str:
    """A terminal's colours and cursor moves would show as litter."""
    return _ESCAPES.sub("", text)


def as_json(value: object, indent: int | None = None) -> str:
    return json.dumps(value, ensure_ascii=False, indent=indent, default=_stand_in)


def fields_text(value: object) -> str:
    """Indented if that leaves it short."""
    text = as_json(value)
    return _cut(text if len(text) > _FIELDS // 2 else as_json(value, 2), _FIELDS)


def brief(value: object) -> str:
    """On one line. A mapping reads as `name=value`."""
    if isinstance(value, dict):
        text = "  ".join(f"{key}={as_json(item)}" for key, item in value.items())
    else:
        text = text_of(value, 4 * _BRIEF)
    return _cut(text.replace("\n", " "), _BRIEF)


def _cut(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most]}…"


def _stand_in(value: object) -> str:
    if isinstance(value, Blob):
        return f"({value.size:,} bytes)"
    return _cut(text_of(value), _BRIEF) if isinstance(value, bytes) else str(value)
