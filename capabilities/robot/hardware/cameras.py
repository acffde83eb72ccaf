"""A USB camera, read without pause so that its newest frame is always at hand."""

import math
import os
import threading
import time
from typing import Any

from numpy.typing import NDArray

from capd.capabilities.robot.hardware.settings import Camera
from capd.core import errors

try:
    import cv2
except ModuleNotFoundError as missing:
    raise errors.missing_extra("hardware", "A USB camera") from missing

_FIRST_FRAME_SECONDS = 5.0
_REOPEN_SECONDS = 0.2


class Feed:
    """A camera that fails is opened again, and meanwhile its last frame grows old."""

    def __init__(self, name: str, camera: Camera) -> None:
        self._camera = camera
        self._source = camera.source if isinstance(camera.source, int) else os.fspath(camera.source)
        self._newest: tuple[NDArray[Any], float] | None = None
        self._tried, self._closing = threading.Event(), threading.Event()
        os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
        cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
        self._thread = threading.Thread(target=self._run, name=f"camera {name}", daemon=True)
        self._thread.start()
        self._tried.wait(_FIRST_FRAME_SECONDS)
        if self._newest is None:
            self.close()
            raise errors.Unavailable(
                f"The camera {name!r} ({self._source}) gives no frame. Check that it is plugged "
                "in, that no other program has it, and that this user is in the group video."
            )

    def newest(self) -> tuple[NDArray[Any], float]:
        """The frame as the camera gave it, and its age in seconds."""
        assert self._newest is not None
        frame, taken = self._newest
        return frame, time.monotonic() - taken

    def as_rgb(self, frame: NDArray[Any]) -> NDArray[Any]:
        size = self._camera.width, self._camera.height
        if frame.shape[1::-1] != size:
            frame = cv2.resize(frame, size, interpolation=cv2.INTER_AREA)
        return cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)

    def close(self) -> None:
        self._closing.set()
        self._thread.join(1)

    def _run(self) -> None:
        while not self._closing.is_set():
            capture = cv2.VideoCapture(self._source)
            try:
                self._read_until_failure(capture)
            finally:
                capture.release()
                self._tried.set()
            self._closing.wait(_REOPEN_SECONDS)

    def _read_until_failure(self, capture: cv2.VideoCapture) -> None:
        # Two uncompressed streams do not fit through one USB hub.
        capture.set(cv2.CAP_PROP_FOURCC, cv2.VideoWriter.fourcc(*"MJPG"))
        capture.set(cv2.CAP_PROP_FRAME_WIDTH, self._camera.width)
        capture.set(cv2.CAP_PROP_FRAME_HEIGHT, self._camera.height)
        rate = capture.get(cv2.CAP_PROP_FPS)
        is_recording = os.path.isfile(str(self._source)) and 0 < rate < math.inf
        while capture.grab():
            taken = time.monotonic()
            decoded, frame = capture.retrieve()
            if decoded:
                self._newest = frame, taken
                self._tried.set()
            if self._closing.wait(1 / rate if is_recording else 0):
                return
