"""The driver's process: a worker of the daemon, which lives as long as the daemon does."""

import contextlib
import json
import os
import socket
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from capd.capabilities.robot import orders
from capd.capabilities.robot.emulator.side import is_emulated
from capd.capabilities.robot.hardware.device import Device
from capd.capabilities.robot.hardware.driver import Driver
from capd.capabilities.robot.hardware.pilot import Pilot, Stop
from capd.capabilities.robot.hardware.settings import ArmSettings
from capd.capabilities.robot.safety.guard import Floats
from capd.core import blame, errors, frames, plugins

if TYPE_CHECKING:
    from capd.capabilities.robot.capability import Robot


def drive(robot: "Robot", daemon: socket.socket) -> None:
    """The daemon's one frame holds its folder. The answer says whether the arm is usable."""
    settings = robot._arm
    assert settings is not None
    start = json.loads(frames.receive(daemon) or b"")
    os.chdir(start["folder"])
    with contextlib.ExitStack() as stack:
        try:
            driver, park = stack.enter_context(_started(settings, start["stopped"]))
        except Exception as error:
            if not isinstance(error, errors.Error):
                error = errors.Crashed(f"The arm's driver cannot start: {blame.describe(error)}")
            frames.send(daemon, orders.refusal(error))
            return
        frames.send(daemon, orders.DONE)
        driver.serve(park, settings.release)


@contextlib.contextmanager
def _started(settings: ArmSettings, stopped: str) -> Iterator[tuple[Driver, Floats | None]]:
    kind = settings.device
    make: Any = plugins.load("arms", kind) if isinstance(kind, str) else kind
    port = os.path.abspath(os.path.expanduser(settings.port))
    device = make(settings.port if "://" in settings.port else port, **settings.options)
    if not isinstance(device, Device):
        raise errors.InvalidArgument(f"An arm is a subclass of Device, and {kind!r:.80} is not.")
    pilot = Pilot(device, settings.safety)
    if stopped:
        pilot.stop(Stop(stopped, fault=True))
    facts = {"emulated": is_emulated(port), "folder": os.getcwd()}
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
