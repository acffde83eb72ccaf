"""An OpenGL context that needs no display: EGL, on a GPU where there is one, or else OSMesa.

MuJoCo's own choice is made once, when it is imported, and defaults to a window. This one does not
depend on whether, or how, an environment file imported it first.
"""

import ctypes
import functools
import importlib
import os
import sys
from typing import Any

from capd.core import errors

_LIBRARIES = {"egl": "libEGL.so.1", "osmesa": "libOSMesa.so.8"}
_LABELS = {"egl": "EGL", "osmesa": "OSMesa"}
_SOFTWARE_RENDERERS = ("llvmpipe", "softpipe", "swrast", "software")


def require_library() -> None:
    """A quick check that loads no driver if it can help it. `make_current` is the full one."""
    failures = []
    for library in _LIBRARIES.values():
        try:
            ctypes.CDLL(library)
        except OSError as error:
            failures.append(str(error))
        else:
            return
    raise _no_opengl(failures)


def make_current() -> None:
    """Makes this process's one context current, and opens it if need be."""
    _open()[1].make_current()


def describe() -> str:
    """What draws the frames."""
    make_current()
    from OpenGL import GL

    renderer = GL.glGetString(GL.GL_RENDERER).decode()
    in_software = any(name in renderer.lower() for name in _SOFTWARE_RENDERERS)
    where = "in software" if in_software else "on a GPU"
    return f"Cameras render {where}, through {_LABELS[_open()[0]]}: {renderer}"


@functools.cache
def _open() -> tuple[str, Any]:
    failures = []
    chosen = os.environ.get("MUJOCO_GL", "").lower()
    for platform in sorted(_LIBRARIES, key=lambda platform: platform != chosen):
        _bind_pyopengl(platform)
        try:
            context = importlib.import_module(f"mujoco.{platform}").GLContext(1, 1)
            context.make_current()
        except Exception as error:  # PyOpenGL reports a missing library in many ways
            failures.append(f"{_LABELS[platform]}: {error!s:.200}")
        else:
            return platform, context
    raise _no_opengl(failures)


def _bind_pyopengl(platform: str) -> None:
    """PyOpenGL binds to one platform as it loads, so trying another means loading it again."""
    if os.environ.get("PYOPENGL_PLATFORM") != platform:
        os.environ["PYOPENGL_PLATFORM"] = platform
        for name in list(sys.modules):
            if name.partition(".")[0] == "OpenGL":
                del sys.modules[name]


def _no_opengl(failures: list[str]) -> errors.Unsupported:
    return errors.Unsupported(
        "A simulated robot's cameras need OpenGL, through EGL or OSMesa. On Debian or Ubuntu: "
        "apt-get install libegl1 libegl-mesa0 libgl1-mesa-dri libopengl0 libgl1. "
        f"Or do without: Robot.sim(..., cameras=[]). ({'; '.join(failures)})"
    )
