"""Frames into an H.264 file. The methods block."""

import asyncio
from collections.abc import Callable
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray


def pixel_format(height: int, width: int) -> str:
    """Players want the first, which halves the colours' resolution and so needs even sides."""
    return "yuv420p" if height % 2 == width % 2 == 0 else "yuv444p"


async def unhurried(work: Callable[..., None], *args: Any) -> None:
    """Runs it in a thread. A cancellation waits, so no file is closed under the encoder."""
    running = asyncio.ensure_future(asyncio.to_thread(work, *args))
    try:
        await asyncio.shield(running)
    finally:
        await asyncio.wait({running})


class Mp4:
    def __init__(self, path: Path, fps: float, keyframe_every: int) -> None:
        import av

        path.parent.mkdir(parents=True, exist_ok=True)
        self._file = av.open(str(path), "w", format="mp4", options={"movflags": "faststart"})
        options = {"crf": "20", "preset": "veryfast", "g": str(keyframe_every), "bf": "0"}
        rate = Fraction(fps).limit_denominator(1001)
        self._stream = self._file.add_stream("libx264", rate, options)
        self._frames = 0

    def add(self, pixels: NDArray[Any]) -> None:
        import av

        if not self._frames:
            self._stream.height, self._stream.width = pixels.shape[:2]
            self._stream.pix_fmt = pixel_format(*pixels.shape[:2])
        frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "rgb24")
        frame.pts = self._frames
        self._frames += 1
        self._file.mux(self._stream.encode(frame))

    def close(self) -> None:
        with self._file:
            if self._frames:
                self._file.mux(self._stream.encode())
