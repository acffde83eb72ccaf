"""What a watcher sees of a robot. This runs in its worker."""

import contextlib

import numpy as np

from capd.capabilities.robot.episode import Episode
from capd.protos import watch_pb2 as pb

_LONGEST_SIDE = 640


def cameras(episode: Episode) -> bytes:
    """A GlanceResponse, with a pane for each camera.

    Only a simulator of ours is asked to draw, and only on the lockstep clock. Another backend's
    drawing may change its state, and on the live clock it would make steps late. Those show the
    frames that a caller was last sent.
    """
    draws = episode.backend._draws_harmlessly and episode.spec.clock != "live"
    response = pb.GlanceResponse()
    for camera in episode.spec.cameras:
        frame = episode.last_frames.get(camera)
        if draws:
            with contextlib.suppress(Exception):  # as a crash, it would cost the episode
                frame = episode.backend.render(camera)
        if frame is not None and frame.dtype == np.uint8 and frame.shape[2:] == (3,):
            every = -(-max(frame.shape) // _LONGEST_SIDE)
            frame = frame[::every, ::every]
            image = response.panes.add(title=camera).image
            image.format, image.data = "raw", frame.tobytes()
            image.height, image.width = frame.shape[:2]
    return response.SerializeToString()
