"""Cropping, scaling and encoding. All of it takes milliseconds, so it runs in a thread."""

import io
import struct

import numpy as np
import PIL.Image
import simplejpeg
from isal import isal_zlib
from numpy.typing import NDArray

from capd.capabilities.screen.backend import Box, Frame, Shot
from capd.core.image import Image


def is_ready(captured: Frame | Image, shot: Shot) -> bool:
    """Whether a backend's capture is just what is wanted."""
    return (
        isinstance(captured, Image)
        and captured.format == shot.format
        and (captured.width, captured.height) == (shot.width, shot.height)
        and shot.box == Box(0, 0, shot.width, shot.height)
    )


def develop(captured: Frame | Image, shot: Shot) -> Image:
    picture = _opened(captured)
    x, y, width, height = shot.box
    if shot.box != Box(0, 0, *picture.size):
        picture = picture.crop((x, y, x + width, y + height))
    if picture.size != (shot.width, shot.height):
        picture = picture.resize((shot.width, shot.height), PIL.Image.Resampling.HAMMING)
    data = picture.tobytes()
    rows = np.frombuffer(data, np.uint8).reshape(shot.height, shot.width * 3)
    if shot.format == "png":
        data = _png(rows)
    elif shot.format == "jpeg":
        data = simplejpeg.encode_jpeg(rows.reshape(shot.height, shot.width, 3), shot.quality)
    return Image(data, shot.width, shot.height, shot.format)


def as_png(raw: Image) -> Image:
    rows = np.frombuffer(raw.data, np.uint8).reshape(raw.height, raw.width * 3)
    return Image(_png(rows), raw.width, raw.height)


def _opened(captured: Frame | Image) -> PIL.Image.Image:
    size = (captured.width, captured.height)
    if isinstance(captured, Frame):
        return PIL.Image.frombytes("RGB", size, captured.data, "raw", "BGRX")
    if captured.format == "raw":
        return PIL.Image.frombytes("RGB", size, captured.data)
    return PIL.Image.open(io.BytesIO(captured.data), formats=["PNG", "JPEG"]).convert("RGB")


def _png(rows: NDArray[np.uint8]) -> bytes:
    height, stride = rows.shape
    filtered = np.empty((height, stride + 1), np.uint8)
    filtered[:, 0] = 2  # each row as its difference from the one above, which on a screen is small
    filtered[0, 1:] = rows[0]
    np.subtract(rows[1:], rows[:-1], out=filtered[1:, 1:])
    chunks = (
        b"IHDR" + struct.pack("!IIBBBBB", stride // 3, height, 8, 2, 0, 0, 0),
        b"IDAT" + isal_zlib.compress(filtered.data, 1),
        b"IEND",
    )
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack("!I", len(chunk) - 4) + chunk + struct.pack("!I", isal_zlib.crc32(chunk))
        for chunk in chunks
    )
