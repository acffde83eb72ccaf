"""The process in which `driver` runs."""

import os
import pickle
import socket
import subprocess
import sys
from collections.abc import Callable
from typing import Any

from capd.capabilities.robot import gl
from capd.capabilities.robot.gym import driver, source
from capd.core import errors
from capd.core.exits import describe_exit


class DriverProcess:
    """It is in the worker's process group, and ends with the worker."""

    def __init__(self, target: str | Callable[..., Any], python: str | None) -> None:
        loadable: Any = target
        if isinstance(target, str) and target.rpartition(":")[0].endswith(".py"):
            loadable = source.of_file(target)
        elif python and not isinstance(target, str):
            loadable = source.of_factory(target)
        gl.choose_for_mujoco()
        self._python = python or sys.executable
        self._connection, theirs = socket.socketpair()
        self._replies = self._connection.makefile("rb")
        with theirs:
            self._wait = self._spawn(theirs, loadable) if python else self._fork(theirs, loadable)
        self._receive(
            f" It had not started: check that {self._python} is a Python with gymnasium and numpy."
        )

    def ask(self, order: str, *arguments: object) -> Any:
        try:
            driver.send(self._connection, (order, *arguments))
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            raise errors.InvalidArgument(
                f"An environment's arguments go to its own process, and these cannot: {error}. "
                "Give them inside a factory."
            ) from None
        except OSError:
            pass  # it has died, and how is told below
        return self._receive()

    def _receive(self, advice: str = "") -> Any:
        try:
            kind, value = pickle.load(self._replies)
        except (EOFError, OSError, pickle.UnpicklingError):
            how = describe_exit(self._wait())
            raise errors.Crashed(f"The environment's simulator {how}.{advice}") from None
        if kind:
            raise errors.from_kind(kind, value)
        return value

    def _fork(self, theirs: socket.socket, target: object) -> Callable[[], int]:
        if pid := os.fork():
            return lambda: os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        try:
            self._replies.close()
            self._connection.close()
            driver.serve(theirs, target)
        finally:
            os._exit(1)

    def _spawn(self, theirs: socket.socket, target: object) -> Callable[[], int]:
        # run_path keeps the driver's own folder off the path, and the author's on it.
        script = f"import runpy; runpy.run_path({driver.__file__!r}, run_name='__main__')"
        try:
            process = subprocess.Popen(
                [os.path.expanduser(self._python), "-c", script, str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
            )
        except OSError as error:
            raise errors.Unsupported(
                f"python={self._python!r} cannot be run: {error.strerror}. It names an "
                'interpreter, such as ".venv-sim/bin/python", from the environment file\'s folder.'
            ) from None
        driver.send(self._connection, target)
        return process.wait
