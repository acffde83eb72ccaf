"""The driver's process: a worker of the daemon, which lives as long as the daemon does."""

import contextlib
import os
import socket
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from capd.capabilities.robot import orders
from capd.capabilities.robot.emulator.side import is_emulated
from capd.capabilities.robot.hardware.device import Device
from capd.capabilities.robot.hardware.driver import Driver
from capd.capabilities.robot.hardware.pilot import Pilot
from capd.capabilities.robot.hardware.settings import ArmSettings
from capd.capabilities.robot.spaces import Floats
from capd.core import blame, errors, frames, plugins


def drive(folder: Path, settings: ArmSettings, daemon: socket.socket) -> None:
    """It answers the daemon's one frame by saying whether the arm is usable."""
    frames.receive(daemon)
    os.chdir(folder)
    with contextlib.ExitStack() as stack:
        try:
            driver, park = stack.enter_context(_started(settings))
        except Exception as error:
            if not isinstance(error, errors.Error):
                error = errors.Crashed(f"The arm's driver cannot start: {blame.describe(error)}")
            frames.send(daemon, *orders.refusal(error))
            return
        frames.send(daemon, orders.DONE)
        driver.serve(park, settings.release)


@contextlib.contextmanager
def _started(settings: ArmSettings) -> Iterator[tuple[Driver, Floats | None]]:
    kind = settings.device
    make: Any = plugins.load("arms", kind) if isinstance(kind, str) else kind
    port = os.path.abspath(os.path.expanduser(settings.port))
    device = make(settings.port if "://" in settings.port else port, **settings.options)
    if not isinstance(device, Device):
        raise errors.InvalidArgument(f"An arm is a subclass of Device, and {kind!r:.80} is not.")
    pilot = Pilot(device, settings.safety)
    facts = {"emulated": is_emulated(port)}
    driver = Driver(pilot, port, settings.key, facts)
    with driver.running():
        if settings.needs_scene_cameras and not facts["emulated"]:
            raise errors.InvalidArgument(
                f"{port} is a real arm, so each camera needs its device: "
                'cameras={"front": "/dev/video0"}.'
            )
        yield driver, _park(settings, pilot)


def _park(settings: ArmSettings, pilot: Pilot) -> Floats | None:
    if settings.park is None:
        return None
    park, space = np.array(settings.park, float), pilot.guard.space
    if park.shape != space.shape or (park < space.low).any() or (park > space.high).any():
        raise errors.InvalidArgument(
            f"park gives {', '.join(space.names)}, from {space.low.round(2).tolist()} to "
            f"{space.high.round(2).tolist()}. It cannot be {park.tolist()}."
        )
    return park
