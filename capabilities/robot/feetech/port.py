"""The serial port, opened for one program alone, in the form that the vendor's SDK drives."""

import array
import contextlib
import errno
import fcntl
import grp
import os
import select
import stat
import termios
import time
from pathlib import Path

from capd.capabilities.robot.feetech.registers import BAUD
from capd.core import errors

try:
    import serial
except ModuleNotFoundError as missing:
    raise errors.missing_extra("hardware", "A physical arm") from missing

_TIOCGEXCL = 0x80045440
_PTY_MAJORS = range(136, 144)
_WRITE_SECONDS = 0.1


class Port:
    """The SDK's own port spins while it waits, and by a clock that can be set back."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.is_using = False
        self._deadline = 0.0
        self._serial = _open(path)

    def expect(self, seconds: float) -> None:
        """Replies are awaited for this long from now."""
        self._deadline = time.monotonic() + seconds

    def isPacketTimeout(self) -> bool:
        # What has come is read however late this process looks, but not a flood without end.
        late = time.monotonic() - self._deadline
        return late > 0 and (late > _WRITE_SECONDS or not self._serial.in_waiting)

    def readPort(self, length: int) -> bytes:
        select.select([self._serial], [], [], max(self._deadline - time.monotonic(), 0))
        return self._serial.read(length)

    def writePort(self, packet: list[int]) -> int | None:
        return self._serial.write(bytes(packet))

    def clearPort(self) -> None:
        self._serial.reset_input_buffer()

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._serial.close()


def usb_ports() -> list[str]:
    return sorted(str(path) for name in ("ttyACM*", "ttyUSB*") for path in Path("/dev").glob(name))


def _open(path: str) -> serial.Serial:
    try:
        found = os.stat(path)
        if not stat.S_ISCHR(found.st_mode):
            raise OSError(errno.ENOTTY, "")
        # A pty's other end keeps it open too, and would keep a TIOCEXCL after this process died.
        is_pty = os.major(found.st_rdev) in _PTY_MAJORS
        if not is_pty and _users(path):
            raise OSError(errno.EBUSY, "")
        port = serial.Serial(path, BAUD, timeout=0, write_timeout=_WRITE_SECONDS, exclusive=True)
    except (OSError, termios.error, ValueError) as error:
        raise _refusal(path, error) from None
    taken = array.array("i", [0])
    with contextlib.suppress(OSError):
        fcntl.ioctl(port.fileno(), _TIOCGEXCL, taken)  # which does not keep root out
    if taken[0]:
        port.close()
        raise _refusal(path, OSError(errno.EBUSY, ""))
    if not is_pty:
        fcntl.ioctl(port.fileno(), termios.TIOCEXCL)
    return port


def _refusal(path: str, error: Exception) -> errors.Error:
    ports = ", ".join(usb_ports()) or "none"
    match getattr(error, "errno", None):
        case errno.ENOENT | errno.ENOTDIR | errno.ENXIO | errno.ENODEV:
            return errors.NotFound(
                f"The port {path} does not exist. USB serial ports here: {ports}. Plug the arm in "
                "and find it with `capd robot scan`. A container needs the port given by --device."
            )
        case errno.EACCES | errno.EPERM:
            return errors.PermissionDenied(
                f"This user has no permission to open {path}. Join its group, with `sudo usermod "
                f"-aG {_group(path)} $USER`, and log in again. A container needs --device and "
                "--group-add."
            )
        case errno.EBUSY | errno.EAGAIN:
            return errors.Unavailable(
                f"The port {path} is busy: it is in use by {_users(path) or 'another program'}. "
                "An arm has one driver. Stop that one, or connect to its daemon."
            )
    return errors.InvalidArgument(
        f"{path} is not a serial port that runs at {BAUD:,} baud. USB serial ports here: {ports}. "
        "Find the arm's with `capd robot scan`."
    )


def _group(path: str) -> str:
    try:
        group = os.stat(path).st_gid
        return grp.getgrgid(group).gr_name if group else "dialout"
    except (OSError, KeyError):
        return "dialout"


def _users(path: str) -> str:
    """The other processes that have it open, as far as this user can see."""
    device, users = os.path.realpath(path), []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if int(process.name) != os.getpid() and any(
                _target(fd) == device for fd in (process / "fd").iterdir()
            ):
                users.append(f"{(process / 'comm').read_text().strip()} (pid {process.name})")
    return ", ".join(users)


def _target(link: Path) -> str:
    try:
        return os.readlink(link)
    except OSError:
        return ""
