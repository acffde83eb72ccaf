"""The actions of `capd robot` for the emulator."""

import argparse
import contextlib
import os
import signal
from pathlib import Path

from capd.capabilities.robot.emulator import side
from capd.capabilities.robot.feetech import calibration
from capd.core import errors
from capd.core.limits import require_positive


def emulate(args: argparse.Namespace) -> None:
    try:
        from capd.capabilities.robot.emulator.bench import Bench, new_calibration
        from capd.capabilities.robot.emulator.server import Emulator
    except ModuleNotFoundError as error:
        raise errors.missing_extra("robot", "The emulator") from error

    link, file = Path(args.link).absolute(), Path(args.calibration)
    if link.is_symlink() and not link.exists() and os.readlink(link).startswith("/dev/pts/"):
        link.unlink()  # an emulator that was killed left it, and it leads nowhere
    if os.path.lexists(link) or link == file.absolute():
        raise errors.InvalidArgument(f"{link} exists already. Remove it, or choose another --link.")
    is_new = not os.path.lexists(file)
    arm = new_calibration() if is_new else calibration.load(file)
    bench = Bench(arm, args.scene)
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        signal.signal(number, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt), contextlib.ExitStack() as stack:
        try:
            log = stack.enter_context(open(args.log, "a")) if args.log else None
            for path in (link, file):
                path.parent.mkdir(parents=True, exist_ok=True)
            if is_new:
                with file.open("x") as written:
                    written.write(calibration.as_text(arm))
        except OSError as error:
            raise errors.InvalidArgument(
                f"{error.filename} cannot be written: {error.strerror}. Choose another path."
            ) from None
        emulator = stack.enter_context(contextlib.closing(Emulator(link, bench, log)))
        emulator.open()
        print(f'Emulating Robot.so101("{link}", calibration="{file.absolute()}")', flush=True)
        emulator.serve()


def fault(args: argparse.Namespace) -> None:
    require_positive("--count", args.count, whole=True)
    with contextlib.closing(side.line_to(args.port)) as line:
        line.ask("fault", fault=args.fault, servo=args.servo, count=args.count)
