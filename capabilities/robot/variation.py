"""Seeded changes to a scene, beyond where it puts its objects."""

from collections.abc import Collection

import mujoco
import numpy as np

from capd.capabilities.robot.choices import VARIATIONS

_JOINT = mujoco.mjtJoint


def vary(
    model: mujoco.MjModel, data: mujoco.MjData, kinds: Collection[str], rng: np.random.Generator
) -> None:
    """Each kind has a stream of its own, so that it comes out the same whatever else varies."""
    changes = (_poses, _colors, _light, _friction)
    for kind, change, stream in zip(VARIATIONS, changes, rng.spawn(len(changes)), strict=True):
        if kind in kinds:
            change(model, data, stream)


def _poses(model: mujoco.MjModel, data: mujoco.MjData, rng: np.random.Generator) -> None:
    for joint, at in enumerate(model.jnt_qposadr):
        kind = int(model.jnt_type[joint])
        if kind == _JOINT.mjJNT_FREE:
            data.qpos[at : at + 2] += rng.uniform(-0.01, 0.01, 2)
        elif kind == _JOINT.mjJNT_HINGE:
            limits = model.jnt_range[joint] if model.jnt_limited[joint] else (-np.inf, np.inf)
            data.qpos[at] = np.clip(data.qpos[at] + rng.uniform(-0.1, 0.1), *limits)
    fixed = model.cam_bodyid == 0
    model.cam_pos[fixed] += rng.uniform(-0.02, 0.02, (fixed.sum(), 3))


def _colors(model: mujoco.MjModel, data: mujoco.MjData, rng: np.random.Generator) -> None:
    """Not so far that a red cube stops being red."""
    plain = model.geom_matid < 0  # a colour of its own would override a geom's material
    for colors, rows in ((model.geom_rgba, plain), (model.mat_rgba, slice(None))):
        rgb = colors[rows, :3]
        colors[rows, :3] = np.clip(rgb + rng.uniform(-0.2, 0.2, rgb.shape), 0, 1)


def _light(model: mujoco.MjModel, data: mujoco.MjData, rng: np.random.Generator) -> None:
    model.light_diffuse[:] *= rng.uniform(0.5, 1.5, (model.nlight, 1))
    model.light_diffuse[:] *= rng.uniform(0.9, 1.1, (model.nlight, 3))
    model.light_dir[:] += rng.uniform(-0.4, 0.4, (model.nlight, 3))
    model.light_dir[:] /= np.linalg.norm(model.light_dir, axis=1, keepdims=True)
    model.vis.headlight.ambient[:] *= rng.uniform(0.6, 1.3)


def _friction(model: mujoco.MjModel, data: mujoco.MjData, rng: np.random.Generator) -> None:
    model.geom_friction[:] *= rng.uniform(0.6, 1.4, (model.ngeom, 1))
