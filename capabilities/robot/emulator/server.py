"""The emulator's process: the pty, the side channel and the faults."""

import contextlib
import json
import os
import termios
import time
import tty
from pathlib import Path
from typing import TextIO

from capd.capabilities.robot.emulator.bench import Bench
from capd.capabilities.robot.emulator.chain import Chain, Packet
from capd.capabilities.robot.emulator.side import pack
from capd.capabilities.robot.feetech import registers as reg
from capd.capabilities.robot.hardware import channel
from capd.capabilities.robot.hardware.channel import Message, Request
from capd.capabilities.robot.hardware.places import emulator_address
from capd.capabilities.robot.hardware.priority import be_punctual
from capd.core import errors

_IDLE_SECONDS = 0.02
_BROKEN_OFF_SECONDS = 0.1


class Emulator:
    def __init__(self, link: Path, bench: Bench, log: TextIO | None) -> None:
        self._link = link
        self._bench = bench
        self._log = log
        self._chain = Chain(bench.servos)
        self._desk = channel.Desk()
        self._pty: tuple[int, int] | None = None
        self._device = ""
        self._heard_at = 0.0
        self._frozen: tuple[Message, float] | None = None  # the cameras' last view, and its time

    def open(self) -> None:
        if not self._desk.listen(emulator_address(str(self._link))):
            raise errors.InvalidArgument(f"An emulator already serves {self._link}.")
        self._plug_in()

    def serve(self) -> None:
        be_punctual()  # as servos are, however busy the computer is
        while True:
            for request in self._desk.requests(_IDLE_SECONDS, *(self._pty or ())[:1]):
                try:
                    request.answer(self._take(request))
                except errors.Error as error:
                    request.answer(error)
            self._serve_bus()

    def close(self) -> None:
        self._unplug()
        self._desk.close()

    def _serve_bus(self) -> None:
        data, now = b"", time.monotonic()
        if self._pty:
            with contextlib.suppress(BlockingIOError):
                data = os.read(self._pty[0], 4096)
        self._bench.catch_up()
        if not (self._pty and data):
            if now - self._heard_at > _BROKEN_OFF_SECONDS:
                self._chain.hear_silence()
            return
        self._heard_at = now
        for packet in self._chain.hear(data):
            reply = self._chain.obey(packet)
            self._record(packet, now)
            if any(packet.writes()):
                self._bench.let_go()
            with contextlib.suppress(BlockingIOError):  # no one reads, and a wire keeps nothing
                os.write(self._pty[0], reply)

    def _record(self, packet: Packet, now: float) -> None:
        if self._log:
            line = {
                "time": now,
                "id": packet.id,
                "instruction": packet.instruction,
                "parameters": list(packet.parameters),
                "writes": [
                    [id, address, int.from_bytes(data, "little")]
                    for id, address, data in packet.writes()
                ],
                "positions": [servo[reg.POSITION] for servo in self._bench.servos],
            }
            print(json.dumps(line), file=self._log, flush=True)

    def _take(self, request: Request) -> Message:
        if not channel.is_trusted(request.connection):
            raise errors.PermissionDenied("This emulator is another user's.")
        bench, given = self._bench, request.arguments
        match request.order:
            case "device":
                return {"device": self._device}
            case "clear_table":
                return {"home": bench.clear_table(given["seed"], given["options"])}
            case "set_table":
                bench.set_table()
            case "outcome":
                return {"goal": bench.goal, "met": bench.succeeded}
            case "frame_age":
                return {"seconds": time.monotonic() - self._frozen[1] if self._frozen else 0.0}
            case "truth":
                return {"truth": pack(bench.truth())}
            case "pose":
                return self._frozen[0] if self._frozen else bench.pose()
            case "fault":
                self._cause(given["fault"], given["servo"], given["count"])
        return {}

    def _cause(self, fault: str, id: int | None, count: int) -> None:
        chain = self._chain
        servos = [servo for servo in chain.servos if id in (None, servo[reg.ID])]
        if not servos:
            raise errors.unknown("servo", id, (str(servo[reg.ID]) for servo in chain.servos))
        for servo in servos:
            servo.dead = fault == "dead" or (servo.dead and fault != "none")
            servo.overheating = fault == "overheat" or (servo.overheating and fault != "none")
            servo.overloaded = fault == "overload" or (servo.overloaded and fault != "none")
        self._bench.sense()  # a read may come before the next step of physics
        match fault:
            case "lose":
                chain.to_lose += count
            case "corrupt":
                chain.to_corrupt += count
            case "freeze":
                self._frozen = self._bench.pose(), time.monotonic()
            case "unplug":
                self._unplug()
            case "none":
                chain.to_lose = chain.to_corrupt = 0
                self._frozen = None
                if not self._pty:
                    self._plug_in()

    def _plug_in(self) -> None:
        # The far end stays open here too, or this one would fail between two programs.
        self._pty = ours, theirs = os.openpty()
        os.set_blocking(ours, False)
        tty.setraw(theirs)
        settings = termios.tcgetattr(theirs)
        settings[tty.ISPEED] = settings[tty.OSPEED] = getattr(termios, f"B{reg.BAUD}")
        termios.tcsetattr(theirs, termios.TCSANOW, settings)
        self._device = os.ttyname(theirs)
        try:
            self._link.symlink_to(self._device)
        except OSError as error:
            raise errors.InvalidArgument(
                f"The link {self._link} cannot be made: {error.strerror}. Choose another path."
            ) from None

    def _unplug(self) -> None:
        with contextlib.suppress(OSError):
            if os.readlink(self._link) == self._device:
                self._link.unlink()
        for fd in self._pty or ():
            os.close(fd)
        self._pty, self._device = None, ""
