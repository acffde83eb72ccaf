"""Which levels of isolation a daemon tries, and what it says when it must settle or stop."""

import os
from collections.abc import Callable
from pathlib import Path

from capd.core.errors import InvalidArgument, Unsupported
from capd.daemon.sandbox.config import SandboxConfig
from capd.daemon.sandbox.levels import Level, Unisolated
from capd.daemon.sandbox.namespaces import Namespaces

VARIABLE = "CAPD_ISOLATION"
_FLAGS = """\
- In Docker or Podman, run with `--security-opt seccomp=docker/seccomp.json` (the profile that \
comes with capd), `--security-opt apparmor=unconfined`, and /proc unmasked: \
`--security-opt systempaths=unconfined` (Podman: `--security-opt unmask=ALL`).
- On Ubuntu 23.10 and later: `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`.
- If `sysctl user.max_user_namespaces` says 0: `sudo sysctl user.max_user_namespaces=15000`."""
_NEEDS = f"Linux 5.12 or later, and the right to make user namespaces:\n{_FLAGS}"
_UNISOLATED = """\
Or pass `--unisolated` (in Python, `unisolated=True`) to run without isolation: agents can then do \
all that the daemon's user can, and scores cannot be trusted."""


def _landlocked(config: SandboxConfig, stage: Path) -> Level:
    from capd.daemon.sandbox.landlocked import Landlocked  # most daemons never need it

    return Landlocked(config, stage)


_LEVELS: dict[str, Callable[[SandboxConfig, Path], Level]] = {
    "namespaces": Namespaces,
    "landlock": _landlocked,
    "none": Unisolated,
}


class Choice:
    def __init__(self, config: SandboxConfig) -> None:
        self._demanded = config.least_isolation
        self._refusals: dict[str, str] = {}
        forced = os.environ.get(VARIABLE, "").strip()
        if forced not in ("", "namespaces", "landlock"):
            raise InvalidArgument(f"{VARIABLE} is namespaces or landlock, not {forced!r:.80}.")
        strongest_first = list(_LEVELS)
        names = ([forced] if forced else strongest_first[:2]) if config.isolated else ["none"]
        enough = strongest_first[: strongest_first.index(self._demanded or "none") + 1]
        self.levels = {name: _LEVELS[name] for name in names if name in enough}
        """How to make each level that is worth trying, strongest first."""
        if not self.levels:
            remedy = f"Unset {VARIABLE}" if config.isolated else "Drop --unisolated"
            raise Unsupported(f"{self._demand}, which is more than {names[0]}. {remedy}.")

    def refused(self, name: str, why: Exception) -> None:
        self._refusals[name] = str(why)

    def failure(self) -> Unsupported:
        namespaces, landlock = map(self._refusals.get, ("namespaces", "landlock"))
        if namespaces is None:
            return Unsupported(
                f"The isolation level landlock is not to be had here: {landlock}. Unset {VARIABLE}."
            )
        lead = f"{self._demand}, and capd cannot" if self._demanded else "capd cannot"
        lines = [f"{lead} isolate sessions here ({namespaces}). It needs {_NEEDS}"]
        if landlock:
            lines.append(f"The weaker level, landlock, is not to be had either: {landlock}.")
        return Unsupported("\n".join(lines if self._demanded else [*lines, _UNISOLATED]))

    def caveat(self) -> str:
        """For a daemon that has settled for landlock."""
        reason = self._refusals.get("namespaces")
        cause = f"Namespaces are refused here ({reason})" if reason else f"{VARIABLE} is set"
        remedy = f"For many at once, capd needs {_NEEDS}" if reason else "Unset it for many."
        return (
            f"{cause}, so the isolation level is landlock: one session at a time, on a read-only "
            f"system, with Limits(disk_bytes=) kept by a watchdog. {remedy}"
        )

    @property
    def _demand(self) -> str:
        return f'The environment demands isolation="{self._demanded}"'
