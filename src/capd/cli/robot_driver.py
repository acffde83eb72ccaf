"""The actions of `capd robot` that go through a driver. `stop` loads nothing heavy."""

import argparse
import contextlib
import json
import math
import secrets

from capd.capabilities.robot.hardware import places
from capd.capabilities.robot.hardware.channel import Line, Message
from capd.capabilities.robot.safety.limits import Safety
from capd.cli.printing import columns
from capd.core import errors

_JOG_SECONDS = 15.0
_PATIENCE_SECONDS = 1.0  # so that a driver that has frozen does not hold up the next one's stop


def stop(args: argparse.Namespace) -> None:
    reason = "someone ran capd robot stop"
    if args.port:
        _ask(args.port, "stop", reason=reason)
        print(f"Stopped {args.port}. To go on: capd robot clear {args.port}")
        return
    ports, silent = set(), 0
    for where in places.every_public_address():
        try:
            with contextlib.closing(Line([where], places.driver_gone())) as line:
                ports.add(line.ask("stop", reason=reason, seconds=_PATIENCE_SECONDS)["port"])
        except errors.Crashed:
            silent += 1
    for port in sorted(ports):
        print(f"Stopped {port}. To go on: capd robot clear {port}")
    if silent or not ports:
        what = "A driver did not answer" if silent else "No capd driver runs on this machine"
        raise errors.NotFound(f"{what}. If an arm is moving, cut its power.")


def clear(args: argparse.Namespace) -> None:
    _ask(args.port, "clear")
    print(f"{args.port} takes actions again.")


def status(args: argparse.Namespace) -> None:
    try:
        report = _ask(args.port, "status")
    except errors.NotFound:
        report = _read_directly(args)
    print(json.dumps(report, indent=2) if args.json else _table(report))


def jog(args: argparse.Namespace) -> None:
    from capd.capabilities.robot.feetech.so101 import So101
    from capd.capabilities.robot.hardware.driver import Driver
    from capd.capabilities.robot.hardware.pilot import Pilot
    from capd.capabilities.robot.hardware.travel import Travel
    from capd.capabilities.robot.so101.kinematics import JOINTS

    if args.joint not in JOINTS:
        raise errors.unknown("joint", args.joint, JOINTS)
    if not math.isfinite(args.degrees):
        raise errors.InvalidArgument(f"DEGREES is a finite number, not {args.degrees}.")
    at, pilot = JOINTS.index(args.joint), Pilot(So101(args.port, args.calibration), Safety())
    driver = Driver(pilot, args.port, secrets.token_hex(16), {})
    with driver.running():
        pilot.engage()
        start, space = pilot.reading.joints, pilot.guard.space
        pose, wanted = start.copy(), start[at] + math.radians(args.degrees)
        pose[at] = min(max(wanted, min(space.low[at], start[at])), max(space.high[at], start[at]))
        driver.go_to(Travel(pilot, pose, pilot.guard.reaching(start)), _JOG_SECONDS)
    limit = "" if pose[at] == wanted else ", which is its limit"
    print(f"{args.joint} is at {math.degrees(pilot.reading.joints[at]):.1f} degrees{limit}.")
    print(f"The arm holds there. To let it go limp: capd robot release {args.port}")


def _ask(port: str, order: str, **arguments: str) -> Message:
    absent = errors.NotFound(f"No capd driver has {port}. If the arm is moving, cut its power.")
    with contextlib.closing(Line(places.public_addresses(port), absent)) as line:
        return line.ask(order, seconds=10.0, **arguments)


def _read_directly(args: argparse.Namespace) -> Message:
    from capd.capabilities.robot.feetech.so101 import So101
    from capd.capabilities.robot.hardware.pilot import Pilot

    if not args.calibration:
        raise errors.InvalidArgument(
            f"No daemon has {args.port}, so reading it needs --calibration FILE."
        )
    pilot = Pilot(So101(args.port, args.calibration), Safety())
    with contextlib.closing(pilot.device):
        report = {**pilot.description(), **pilot.state(), "powered": pilot.device.powered()}
    plain: Message = json.loads(json.dumps(report, default=lambda array: array.tolist()))
    return plain


def _table(report: Message) -> str:
    parts, joints = report["parts"], report["joints"]
    scales = [math.degrees(1) if unit == "rad" else 1 for unit in joints["units"]]
    figures = {
        title: [value * scale for value, scale in zip(values, scales, strict=True)]
        for title, values in (
            ("position", parts["joints"]),
            ("low", joints["low"]),
            ("high", joints["high"]),
        )
    }
    for name, title, scale in (
        ("temperature", "C", 1),
        ("load", "load %", 100),
        ("voltage", "V", 1),
    ):
        if name in parts:
            figures[title] = [value * scale for value in parts[name]]
    rows = [["joint (degrees)", *figures]]
    for at, joint in enumerate(joints["names"]):
        rows.append([joint, *(f"{column[at]:z.1f}" for column in figures.values())])
    lines = [report["lost"]] if report["lost"] else columns(rows, gap="   ")
    if "pid" in report:
        priority = "real-time" if report["real_time"] else "ordinary"
        lines.append(
            f"Driver: pid {report['pid']}, at {report['control_hz']:g} Hz and {priority} priority. "
            f"{report['late_ticks']} of {report['ticks']} ticks were over a quarter period late."
        )
    else:
        lines.append(
            f"No driver has the arm. Its torque is {'on' if report['powered'] else 'off'}."
        )
    if stop := report["stopped"]:
        lines.append(f"Stopped: {stop['reason']}.")
    return "\n".join(lines)
