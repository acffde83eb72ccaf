"""Cropping, scaling and encoding. All of it takes milliseconds, so it runs in a thread."""

import io

import numpy as np
import PIL.Image
import simplejpeg
from numpy.typing import NDArray

from capd.capabilities.screen import png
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
    return Image(png.encode(pixels), raw.width, raw.height)


def _encoded(pixels: NDArray[np.uint8], layout: str, shot: Shot) -> Image:
    if shot.format == "png":
        data = png.encode(pixels)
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
