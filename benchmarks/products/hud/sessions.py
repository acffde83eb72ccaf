"""hud's quickest sessions: served from the caller's process, which has imported hud already."""

import contextlib
from contextlib import AbstractAsyncContextManager

import hud

from benchmarks.products.hud import environment
from benchmarks.products.hud.shell import shell_on
from benchmarks.workloads.shell import Opener

RUNTIME = hud.LocalRuntime(lambda task: environment.build())


def sessions() -> AbstractAsyncContextManager[Opener]:
    return contextlib.nullcontext(lambda: shell_on(RUNTIME))
