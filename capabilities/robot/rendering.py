"""A MuJoCo model's cameras: their geometry, and their frames."""

import functools

import mujoco
import numpy as np
from numpy.typing import NDArray

from capd.capabilities.robot import gl
from capd.core import errors

OVERVIEW = "overview"
_SPARE_SHAPES = 1000  # for tendons, skins and the like


def camera_names(model: mujoco.MjModel) -> list[str]:
    return [name for at in range(model.ncam) if (name := model.camera(at).name)]


class Viewer:
    """Looks through the cameras of one model, and of copies of it. It needs no OpenGL."""

    def __init__(self, model: mujoco.MjModel) -> None:
        self.shapes = mujoco.MjvScene(model, maxgeom=model.ngeom + model.nsite + _SPARE_SHAPES)
        self._options = mujoco.MjvOption()
        self._cameras = {OVERVIEW: mujoco.MjvCamera()}
        mujoco.mjv_defaultFreeCamera(model, self._cameras[OVERVIEW])
        for name in camera_names(model):
            camera = self._cameras[name] = mujoco.MjvCamera()
            camera.type, camera.fixedcamid = mujoco.mjtCamera.mjCAMERA_FIXED, model.camera(name).id

    def require(self, camera: str) -> None:
        if camera not in self._cameras:
            raise errors.unknown("camera", camera, self._cameras)

    def look(self, model: mujoco.MjModel, data: mujoco.MjData, camera: str) -> mujoco.MjvGLCamera:
        mujoco.mj_camlight(model, data)
        everything = mujoco.mjtCatBit.mjCAT_ALL
        mujoco.mjv_updateScene(
            model, data, self._options, None, self._cameras[camera], everything, self.shapes
        )
        return mujoco.mjv_averageCamera(*self.shapes.camera)


def intrinsics(view: mujoco.MjvGLCamera, width: int, height: int) -> NDArray[np.float64]:
    tall = view.frustum_top - view.frustum_bottom
    wide = 2 * view.frustum_width or tall * width / height
    fx, fy = width * view.frustum_near / wide, height * view.frustum_near / tall
    cx, cy = width * (0.5 - view.frustum_center / wide), height * view.frustum_top / tall
    return np.array([[fx, 0, cx - 0.5], [0, fy, cy - 0.5], [0, 0, 1]])


def pose(view: mujoco.MjvGLCamera) -> NDArray[np.float64]:
    """From the camera's frame (x right, y down, z ahead) to the world's."""
    matrix = np.eye(4)
    matrix[:3] = np.column_stack(
        [np.cross(view.forward, view.up), -view.up, view.forward, view.pos]
    )
    return matrix


class Canvas:
    """Draws one model. `mujoco.Renderer` would take its context from MUJOCO_GL."""

    def __init__(self, model: mujoco.MjModel, width: int, height: int) -> None:
        gl.open_context()
        model.vis.global_.offwidth, model.vis.global_.offheight = width, height
        self._context = mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_50)

    def draw(self, shapes: mujoco.MjvScene, width: int, height: int) -> NDArray[np.uint8]:
        self._viewport = mujoco.MjrRect(0, 0, width, height)
        pixels = np.empty((height, width, 3), np.uint8)
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self._context)
        mujoco.mjr_render(self._viewport, shapes, self._context)
        mujoco.mjr_readPixels(pixels, None, self._viewport, self._context)
        return pixels[::-1]

    def depth(self, view: mujoco.MjvGLCamera) -> NDArray[np.float32]:
        """Of what was drawn last, in metres. Where there is nothing, it is the far plane's."""
        nearness = np.empty((self._viewport.height, self._viewport.width), np.float32)
        self._context.readDepthMap = mujoco.mjtDepthMap.mjDEPTH_ZEROFAR
        mujoco.mjr_readPixels(None, nearness, self._viewport, self._context)
        near, far = view.frustum_near, view.frustum_far
        return np.asarray(near * far / (near + nearness[::-1] * (far - near)), np.float32)


# These last as long as the worker, which is what makes its next session quick.
viewer = functools.cache(Viewer)
canvas = functools.cache(Canvas)
