"""Reads and writes over the vendor's SDK, which frames and checks the packets.

Its group reads are not used: they report success when a servo is silent, and keep old data.
"""

import contextlib
import termios
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass

from capd.capabilities.robot.feetech.port import Port
from capd.capabilities.robot.feetech.registers import Register
from capd.core import errors

try:
    import scservo_sdk as sdk
except ModuleNotFoundError as missing:
    raise errors.missing_extra("hardware", "A physical arm") from missing

PATIENT = 1.0
"""Seconds to go on trying, outside the control loop."""

_REPLY_SECONDS = 0.025  # a USB adapter may sit on a reply for 16 ms

_HEAD, _TAIL = 5, 1  # of a reply, around its data


@dataclass(frozen=True)
class Reply:
    alarms: int
    data: bytes
    start: int = 0

    def __getitem__(self, register: Register) -> int:
        return register.decode(self.data, self.start)


class Bus:
    """A method's result has an entry for each servo that answered. `require` insists on all."""

    def __init__(self, path: str, names: Mapping[int, str]) -> None:
        """`names` are the joints' by servo id, for messages."""
        if not hasattr(sdk, "sms_sts"):
            raise errors.Unsupported(
                "The package feetech-servo-sdk has taken the name scservo_sdk. Uninstall it, then: "
                "pip install --force-reinstall ftservo-python-sdk"
            )
        self._names = names
        self._port = Port(path)
        self._packets = sdk.protocol_packet_handler(self._port, 0)

    def close(self) -> None:
        self._port.close()

    def name(self, servo: int) -> str:
        return f"servo {servo} ({self._names[servo]})" if servo in self._names else f"servo {servo}"

    def read(
        self, servos: Iterable[int], first: Register, last: Register, patience: float = PATIENT
    ) -> dict[int, Reply]:
        """The registers from `first` to `last`, in one sync read if all goes well."""
        start, size = first.address, last.end - first.address

        def ask(group: list[int]) -> dict[int, Reply]:
            self._packets.syncReadTx(start, size, group, len(group))
            return self._collect(group, size, start)

        servos = list(servos)
        with self._plugged_in():
            # Those that are missing are asked alone, as one silent servo can hold up the next.
            return _retry(servos, lambda servo: ask([servo]), patience, ask(servos))

    def write(
        self, register: Register, values: Mapping[int, int], patience: float = PATIENT
    ) -> dict[int, Reply]:
        """Writes to each servo in turn, until it confirms. One that fails holds up no other."""

        def tell(servo: int) -> dict[int, Reply]:
            data = list(register.encode(values[servo]))
            self._packets.writeTxOnly(servo, register.address, register.size, data)
            return self._collect([servo], 0, 0)

        with self._plugged_in():
            return _retry(list(values), tell, patience, {})

    def broadcast(self, register: Register, values: Mapping[int, int]) -> None:
        """One sync write, which nothing confirms."""
        data = [byte for servo in values for byte in (servo, *register.encode(values[servo]))]
        with self._plugged_in():
            self._packets.syncWriteTxOnly(register.address, register.size, data, len(data))

    def require(self, servos: Iterable[int], replies: dict[int, Reply]) -> dict[int, Reply]:
        silent = [servo for servo in servos if servo not in replies]
        if silent:
            remedy = (
                "Check the cables from the base up to it, and the ids that `capd robot scan` finds."
                if replies
                else "Check the arm's power supply and cables, and that this is the arm's port."
            )
            who = ", ".join(map(self.name, silent))
            raise errors.Unavailable(f"No answer on {self._port.path} from {who}. {remedy}")
        return replies

    def _collect(self, servos: list[int], size: int, start: int) -> dict[int, Reply]:
        """Noise, an adapter's echo and the late answer to something else are passed over."""
        replies: dict[int, Reply] = {}
        self._port.expect(_REPLY_SECONDS)
        while len(replies) < len(servos):
            packet, result = self._packets.rxPacket()
            fits = result == sdk.COMM_SUCCESS and len(packet) == _HEAD + size + _TAIL
            if fits and packet[sdk.PKT_ID] in servos:
                data = bytes(packet[_HEAD:-_TAIL])
                replies[packet[sdk.PKT_ID]] = Reply(packet[sdk.PKT_ERROR], data, start)
            elif self._port.isPacketTimeout():
                break
        return replies

    @contextlib.contextmanager
    def _plugged_in(self) -> Iterator[None]:
        try:
            yield
        except (OSError, termios.error) as error:
            raise errors.Unavailable(
                f"The port {self._port.path} has failed, as if it were unplugged ({error}), so no "
                "servo can be reached. Check the USB cable."
            ) from None
        finally:
            self._port.is_using = False  # the SDK leaves it set after an exception


def _retry(
    servos: list[int],
    attempt: Callable[[int], dict[int, Reply]],
    patience: float,
    replies: dict[int, Reply],
) -> dict[int, Reply]:
    give_up = time.monotonic() + patience
    while True:
        for servo in servos:
            if servo not in replies:
                replies.update(attempt(servo))
        if len(replies) == len(servos) or time.monotonic() >= give_up:
            return replies
