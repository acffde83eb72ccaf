"""hud's server in a process of its own."""

from contextlib import AbstractAsyncContextManager

import hud

from benchmarks.products.hud import environment
from benchmarks.products.hud.shell import connected
from benchmarks.workloads.shell import Opener


def start() -> AbstractAsyncContextManager[Opener]:
    return connected(hud.SubprocessRuntime(environment.__file__))
