"""One episode in a MuJoCo model."""

import copy
import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import mujoco
import numpy as np
from numpy.typing import NDArray

from capd.core import errors

_TIPS = ("tip", "gripperframe", "pinch", "attachment_site")  # ours, then MuJoCo Menagerie's
_HINGE, _SLIDE = int(mujoco.mjtJoint.mjJNT_HINGE), int(mujoco.mjtJoint.mjJNT_SLIDE)
_ON_JOINT = int(mujoco.mjtTrn.mjTRN_JOINT)


class Scene:
    """Episodes and sessions share `model`, unless `own_model` says that it is to be changed."""

    mjcf: ClassVar[Path]
    goal: ClassVar[str] = ""
    """Success, in words. Empty if there is nothing to achieve."""
    tips: ClassVar[Sequence[str]] = ()
    """The sites that are observed as "tip", if not the model's usual one."""
    cameras: ClassVar[Mapping[str, Sequence[str]]] = {}
    """The cameras that stand in for one that the model lacks."""

    def __init__(self, own_model: bool = False) -> None:
        shared = compiled(self.mjcf)
        self.model = copy.copy(shared) if own_model else shared
        self.data = mujoco.MjData(self.model)

    def arrange(self, rng: np.random.Generator) -> None:
        """Puts everything in its starting place."""

    def succeeded(self) -> bool:
        """Asked once after each step."""
        return False

    def truth(self) -> dict[str, Any]:
        return {}


def users_scene(path: Path) -> type[Scene]:
    class UsersScene(Scene):
        """It has no goal of its own: a task's grader reads the truth."""

        mjcf = path

        def arrange(self, rng: np.random.Generator) -> None:
            if self.model.nkey:
                home = mujoco.mj_name2id(self.model, mujoco.mjtObj.mjOBJ_KEY, "home")
                mujoco.mj_resetDataKeyframe(self.model, self.data, max(home, 0))

        def truth(self) -> dict[str, Any]:
            model, data = self.model, self.data
            bodies = [data.body(at) for at in range(1, model.nbody)]
            sites = [data.site(at) for at in range(model.nsite)]
            return {
                "qpos": data.qpos,
                "qvel": data.qvel,
                "positions": {body.name: body.xpos for body in bodies if body.name},
                "quaternions": {body.name: body.xquat for body in bodies if body.name},
                "sites": {site.name: site.xpos for site in sites if site.name},
                "contacts": [
                    tuple(model.body(body).name for body in pair)
                    for pair in model.geom_bodyid[data.contact.geom].tolist()
                ],
            }

    return UsersScene


@functools.cache
def compiled(mjcf: Path) -> mujoco.MjModel:
    if not mjcf.is_file():
        raise errors.NotFound(
            f"There is no MJCF file {mjcf}. Relative paths start at the environment file's folder."
        )
    try:
        return mujoco.MjModel.from_xml_path(str(mjcf))
    except ValueError as error:
        raise errors.BadEnvironment(
            f"MuJoCo cannot load {mjcf}: {' '.join(str(error).split()):.600}. Mend the model, and "
            "keep the files that it includes and its meshes beside it."
        ) from None


def robot_joints(model: mujoco.MjModel) -> NDArray[np.intp]:
    """The hinges and slides of each mechanism that has an actuator, and not those of objects."""
    roots = model.body_rootid[model.jnt_bodyid]
    driven = roots[model.actuator_trnid[model.actuator_trntype == _ON_JOINT, 0]]
    scalar = np.isin(model.jnt_type, (_HINGE, _SLIDE))
    return np.flatnonzero(scalar & np.isin(roots, driven) if len(driven) else scalar)


def tip_sites(scene: type[Scene]) -> list[int]:
    model = compiled(scene.mjcf)
    ids = [mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_SITE, name) for name in scene.tips or _TIPS]
    return ids if scene.tips else [at for at in ids if at >= 0][:1]


def joint_unit(model: mujoco.MjModel, joint: int) -> str:
    return {_HINGE: "rad", _SLIDE: "m"}.get(int(model.jnt_type[joint]), "")


def actuator_unit(model: mujoco.MjModel, at: int) -> str:
    """Known only for a servo whose control is its joint's position."""
    gain, stiffness = model.actuator_gainprm[at, 0], -model.actuator_biasprm[at, 1]
    servo = model.actuator_trntype[at] == _ON_JOINT and gain == stiffness
    direct = model.actuator_gear[at, 0] == 1
    return joint_unit(model, model.actuator_trnid[at, 0]) if servo and direct else ""
