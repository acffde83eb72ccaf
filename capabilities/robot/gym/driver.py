"""Runs a Gymnasium environment for `backend`, over a socket.

It may be run as a script by an interpreter that has Gymnasium and NumPy but no capd, so it imports
nothing of ours and keeps to what Python 3.8 has. It loads Gymnasium once and forks for each
session, so that no session sees the globals that another has changed.
"""

from __future__ import annotations

import contextlib
import copy
import ctypes
import difflib
import importlib
import io
import operator
import os
import pickle
import signal
import socket
import sys
import traceback
import types
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

_SESSION_OVER = 77  # an exit status
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36


class Refusal(Exception):
    """Its arguments are the name of a capd error, and the message."""


class _Pickler(pickle.Pickler):
    """NumPy's own pickles cannot be read by every version of it."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            return np.ndarray, (value.shape, value.dtype.str, bytearray(value.tobytes()))
        if isinstance(value, np.generic):
            return operator.getitem, (np.asarray(value), ())
        return NotImplemented


def send(connection: socket.socket, message: object) -> None:
    data = io.BytesIO()
    _Pickler(data, 4).dump(message)
    connection.sendall(data.getbuffer())


def serve(connection: socket.socket, target: Any) -> None:
    """`target` is an id, a factory, or the source that defines one: (file, code, expression)."""
    orders, prctl = connection.makefile("rb"), ctypes.CDLL(None).prctl
    prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL))
    try:
        make = _maker(target)
    except Exception as error:
        send(connection, _failure(error))
        return
    prctl(_PR_SET_CHILD_SUBREAPER, 1)
    while True:
        send(connection, (None, None))  # ready for a session
        if not (child := os.fork()):
            prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL))
            _serve_session(connection, orders, _Session(make))
        status = os.waitpid(child, 0)[1]
        if os.WIFSIGNALED(status):  # our end tells how the environment ended
            with contextlib.suppress(OSError):
                signal.signal(os.WTERMSIG(status), signal.SIG_DFL)
            os.kill(os.getpid(), os.WTERMSIG(status))
        if os.WEXITSTATUS(status) != _SESSION_OVER or _has_children():
            os._exit(os.WEXITSTATUS(status))


def _has_children() -> bool:
    """What a session left running ends with the worker, which then serves no other."""
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return False
    return True


def _serve_session(connection: socket.socket, orders: Any, session: _Session) -> None:
    status = 1
    try:
        np.random.seed()
        while (order := pickle.load(orders))[0] != "close":
            try:
                reply = None, getattr(session, order[0])(*order[1:])
            except Exception as error:
                reply = _failure(error)
            send(connection, reply)
        session.close()
        status = _SESSION_OVER
    finally:
        sys.stdout.flush()
        os._exit(status)


def _failure(error: Exception) -> Any:
    if isinstance(error, Refusal):
        return error.args
    if isinstance(error, ImportError) or type(error).__name__ == "DependencyNotInstalled":
        return (
            "Unsupported",
            f"The environment needs something that {sys.executable} lacks: {error}",
        )
    traceback.print_exc()
    place = traceback.extract_tb(error.__traceback__)[-1]
    where = f"{place.name}, {os.path.basename(place.filename)} line {place.lineno}"
    return "Crashed", f"The environment raised {error!r:.500} in {where}."


def _maker(target: Any) -> Callable[..., Any]:
    import gymnasium

    if isinstance(target, tuple):
        file, code, expression = target
        sys.path.insert(0, os.path.dirname(file))
        module = sys.modules["_factory"] = types.ModuleType("_factory")
        module.__file__ = file
        exec(compile(code, file, "exec"), vars(module))
        try:
            target = eval(expression, vars(module))
        except NameError:
            raise Refusal("NotFound", f"{file} does not define {expression}.") from None
    if not isinstance(target, str):
        return target  # type: ignore[no-any-return]
    package, _, name = target.rpartition(":")
    if package:
        importlib.import_module(package)
    registry = gymnasium.registry
    found = [key for key in registry if name in (key, key.rpartition("-v")[0])]
    if not found:
        near = difflib.get_close_matches(name, list(registry), n=1)
        hint = f" Did you mean {near[0]!r}?" if near else ""
        raise Refusal(
            "NotFound",
            f"Gymnasium has no environment {name!r}.{hint} For one that a package registers, "
            'write "package:Id-v0".',
        )
    if isinstance(entry_point := registry[found[-1]].entry_point, str):
        try:
            importlib.import_module(entry_point.partition(":")[0])
        except gymnasium.error.DependencyNotInstalled as error:
            raise ImportError(error) from None
    return lambda **kwargs: gymnasium.make(name, **kwargs)


class _Session:
    """Each public method is an order."""

    def __init__(self, make: Callable[..., Any]) -> None:
        self._make = make
        self._env: Any = None

    def open(self, kwargs: dict[str, Any]) -> dict[str, Any]:
        """Makes the environment, in place of any other, and describes it."""
        try:
            env = self._make(**copy.deepcopy(kwargs))
        except (TypeError, ValueError, KeyError) as error:
            raise Refusal(
                "InvalidArgument",
                f"The environment cannot be made with {kwargs!r:.200}: {error!r:.400}",
            ) from None
        if not all(hasattr(env, name) for name in ("action_space", "observation_space", "step")):
            raise Refusal("BadEnvironment", f"The factory gave {env!r:.80}, not a gymnasium.Env.")
        period = getattr(getattr(env, "unwrapped", env), "dt", None)
        fps = getattr(env, "metadata", {}).get("render_fps")
        description = {
            "action": _describe(env.action_space),
            "observation": _describe(env.observation_space),
            "name": getattr(getattr(env, "spec", None), "id", None) or type(env).__name__,
            "rate": 1 / period if isinstance(period, float) and period > 0 else fps,
            "renders": getattr(env, "render_mode", None) == "rgb_array",
        }
        self.close()
        self._env = env
        return description

    def reset(self, seed: int | None, options: dict[str, Any], state: Any) -> Any:
        restore = None if state is None else self._restorer(state)
        given = {"options": options} if options else {}  # a hand-written reset may take none
        observation, info = self._env.reset(seed=seed, **given)
        return _plain((restore() if restore else observation, info))

    def step(self, action: Any) -> Any:
        observation, reward, terminated, truncated, info = self._env.step(
            native(self._env.action_space, action)
        )
        reward = float(np.asarray(reward).item())
        return _plain(observation), reward, bool(terminated), bool(truncated), _plain(info)

    def render(self) -> Any:
        try:
            return np.asarray(self._env.render())
        except Exception as error:
            raise Refusal(
                "Unsupported",
                f"The environment cannot render: {error!r:.400}. Install what it draws with (for "
                "MuJoCo, apt-get install libegl1 libegl-mesa0 libgl1-mesa-dri libopengl0 libgl1), "
                "or leave out render_mode.",
            ) from None

    def close(self) -> None:
        if hasattr(self._env, "close"):
            self._env.close()

    def _restorer(self, state: Any) -> Callable[[], Any]:
        """What puts the environment in `state` after a reset, and gives its observation."""
        import gymnasium

        layers = [self._env]
        while not hasattr(type(layers[-1]), "set_init_state") and hasattr(layers[-1], "env"):
            layers.append(layers[-1].env)
        inner = layers.pop()
        if not hasattr(inner, "set_init_state"):
            if not (hasattr(inner, "set_state") and hasattr(inner, "_get_obs")):
                raise Refusal(
                    "InvalidArgument",
                    "initial_state needs a MuJoCo environment, or one that has "
                    "set_init_state(state). Any other option goes to this one's own reset().",
                )
            positions, speeds = inner.model.nq, inner.model.nv
            if np.shape(state) != (positions + speeds,) or not np.isfinite(state).all():
                raise Refusal(
                    "InvalidArgument",
                    f"initial_state is {positions} finite numbers of qpos, then {speeds} of qvel.",
                )

        def restore() -> Any:
            if hasattr(inner, "set_init_state"):
                observation = inner.set_init_state(state)
            else:
                inner.set_state(*np.split(np.asarray(state, float), [positions]))
                observation = inner._get_obs()
            for layer in reversed(layers):
                if isinstance(layer, gymnasium.ObservationWrapper):
                    observation = layer.observation(observation)
            return observation

        return restore


def native(space: Any, value: Any) -> Any:
    """A value as it travels, in the types that Gymnasium gives the values of `space`."""
    from gymnasium import spaces

    if isinstance(space, spaces.Discrete):
        return value[()] if isinstance(value, np.ndarray) else value
    if isinstance(space, spaces.Dict):
        return {key: native(space.spaces.get(key), member) for key, member in value.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(native(member, value[at]) for at, member in enumerate(space.spaces))
    if type(space).__name__ == "OneOf":  # which Gymnasium 0.29 lacks
        return np.int64(value[0]), native(space.spaces[value[0]], value[1])
    if isinstance(space, spaces.Sequence) and not space.stack:
        return tuple(native(space.feature_space, member) for member in value)
    if isinstance(space, spaces.Graph):
        return spaces.GraphInstance(*value)
    return value


def _describe(space: Any) -> Any:
    """The name of a class in `capd.capabilities.robot.spaces`, and its arguments."""
    for kind in (ancestor.__name__ for ancestor in type(space).__mro__):
        if kind == "Box":
            return kind, space.shape, space.dtype.str, space.low, space.high
        if kind == "Discrete":
            return kind, int(space.n), int(space.start), space.dtype.str
        if kind == "MultiDiscrete":
            return kind, space.nvec, getattr(space, "start", 0), space.dtype.str
        if kind == "MultiBinary":
            return kind, int(space.n) if np.ndim(space.n) == 0 else space.shape
        if kind == "Text":
            return kind, space.max_length, space.min_length, "".join(space.character_list)
        if kind == "Dict" and all(isinstance(key, str) for key in space.spaces):
            return kind, {key: _describe(member) for key, member in space.spaces.items()}
        if kind in ("Tuple", "OneOf"):
            return kind, [_describe(member) for member in space.spaces]
        if kind == "Sequence":
            return kind, _describe(space.feature_space), bool(space.stack)
        if kind == "Graph":
            edges = space.edge_space
            return kind, _describe(space.node_space), None if edges is None else _describe(edges)
    raise Refusal(
        "Unsupported",
        f"The space {space!r:.200} is none of Gymnasium's own kinds, or has keys that are not "
        "text. Wrap the environment so that it uses those.",
    )


def _plain(value: Any) -> Any:
    """`value` in types that can travel. What has no such form becomes its repr."""
    if isinstance(value, (np.ndarray, np.generic)):
        return value if value.dtype.kind in "biuf" else _plain(value.tolist())
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, int):
        return int(value) if -(1 << 63) <= value < 1 << 63 else repr(value)
    kinds: tuple[Any, ...] = (float, str, bytes)
    for kind in kinds:
        if isinstance(value, kind):
            return kind(value)
    if isinstance(value, Mapping):
        return {_plain(key): _plain(member) for key, member in value.items()}
    if isinstance(value, (list, tuple)):
        return (list if isinstance(value, list) else tuple)(map(_plain, value))
    with contextlib.suppress(Exception):
        if hasattr(value, "__array__") and (array := np.asarray(value)).dtype.kind in "biuf":
            return array
    return repr(value)


if __name__ == "__main__":
    _connection = socket.socket(fileno=int(sys.argv[1]))
    _connection.set_inheritable(False)
    serve(_connection, pickle.load(_connection.makefile("rb")))
