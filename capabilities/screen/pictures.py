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

_BAND = 64


def is_ready(captured: Frame | Image, shot: Shot) -> bool:
    """Whether a backend's capture is just what is wanted."""
    return (
        isinstance(captured, Image)
        and captured.format == shot.format
        and (captured.width, captured.height) == (shot.width, shot.height)
        and shot.box == Box(0, 0, shot.width, shot.height)
    )


def develop(captured: Frame | Image, shot: Shot) -> Image:
    x, y, width, height = shot.box
    if isinstance(captured, Frame) and (shot.width, shot.height) == (width, height):
        screen = np.frombuffer(captured.data, np.uint8).reshape(captured.height, captured.width, 4)
        pixels = screen[y : y + height, x : x + width]
        if pixels.shape[:2] == (height, width):  # unless the screen has just shrunk
            return _encoded(pixels, "BGRX", shot)
    picture = _opened(captured)
    if shot.box != Box(0, 0, *picture.size):
        picture = picture.crop((x, y, x + width, y + height))
    if picture.size != (shot.width, shot.height):
        picture = picture.resize((shot.width, shot.height), PIL.Image.Resampling.HAMMING)
    return _encoded(np.asarray(picture), "RGB", shot)


def as_png(raw: Image) -> Image:
    pixels = np.frombuffer(raw.data, np.uint8).reshape(raw.height, raw.width, 3)
    return Image(_png(pixels, "RGB"), raw.width, raw.height)


def _encoded(pixels: NDArray[np.uint8], layout: str, shot: Shot) -> Image:
    if shot.format == "png":
        data = _png(pixels, layout)
    elif shot.format == "jpeg":
        data = simplejpeg.encode_jpeg(np.ascontiguousarray(pixels), shot.quality, layout)
    else:
        data = np.dstack([pixels[..., layout.index(colour)] for colour in "RGB"]).tobytes()
    return Image(data, shot.width, shot.height, shot.format)


def _opened(captured: Frame | Image) -> PIL.Image.Image:
    size = (captured.width, captured.height)
    if isinstance(captured, Frame):
        return PIL.Image.frombytes("RGB", size, captured.data, "raw", "BGRX")
    if captured.format == "raw":
        return PIL.Image.frombytes("RGB", size, captured.data)
    return PIL.Image.open(io.BytesIO(captured.data), formats=["PNG", "JPEG"]).convert("RGB")


def _png(pixels: NDArray[np.uint8], layout: str) -> bytes:
    height, width, _ = pixels.shape
    deflater, deflated = isal_zlib.compressobj(1), []
    # A band stays in the processor's cache, and needs no fresh pages from the kernel.
    rows = np.empty((_BAND, 1 + 3 * width), np.uint8)
    rows[:, 0] = 2  # each row as its difference from the one above, which on a screen is small
    colours = rows[:, 1:].reshape(_BAND, width, 3)
    differences = np.empty((_BAND, *pixels.shape[1:]), np.uint8)
    for top in range(0, height, _BAND):
        band = pixels[top : top + _BAND]
        count = len(band)
        differences[0] = band[0] - pixels[top - 1] if top else band[0]
        np.subtract(band[1:], band[:-1], out=differences[1:count])
        for place, colour in enumerate("RGB"):
            colours[:count, :, place] = differences[:count, :, layout.index(colour)]
        deflated.append(deflater.compress(rows[:count].data))
    chunks = (
        b"IHDR" + struct.pack("!IIBBBBB", width, height, 8, 2, 0, 0, 0),
        b"IDAT" + b"".join(deflated) + deflater.flush(),
        b"IEND",
    )
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack("!I", len(chunk) - 4) + chunk + struct.pack("!I", isal_zlib.crc32(chunk))
        for chunk in chunks
    )
