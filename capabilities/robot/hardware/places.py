"""Where an arm's driver, and an emulator's side channel, are found."""

import os

from capd.capabilities.robot.hardware import channel
from capd.core import errors

_PUBLIC = "arm"


def private_address(key: str) -> str:
    """A driver's address for the daemon that started it, and for that daemon's workers."""
    return channel.address("driver", key)


def public_addresses(port: str) -> list[str]:
    """A driver's addresses for the command line: by its port's name, and by the device's."""
    names = dict.fromkeys([channel.port_name(port), os.path.realpath(port)])
    return [channel.address(_PUBLIC, name) for name in names]


def every_public_address() -> list[str]:
    return channel.addresses(_PUBLIC)


def emulator_address(port: str) -> str:
    return channel.address("emulator", channel.port_name(port))


def driver_gone() -> errors.Error:
    return errors.Crashed(
        "The arm's driver has died, and the arm holds its last goal. clear_stop() starts another."
    )
