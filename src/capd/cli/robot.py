"""`capd robot`: a physical arm from the command line. Each action is in a `robot_*` module."""

import argparse
import pkgutil

from capd.capabilities.robot.choices import SCENES
from capd.cli import flags
from capd.core import errors

_FAULTS = ("lose", "corrupt", "dead", "overheat", "overload", "freeze", "unplug", "none")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(metavar="ACTION", required=True)

    def action(module: str, name: str, summary: str) -> argparse.ArgumentParser:
        command = flags.add_action(actions, name, summary)
        command.set_defaults(run=f"capd.cli.robot_{module}:{name}")
        if name != "emulate":
            optional = "?" if name in ("scan", "stop") else None
            command.add_argument(
                "port", metavar="PORT", nargs=optional, help="such as /dev/ttyACM0"
            )
        return command

    action("bus", "scan", "list the USB serial ports, or the servos on one")
    calibrate = action("bus", "calibrate", "measure an SO-101 as you move it by hand")
    flags.add(calibrate, "--calibration", required=True, help="where to write it")
    calibrate.add_argument("--force", action="store_true", help="replace that file")
    status = action("driver", "status", "show the joints, and whether the arm is stopped")
    flags.add(status, "--calibration", help="needed unless a daemon has the arm")
    flags.add(status, "--json", help="print the result as JSON, in radians")
    jog = action("driver", "jog", "turn one joint slowly, within the safety limits")
    jog.add_argument("joint", metavar="JOINT", help="a name from `capd robot status`")
    jog.add_argument("degrees", type=float, metavar="DEGREES", help="how far, such as 10 or -10")
    flags.add(jog, "--calibration", required=True)
    action("driver", "stop", "hold an arm where it is, or with no port every arm here")
    action("driver", "clear", "end a stop")
    action("bus", "release", "turn the torque off, so that the arm goes limp")
    emulate = action("emulator", "emulate", "serve an emulated SO-101 on a pty")
    emulate.add_argument("--link", required=True, metavar="PORT", help="the port to make")
    flags.add(emulate, "--calibration", required=True, help="to make, or to follow if it exists")
    emulate.add_argument("--scene", choices=SCENES, default="empty", help="default: %(default)s")
    emulate.add_argument("--log", metavar="FILE", help="append each packet, as a line of JSON")
    fault = action("emulator", "fault", "make something go wrong in an emulator")
    fault.add_argument("fault", choices=_FAULTS, help="none ends a fault")
    fault.add_argument("--servo", type=int, metavar="ID", help="the one at fault (default: all)")
    fault.add_argument(
        "--count", type=int, default=1, metavar="N", help="replies to lose or corrupt (default: 1)"
    )


def main(args: argparse.Namespace) -> int:
    try:
        run = pkgutil.resolve_name(args.run)
    except ModuleNotFoundError as error:
        extra = "robot" if "emulator" in args.run else "hardware"
        raise errors.missing_extra(extra, "This command") from error
    run(args)
    return 0
