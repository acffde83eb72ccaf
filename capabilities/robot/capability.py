"""The line that an author writes. This module loads neither NumPy nor MuJoCo."""

import contextlib
import functools
import os
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from capd.capabilities.robot import choices, gl
from capd.capabilities.robot.hardware.settings import ArmSettings, Cameras, split_cameras
from capd.capabilities.robot.safety.limits import Safety, chosen
from capd.core import errors
from capd.core.capability import Capability, Host, Link, OpenService, Service, World
from capd.core.limits import require_positive
from capd.protos import robot_pb2

if TYPE_CHECKING:
    from capd.capabilities.robot.backend import Backend
    from capd.capabilities.robot.client import RobotClient
    from capd.capabilities.robot.hardware.device import Device
    from capd.capabilities.robot.spaces import Clock


class Robot(Capability):
    """A robot that a `Backend` drives. `Robot.sim` and `Robot.gym` give ready-made ones.

    `backend` is a `Backend` subclass, or a function that returns an instance of one. It is called
    for each session, in a worker process. A backend that takes over `timeout` seconds to start,
    reset, step or observe is killed. On the "lockstep" `clock` the world waits for each action;
    on the "live" one it runs on at the control rate. `safety` is for joint targets.
    """

    kind = "robot"
    descriptor = robot_pb2.DESCRIPTOR.services_by_name["Robot"]

    def __init__(
        self,
        backend: Callable[[], "Backend"],
        *,
        clock: "Clock" = "lockstep",
        safety: Safety | bool = False,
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
        self._safety = chosen(safety)
        self._arm: ArmSettings | None = None
        self._timeout = timeout
        self._packages = ["numpy"]
        self._renders = False
        self._tried_first = False  # so that a wrong id or model stops the daemon from starting

    @classmethod
    def sim(
        cls,
        model: str | os.PathLike[str],
        *,
        scene: str | None = None,
        cameras: Iterable[str] | Mapping[str, tuple[int, int]] | None = None,
        depth: bool = False,
        randomize: bool | Iterable[str] = False,
        control_hz: float = 50.0,
        clock: "Clock" = "lockstep",
        safety: Safety | bool = False,
        timeout: float = 60.0,
        name: str | None = None,
    ) -> Self:
        """A robot simulated by MuJoCo. `model` is "so101", or the path of an MJCF file.

        The SO-101's `scene` is "empty", "reach", "pick_place", "push", "stack" or "handover".
        `cameras` names some (by default all, at 320 x 240), or maps each to its (width, height).
        `depth` adds each one's depth image and pose. `randomize` is True, or any of "poses",
        "colors", "light" and "friction". `reset(options=...)` can choose the `scene` and
        `randomize` for one episode. `safety=True` applies a physical arm's limits.
        """
        require_positive("Robot.sim(control_hz=)", control_hz)
        sizes = None if cameras is None else choices.frame_sizes(cameras)
        if model == "so101":
            if (scene := "empty" if scene is None else scene) not in choices.SCENES:
                raise errors.unknown("scene", scene, choices.SCENES)
            sizes = choices.frame_sizes(choices.SO101_CAMERAS) if sizes is None else sizes
            for camera in sizes.keys() - {*choices.SO101_CAMERAS, "overview"}:
                raise errors.unknown("camera", camera, choices.SO101_CAMERAS)
        elif not isinstance(model, str | os.PathLike) or not Path(model).suffix:
            raise errors.unknown("simulated robot", model, ["so101", "the path of an MJCF file"])
        elif scene is not None:
            raise errors.InvalidArgument("An MJCF file is its own scene, so leave out scene=.")
        settings = {
            "depth": depth,
            "randomize": choices.variations(randomize),
            "control_hz": control_hz,
        }
        backend = functools.partial(_simulator, model, scene, sizes, **settings)
        robot = cls(backend, clock=clock, safety=safety, timeout=timeout, name=name)
        robot.harnesses = ("arm",) if scene else ()
        robot._packages += ["mujoco", "PIL"]
        robot._renders = bool(sizes)
        robot._tried_first = not scene
        return robot

    @classmethod
    def gym(
        cls,
        id_or_factory: str | Callable[..., Any],
        /,
        *,
        python: str | os.PathLike[str] | None = None,
        control_hz: float | None = None,
        hold: Any = None,
        clock: "Clock" = "lockstep",
        timeout: float = 60.0,
        name: str | None = None,
        **kwargs: Any,
    ) -> Self:
        """A Gymnasium environment: an id, a function that makes one, or "FILE.py:FUNCTION".

        `kwargs` go to it, and `render_mode="rgb_array"` gives the camera "render". `python` is
        another interpreter to run it in, which needs Gymnasium and NumPy but not capd. On the live
        clock, `hold` is the action for a late step, instead of the last one again.
        """
        if not (isinstance(id_or_factory, str) or callable(id_or_factory)):
            raise errors.InvalidArgument(
                'Robot.gym takes an id, such as "CartPole-v1", or a function that makes an '
                f"environment for each session, not {id_or_factory!r:.80}."
            )
        if not isinstance(python, str | os.PathLike | None):
            raise errors.InvalidArgument(f"python= is an interpreter's path, not {python!r:.80}.")
        if control_hz is not None:
            require_positive("Robot.gym(control_hz=)", control_hz)
        interpreter = None if python is None else os.fspath(python)
        backend = functools.partial(_gym, id_or_factory, kwargs, interpreter, control_hz, hold)
        robot = cls(backend, clock=clock, timeout=timeout, name=name)
        robot._packages += [] if python else ["gymnasium"]
        robot._tried_first = True
        return robot

    @classmethod
    def so101(
        cls,
        port: str | os.PathLike[str],
        *,
        calibration: str | os.PathLike[str] | None = None,
        cameras: Cameras | None = None,
        safety: Safety | bool = True,
        park: Sequence[float] | None = None,
        release: bool = True,
        name: str | None = None,
    ) -> Self:
        """A physical SO-101, or its emulator. `calibration` is the arm's file, as LeRobot has it.

        The other arguments are those of `Robot.arm`.
        """
        if not isinstance(calibration, str | os.PathLike):
            raise errors.InvalidArgument(
                "Robot.so101 needs calibration=FILE: the one that LeRobot made for this arm, or "
                "one from `capd robot calibrate PORT --calibration FILE`."
            )
        robot = cls.arm(
            "so101",
            port,
            cameras=cameras,
            safety=safety,
            park=park,
            release=release,
            name=name,
            calibration=calibration,
        )
        robot.harnesses = ("arm",)
        return robot

    @classmethod
    def arm(
        cls,
        device: "str | type[Device]",
        port: str | os.PathLike[str],
        /,
        *,
        cameras: Cameras | None = None,
        safety: Safety | bool = True,
        park: Sequence[float] | None = None,
        release: bool = True,
        name: str | None = None,
        **options: Any,
    ) -> Self:
        """A physical arm: a `Device` subclass, or its name among the "capd.arms" entry points.

        `options` go to it. `cameras` maps each name to a `Camera`, or to just its index or path.
        At shutdown the arm goes to `park`, by default the pose that it was found resting in, and
        its torque goes off unless `release` is False.
        """
        if not (isinstance(port, str | os.PathLike) and os.fspath(port)):
            raise errors.InvalidArgument(f'A port is a path like "/dev/ttyACM0", not {port!r:.80}.')
        if not (limits := chosen(safety)):
            raise errors.InvalidArgument(
                "A physical arm always has its safety layer. Widen its limits with Safety(...)."
            )
        usb, drawn = split_cameras(choices.SO101_CAMERAS if cameras is None else cameras)
        sizes = choices.frame_sizes(drawn)
        settings = ArmSettings(
            device=device,
            port=os.fspath(port),
            options=options,
            safety=limits,
            usb_cameras=usb,
            scene_cameras=sizes,
            needs_scene_cameras=cameras is not None and bool(sizes),
            park=park,
            release=release,
        )
        robot = cls(functools.partial(_physical, settings), name=name)
        robot._arm, robot.physical, robot._tried_first = settings, True, True
        return robot

    @contextlib.asynccontextmanager
    async def serve(self, host: Host) -> AsyncIterator[OpenService]:
        from capd.capabilities.robot.hardware.service import ArmService
        from capd.capabilities.robot.hardware.serving import shared_arm
        from capd.capabilities.robot.loan import Loan
        from capd.capabilities.robot.service import RobotService
        from capd.capabilities.robot.workers import Pool

        errors.require_extra("robot", f"The capability {self.name!r}", *self._packages)
        if self._renders:
            gl.require_library()
        pool = Pool(host)

        async def open_service(world: World) -> Service:
            loan = Loan(pool, world.seed, self._timeout)
            if self._arm:
                return ArmService(loan, arm, world, self._arm.safety.watchdog)
            return RobotService(loan)

        async with contextlib.AsyncExitStack() as stack:
            if self._arm:
                arm = await stack.enter_async_context(shared_arm(host, self._arm.key))
            stack.callback(pool.close)
            if self._tried_first:
                await Loan(pool, 0, self._timeout).try_out()
            yield open_service

    @classmethod
    def client(cls, link: Link) -> "RobotClient":
        try:
            from capd.capabilities.robot.client import RobotClient
        except ModuleNotFoundError as error:
            raise errors.missing_extra("robot", "A robot's client") from error
        return RobotClient(link)

    @classmethod
    def diagnose(cls) -> list[str]:
        errors.require_extra("robot", "A simulated robot", "numpy", "mujoco", "PIL")
        import mujoco

        return [f"MuJoCo {mujoco.__version__}", gl.describe()]


def _simulator(
    model: str | os.PathLike[str],
    scene: str | None,
    cameras: Mapping[str, tuple[int, int]] | None,
    **settings: Any,
) -> "Backend":
    from capd.capabilities.robot.scene import users_scene
    from capd.capabilities.robot.simulator import Simulator
    from capd.capabilities.robot.so101.scenes import SCENES

    if scene:
        return Simulator("so101", SCENES, scene, cameras, **settings)
    path = Path(model).expanduser().absolute()
    return Simulator(path.stem, {path.stem: users_scene(path)}, path.stem, cameras, **settings)


def _physical(settings: ArmSettings) -> "Backend":
    from capd.capabilities.robot.hardware.backend import ArmBackend

    return ArmBackend(settings)


def _gym(*settings: Any) -> "Backend":
    from capd.capabilities.robot.gym.backend import GymBackend, Settings

    return GymBackend(Settings(*settings))
