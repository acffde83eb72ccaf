"""A camera's frame, as a policy wants it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from capd.harnesses.vla.mapping import ImageInput

_SMOOTH = Image.Resampling.BILINEAR


def prepare(frame: NDArray[Any], wanted: ImageInput) -> NDArray[Any]:
    if wanted.flip in ("vertical", "both"):
        frame = frame[::-1]
    if wanted.flip in ("horizontal", "both"):
        frame = frame[:, ::-1]
    if wanted.size and wanted.size != frame.shape[1::-1]:
        frame = np.asarray(_resized(Image.fromarray(frame), wanted.size, wanted.fit))
    if wanted.dtype == "float32":
        frame = frame.astype(np.float32) / 255
    return frame.transpose(2, 0, 1) if wanted.layout == "chw" else frame


def _resized(image: Image.Image, size: tuple[int, int], fit: str) -> Image.Image:
    if fit == "stretch":
        return image.resize(size, _SMOOTH)
    if fit == "crop":
        return ImageOps.fit(image, size, _SMOOTH)
    # Sizes and offsets round down, so that every pixel is where openpi's training put it.
    shrink = max(image.width / size[0], image.height / size[1])
    width, height = (max(int(side / shrink), 1) for side in image.size)
    padded = Image.new("RGB", size)
    corner = (size[0] - width) // 2, (size[1] - height) // 2
    padded.paste(image.resize((width, height), _SMOOTH), corner)
    return padded
