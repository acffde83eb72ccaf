"""The actions of `capd robot` that open an SO-101's bus themselves. None of them moves it."""

import argparse
import contextlib
import os
import select
import sys
from pathlib import Path

from capd.capabilities.robot.feetech import calibration, so101
from capd.capabilities.robot.feetech import registers as reg
from capd.capabilities.robot.feetech.bus import Bus
from capd.capabilities.robot.feetech.calibrating import Sweep
from capd.capabilities.robot.feetech.port import usb_ports
from capd.capabilities.robot.feetech.so101 import FACTORY_IDS
from capd.core import errors

_SCANNED_IDS = range(21)
_SAMPLE_SECONDS = 0.02


def scan(args: argparse.Namespace) -> None:
    if not args.port:
        if not (ports := usb_ports()):
            raise errors.NotFound(
                "There is no USB serial port. Plug in the arm's USB cable. A container needs the "
                "port given by --device."
            )
        print(*ports, "To list the servos on one: capd robot scan PORT", sep="\n")
        return
    with contextlib.closing(Bus(args.port, FACTORY_IDS)) as bus:
        found = {}
        for servo in _SCANNED_IDS:
            found.update(bus.read([servo], reg.FIRMWARE_MAJOR, reg.TEMPERATURE, patience=0))
        for servo, reply in found.items():
            model = "STS3215" if reply[reg.MODEL] == reg.STS3215 else f"model {reply[reg.MODEL]}"
            alarm = f", reports {reg.alarm_text(reply.alarms)}" if reply.alarms else ""
            print(
                f"{bus.name(servo)}: {model}, firmware {reply[reg.FIRMWARE_MAJOR]}."
                f"{reply[reg.FIRMWARE_MINOR]}, at tick {reply[reg.POSITION]}, "
                f"{reply[reg.VOLTAGE] / 10:.1f} V, {reply[reg.TEMPERATURE]} C{alarm}"
            )
        bus.require(FACTORY_IDS, found)


def release(args: argparse.Namespace) -> None:
    with contextlib.closing(Bus(args.port, FACTORY_IDS)) as bus:
        so101.release(bus, list(FACTORY_IDS))
    print("The torque is off.")


def calibrate(args: argparse.Namespace) -> None:
    path = Path(args.calibration)
    if path.exists() and not (args.force and path.is_file()):
        raise errors.InvalidArgument(f"{path} exists. Name another file, or add --force.")
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.touch()  # now, while nothing would be lost
        with contextlib.closing(Bus(args.port, FACTORY_IDS)) as bus:
            sweep = _measure(bus)
            draft.write_text(calibration.as_text(measured := sweep.result()))
            sweep.store(measured)
        draft.replace(path)
    except errors.Error:
        raise
    except OSError as error:
        raise errors.InvalidArgument(f"{path} cannot be written: {error.strerror}.") from None
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
    print(f"Saved in {path} and in the servos.")


def _measure(bus: Bus) -> Sweep:
    torques = bus.require(FACTORY_IDS, bus.read(FACTORY_IDS, reg.TORQUE, reg.TORQUE))
    if any(reply[reg.TORQUE] for reply in torques.values()):
        print("The arm is about to go limp. Hold it, and press Enter.", flush=True)
        _entered(None)
        so101.release(bus, list(FACTORY_IDS))
    print(
        "Put each joint in the middle of its range: the upper arm upright, the forearm and the "
        "gripper level and pointing ahead, the moving finger on top. Then press Enter.",
        flush=True,
    )
    _entered(None)
    sweep = Sweep(bus)
    print("Move each joint but wrist_roll to both of its ends. Then press Enter.", flush=True)
    while not _entered(_SAMPLE_SECONDS):
        travels = sweep.sample()
        if sys.stdout.isatty():
            print("\rTicks of travel:", *(f"{t:5}" for t in travels.values()), end=" ", flush=True)
    sweep.sample()
    return sweep


def _entered(seconds: float | None) -> bool:
    while select.select([0], [], [], seconds)[0]:
        if not (key := os.read(0, 1)):
            raise errors.WrongState("The input has ended, and nothing was saved. Use a terminal.")
        if key == b"\n":
            return True
    return False
