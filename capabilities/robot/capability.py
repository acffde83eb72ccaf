"""The line that an author writes. This module loads neither NumPy nor MuJoCo."""

import contextlib
import functools
import importlib.util
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Self

from capd.capabilities.robot import gl
from capd.core import errors
from capd.core.capability import Capability, Host, Link, OpenService, Service, World
from capd.core.limits import require_positive
from capd.protos import robot_pb2

if TYPE_CHECKING:
    from capd.capabilities.robot.backend import Backend
    from capd.capabilities.robot.client import RobotClient
    from capd.capabilities.robot.spaces import Clock

_SCENES = ("empty", "reach", "pick_place")
_CAMERAS = ("front", "wrist")
_FRAME_SIZE = (320, 240)
_MAX_FRAME_SIDE = 2048


class Robot(Capability):
    """A robot that a `Backend` drives. `Robot.sim` gives a ready-made one.

    `backend` is a `Backend` subclass, or a function that returns an instance of one. It is called
    for each session, in a worker process. A backend that takes over `timeout` seconds to start,
    reset, step or observe is killed. On the "lockstep" `clock` the world waits for each action;
    on the "live" one it runs on at the control rate.
    """

    kind = "robot"
    descriptor = robot_pb2.DESCRIPTOR.services_by_name["Robot"]

    def __init__(
        self,
        backend: Callable[[], "Backend"],
        *,
        clock: "Clock" = "lockstep",
        timeout: float = 60.0,
        name: str | None = None,
    ) -> None:
        super().__init__(name=name)
        if not callable(backend):
            raise errors.InvalidArgument(
                f"Robot takes a Backend class or a function that makes one, not {backend!r:.80}. "
                'For the simulated arm, write Robot.sim("so101").'
            )
        require_positive("Robot(timeout=)", timeout)
        if clock not in ("lockstep", "live"):
            raise errors.unknown("clock", clock, ["lockstep", "live"])
        self._backend = backend
        self._clock = clock
        self._timeout = timeout
        self._packages = ["numpy"]
        self._renders = False

    @classmethod
    def sim(
        cls,
        model: str,
        *,
        scene: str = "empty",
        cameras: Iterable[str] | Mapping[str, tuple[int, int]] | None = None,
        clock: "Clock" = "lockstep",
        name: str | None = None,
    ) -> Self:
        """An arm simulated by MuJoCo. `model` is "so101".

        `scene` is "empty", "reach" or "pick_place"; `reset(options={"scene": ...})` picks another
        for one episode. `cameras` holds "front" and "wrist" (by default both, at 320 x 240), or
        maps each to its (width, height).
        """
        if model != "so101":
            raise errors.unknown("simulated robot", model, ["so101"])
        if scene not in _SCENES:
            raise errors.unknown("scene", scene, _SCENES)
        sizes = _frame_sizes(_CAMERAS if cameras is None else cameras)
        robot = cls(functools.partial(_simulated_so101, scene, sizes), clock=clock, name=name)
        robot.harnesses = ("arm",)
        robot._packages += ["mujoco", "PIL"]
        robot._renders = bool(sizes)
        return robot

    @contextlib.asynccontextmanager
    async def serve(self, host: Host) -> AsyncIterator[OpenService]:
        from capd.capabilities.robot.service import RobotService
        from capd.capabilities.robot.workers import Loan, Pool

        _require(self._packages, f"The capability {self.name!r}")
        if self._renders:
            gl.require_library()
        pool = Pool(host)

        async def open_service(world: World) -> Service:
            return RobotService(Loan(pool, world.seed, self._timeout))

        try:
            yield open_service
        finally:
            pool.close()

    @classmethod
    def client(cls, link: Link) -> "RobotClient":
        try:
            from capd.capabilities.robot.client import RobotClient
        except ModuleNotFoundError as error:
            raise errors.missing_extra("robot", "A robot's client") from error
        return RobotClient(link)

    @classmethod
    def diagnose(cls) -> list[str]:
        _require(["numpy", "mujoco", "PIL"], "A simulated robot")
        import mujoco

        return [f"MuJoCo {mujoco.__version__}", gl.describe()]


def _simulated_so101(scene: str, cameras: Mapping[str, tuple[int, int]]) -> "Backend":
    from capd.capabilities.robot.simulator import Simulator
    from capd.capabilities.robot.so101.scenes import SCENES

    return Simulator("so101", SCENES, scene, cameras)


def _require(packages: Iterable[str], needed_for: str) -> None:
    if not all(importlib.util.find_spec(package) for package in packages):
        raise errors.missing_extra("robot", needed_for)


def _frame_sizes(cameras: object) -> dict[str, tuple[int, int]]:
    if isinstance(cameras, str) or not isinstance(cameras, Iterable):
        raise errors.InvalidArgument(
            'cameras is a list of names, such as ["front"], or maps each name to its '
            f"(width, height). It cannot be {cameras!r:.80}."
        )
    sizes = {}
    for camera in cameras:
        if camera not in _CAMERAS:
            raise errors.unknown("camera", camera, _CAMERAS)
        match cameras[camera] if isinstance(cameras, Mapping) else _FRAME_SIZE:
            case [int(width), int(height)] if all(
                0 < side <= _MAX_FRAME_SIDE for side in (width, height)
            ):
                sizes[camera] = (int(width), int(height))
            case size:
                raise errors.InvalidArgument(
                    f"The size of camera {camera!r} is (width, height), each from 1 to "
                    f"{_MAX_FRAME_SIDE} pixels, not {size!r:.80}."
                )
    return sizes
