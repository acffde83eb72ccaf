"""capd robot: a physical arm from the command line. Each action is in a `robot_*` module."""

import argparse
import pkgutil

from capd.capabilities.robot.choices import SCENES
from capd.core import errors

_FAULTS = ("lose", "corrupt", "dead", "overheat", "overload", "freeze", "unplug", "none")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(metavar="ACTION", required=True)

    def action(module: str, name: str, summary: str) -> argparse.ArgumentParser:
        command = actions.add_parser(name, help=summary, description=f"{summary.capitalize()}.")
        command.set_defaults(run=f"capd.cli.robot_{module}:{name}")
        if name != "emulate":
            optional = "?" if name in ("scan", "stop") else None
            command.add_argument("port", metavar="PORT", nargs=optional)
        return command

    action("bus", "scan", "list the USB serial ports, or the servos on one")
    calibrate = action("bus", "calibrate", "measure an SO-101 as you move it by hand")
    calibrate.add_argument("--calibration", required=True, metavar="FILE", help="to write")
    calibrate.add_argument("--force", action="store_true", help="replace that file")
    status = action("driver", "status", "show the joints, and whether the arm is stopped")
    status.add_argument("--calibration", metavar="FILE", help="needed unless a daemon has the arm")
    status.add_argument("--json", action="store_true", help="print JSON, in radians")
    jog = action("driver", "jog", "turn one joint slowly, within the safety limits")
    jog.add_argument("joint", metavar="JOINT")
    jog.add_argument("degrees", type=float, metavar="DEGREES", help="how far, such as 10 or -10")
    jog.add_argument("--calibration", required=True, metavar="FILE")
    action("driver", "stop", "hold an arm where it is, or with no port every arm here")
    action("driver", "clear", "end a stop")
    action("bus", "release", "turn the torque off, so that the arm goes limp")
    emulate = action("emulator", "emulate", "serve an emulated SO-101 on a pty")
    emulate.add_argument("--link", required=True, metavar="PORT", help="the port to make")
    emulate.add_argument(
        "--calibration", required=True, metavar="FILE", help="to make, or to follow if it exists"
    )
    emulate.add_argument("--scene", choices=SCENES, default="empty")
    emulate.add_argument("--log", metavar="FILE", help="append each packet, as a line of JSON")
    fault = action("emulator", "fault", "make something go wrong in an emulator")
    fault.add_argument("fault", choices=_FAULTS)
    fault.add_argument("--servo", type=int, metavar="ID", help="default: all")
    fault.add_argument("--count", type=int, default=1, help="replies to lose or corrupt (1)")


def main(args: argparse.Namespace) -> int:
    try:
        run = pkgutil.resolve_name(args.run)
    except ModuleNotFoundError as error:
        extra = "robot" if "emulator" in args.run else "hardware"
        raise errors.missing_extra(extra, "This command") from error
    run(args)
    return 0
