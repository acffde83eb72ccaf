"""An OpenGL context that needs no display: EGL, on a GPU where there is one, or else OSMesa.

MuJoCo's own contexts go through PyOpenGL, which binds to one platform as it is first imported.
These call the libraries directly, so it does not matter what an environment file has imported.
"""

import contextlib
import ctypes
import functools
import os
import threading
from collections.abc import Callable, Iterator
from ctypes import byref, c_char_p, c_int, c_void_p
from typing import Any, TypeVar

from capd.core import errors

_SOFTWARE_RENDERERS = ("llvmpipe", "softpipe", "swrast", "software")
_GL_UNSIGNED_BYTE, _GL_RGBA, _GL_RENDERER = 0x1401, 0x1908, 0x1F01
_EGL_SURFACE_TYPE, _EGL_PBUFFER_BIT = 0x3033, 1
_EGL_RENDERABLE_TYPE, _EGL_OPENGL_BIT = 0x3040, 8
_EGL_NONE, _EGL_OPENGL_API, _EGL_PLATFORM_DEVICE = 0x3038, 0x30A2, 0x313F
_MAX_DEVICES = 64
_T = TypeVar("_T")
_turn = threading.Lock()


class _Context:
    """It is current once it is made. Making one raises `OSError` if it cannot."""

    label: str
    library: str
    _finder: str

    def __init__(self) -> None:
        self._find = getattr(ctypes.CDLL(self.library), self._finder)
        self._find.restype = c_void_p
        self._open()
        # MuJoCo takes OpenGL's functions from whichever library it finds among the global ones.
        ctypes.CDLL(self.library, ctypes.RTLD_GLOBAL)

    def renderer(self) -> str:
        return str(self._function("glGetString", c_char_p)(_GL_RENDERER).decode())

    def make_current(self, current: bool) -> bool:
        """Takes it for this thread, or lets go of it."""
        raise NotImplementedError

    def _open(self) -> None:
        raise NotImplementedError

    def _function(self, name: str, result: Any = c_int) -> Callable[..., Any]:
        address = self._find(name.encode())
        if not address:
            raise OSError(f"{self.library} has no driver with {name}")
        return ctypes.CFUNCTYPE(result)(address)


class _Egl(_Context):
    label, library, _finder = "EGL", "libEGL.so.1", "eglGetProcAddress"

    def make_current(self, current: bool) -> bool:
        self._function("eglBindAPI")(_EGL_OPENGL_API)
        context = self._context if current else None
        return bool(self._function("eglMakeCurrent")(self._display, None, None, context))

    def _open(self) -> None:
        found, count = (c_void_p * _MAX_DEVICES)(), c_int()
        self._function("eglQueryDevicesEXT")(_MAX_DEVICES, found, byref(count))
        devices = found[: count.value]  # the GPUs, then Mesa's software device
        if chosen := os.environ.get("MUJOCO_EGL_DEVICE_ID"):
            devices = [device for at, device in enumerate(devices) if str(at) == chosen]
            if not devices:
                raise errors.Unsupported(
                    f"MUJOCO_EGL_DEVICE_ID is {chosen!r}, but EGL has {count.value} devices, "
                    "numbered from 0. Change it, or unset it."
                )
        if not any(self._open_on(c_void_p(device)) for device in devices):
            raise OSError(f"none of EGL's {len(devices)} devices gives an OpenGL context")

    def _open_on(self, device: c_void_p) -> bool:
        get_display = self._function("eglGetPlatformDisplayEXT", c_void_p)
        display = c_void_p(get_display(_EGL_PLATFORM_DEVICE, device, None))
        wanted = (c_int * 5)(
            _EGL_SURFACE_TYPE, _EGL_PBUFFER_BIT, _EGL_RENDERABLE_TYPE, _EGL_OPENGL_BIT, _EGL_NONE
        )
        config, count = c_void_p(), c_int()
        if not (
            self._function("eglInitialize")(display, None, None)
            and self._function("eglChooseConfig")(display, wanted, byref(config), 1, byref(count))
            and count.value
            and self._function("eglBindAPI")(_EGL_OPENGL_API)
        ):
            return False
        context = self._function("eglCreateContext", c_void_p)(display, config, None, None)
        self._display, self._context = display, c_void_p(context)
        return bool(context) and self.make_current(True)


class _OsMesa(_Context):
    label, library, _finder = "OSMesa", "libOSMesa.so.8", "OSMesaGetProcAddress"

    def make_current(self, current: bool) -> bool:
        bind = self._function("OSMesaMakeCurrent", ctypes.c_ubyte)
        context, pixel = (self._context, self._pixel) if current else (None, None)
        return bool(bind(context, pixel, _GL_UNSIGNED_BYTE, 1, 1))

    def _open(self) -> None:
        self._context = c_void_p(self._function("OSMesaCreateContext", c_void_p)(_GL_RGBA, None))
        self._pixel = ctypes.create_string_buffer(4)  # frames go to MuJoCo's own buffers
        if not (self._context and self.make_current(True)):
            raise OSError("OSMesa gives no OpenGL context")


def require_library() -> None:
    """A quick check, which opens no device. `open_context` is the full one."""
    _first_that_works(lambda kind: ctypes.CDLL(kind.library))


def choose_for_mujoco() -> None:
    """Tells MuJoCo's own renderers, which others' environments use, how to do without a display."""
    if not ("MUJOCO_GL" in os.environ or "DISPLAY" in os.environ):
        with contextlib.suppress(errors.Unsupported):
            label = _first_that_works(lambda kind: ctypes.CDLL(kind.library) and kind.label)
            os.environ["MUJOCO_GL"] = label.lower()


@functools.cache
def open_context() -> _Context:
    """Opens this process's one context."""
    return _first_that_works(lambda kind: kind())


@contextlib.contextmanager
def borrowed() -> Iterator[None]:
    """The context, in a process that is not ours, where other threads and libraries draw too."""
    with _turn:
        context = open_context()
        context.make_current(True)
        try:
            yield
        finally:
            context.make_current(False)


def describe() -> str:
    """What draws the frames."""
    context = open_context()
    renderer = context.renderer()
    in_software = any(name in renderer.lower() for name in _SOFTWARE_RENDERERS)
    where = "in software" if in_software else "on a GPU"
    return f"Cameras render {where}, through {context.label}: {renderer}"


def _first_that_works(attempt: Callable[[type[_Context]], _T]) -> _T:
    failures = []
    prefers_osmesa = os.environ.get("MUJOCO_GL", "").lower() == "osmesa"
    for kind in (_OsMesa, _Egl) if prefers_osmesa else (_Egl, _OsMesa):
        try:
            return attempt(kind)
        except OSError as error:
            failures.append(str(error))
    raise errors.Unsupported(
        "A simulated robot's cameras need OpenGL, through EGL or OSMesa. On Debian or Ubuntu: "
        "apt-get install libegl1 libegl-mesa0 libgl1-mesa-dri libopengl0 libgl1. "
        f"Or do without: Robot.sim(..., cameras=[]). ({'; '.join(failures)})"
    )
