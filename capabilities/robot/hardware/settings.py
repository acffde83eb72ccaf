"""What an author says of a physical arm. It loads without NumPy."""

import os
import secrets
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any, TypeAlias

from capd.capabilities.robot.safety.limits import Safety, is_finite
from capd.core import errors
from capd.core.limits import require_positive

if TYPE_CHECKING:
    from capd.capabilities.robot.hardware.device import Device

_MAX_FRAME_SIDE = 4096


@dataclass(frozen=True)
class Camera:
    """A camera that OpenCV opens: by its index, or by a path such as "/dev/video0"."""

    source: int | str | os.PathLike[str]
    _: KW_ONLY
    width: int = 640
    height: int = 480

    def __post_init__(self) -> None:
        if isinstance(self.source, bool) or not isinstance(self.source, int | str | os.PathLike):
            raise errors.InvalidArgument(
                f'A camera is an index, or a path such as "/dev/video0", not {self.source!r:.80}.'
            )
        for side in ("width", "height"):
            require_positive(f"Camera({side}=)", getattr(self, side), whole=True)
            if getattr(self, side) > _MAX_FRAME_SIDE:
                raise errors.InvalidArgument(f"Camera({side}=) is at most {_MAX_FRAME_SIDE}.")


Cameras: TypeAlias = (
    Iterable[str] | Mapping[str, Camera | int | str | os.PathLike[str] | tuple[int, int]]
)


@dataclass(frozen=True, kw_only=True)
class ArmSettings:
    device: "str | type[Device]"
    port: str
    options: Mapping[str, Any]
    safety: Safety
    usb_cameras: Mapping[str, Camera]
    scene_cameras: Mapping[str, tuple[int, int]]
    """An emulator's, with their sizes."""
    needs_scene_cameras: bool
    """They were asked for. Otherwise a real arm simply has none."""
    park: Sequence[float] | None
    release: bool
    key: str = field(default_factory=lambda: secrets.token_hex(16), repr=False)
    """Known to the daemon and its workers alone. The driver takes goals only with it."""

    def __post_init__(self) -> None:
        if not isinstance(self.release, bool):
            raise errors.InvalidArgument(f"release is True or False, not {self.release!r:.80}.")
        park = self.park
        if park is not None and not (isinstance(park, Iterable) and all(map(is_finite, park))):
            raise errors.InvalidArgument(
                f"park lists a finite position for each joint. It cannot be {park!r:.80}."
            )


def split_cameras(cameras: object) -> tuple[dict[str, Camera], object]:
    """The USB cameras, and the rest, which are as `Robot.sim` takes them."""
    if not isinstance(cameras, Mapping):
        return {}, cameras
    sizes = {name: size for name, size in cameras.items() if isinstance(size, tuple | list)}
    for name in cameras:
        if not (isinstance(name, str) and name):
            raise errors.InvalidArgument(f"A camera's name is text, not {name!r:.80}.")
    usb = {
        name: source if isinstance(source, Camera) else Camera(source)
        for name, source in cameras.items()
        if name not in sizes
    }
    return usb, sizes
