"""Which readings mean that the arm must stop."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from capd.capabilities.robot.safety.limits import Safety

if TYPE_CHECKING:
    from capd.capabilities.robot.hardware.device import Reading

OVERLOAD = "overload"

_GLITCH_SECONDS = 0.05  # a servo now and then reports one wild value
_STRAIN_SECONDS = 0.5  # any quick motion takes full torque for a moment


@dataclass(frozen=True)
class Symptom:
    text: str
    strain: bool
    """It comes of what the arm was told to do, and is no fault of the equipment."""
    patience: float = _GLITCH_SECONDS


class Vitals:
    def __init__(self, safety: Safety, joints: Sequence[str], grippers: Sequence[str]) -> None:
        self._safety = safety
        self._joints = joints
        self._grippers = grippers
        self._since: dict[tuple[str, str], float] = {}

    def check(self, reading: "Reading", now: float) -> Symptom | None:
        """Takes each reading in turn. Gives a symptom once it has lasted."""
        found = dict(self._symptoms(reading))
        self._since = {key: self._since.get(key, now) for key in found}
        lasting = (found[key] for key in found if now - self._since[key] >= found[key].patience)
        return next(lasting, None)

    def distress(self, reading: "Reading") -> Symptom | None:
        """Heat or an alarm in this reading, however new."""
        return next((found for (_, kind), found in self._symptoms(reading) if kind != "load"), None)

    def _symptoms(self, reading: "Reading") -> Iterator[tuple[tuple[str, str], Symptom]]:
        hottest, heaviest = self._safety.max_temperature, self._safety.max_load
        for at, joint in enumerate(self._joints):
            grips = joint in self._grippers
            if reading.temperature is not None and (heat := reading.temperature[at]) > hottest:
                text = f"{joint} is overheating, at {heat:.0f} C where the limit is {hottest:g} C"
                yield (joint, "heat"), Symptom(text, strain=False)
            if (alarm := reading.alarms.get(joint)) and not (grips and alarm == OVERLOAD):
                yield (joint, "alarm"), Symptom(f"{joint} reports {alarm}", alarm == OVERLOAD)
            if reading.load is not None and not grips and abs(reading.load[at]) >= heaviest:
                text = f"{joint} is overloaded, at {abs(reading.load[at]):.0%} of its torque"
                yield (joint, "load"), Symptom(text, strain=True, patience=_STRAIN_SECONDS)
