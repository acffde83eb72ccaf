"""A command in new namespaces, with an empty workspace. Nothing outlives the command."""

import contextlib
import subprocess
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager

from benchmarks.workloads.shell import Opener

_BUBBLEWRAP = "bwrap --unshare-all --ro-bind / / --proc /proc --dev /dev --tmpfs /tmp --chdir /tmp"


class _Bubblewrap:
    async def run(self, argv: Sequence[str]) -> tuple[int, str]:
        done = subprocess.run([*_BUBBLEWRAP.split(), *argv], stdout=subprocess.PIPE, text=True)
        return done.returncode, done.stdout


def sessions() -> AbstractAsyncContextManager[Opener]:
    return contextlib.nullcontext(lambda: contextlib.nullcontext(_Bubblewrap()))
