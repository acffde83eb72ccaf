"""From a run's target and `--daemons`, `--runtime` and `--ray-address` to its places."""

import contextlib
import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from capd.client.daemon import Daemon
from capd.core import errors
from capd.core.limits import require_positive
from capd.evals.runtimes.local import LocalStation
from capd.evals.runtimes.station import Place, Player
from capd.evals.targets import Target, kind_of

MAX_DAEMONS = 1024
_PATIENCE_SECONDS = 10.0


@dataclass(frozen=True)
class Runtime:
    """What was asked for. A wrong combination is raised as it is made."""

    targets: Sequence[Target]
    token: str | None
    unisolated: bool
    daemons: int | None
    kind: str
    ray_address: str | None

    def __post_init__(self) -> None:
        if self.kind not in ("local", "ray"):
            raise errors.unknown("runtime", self.kind, ("local", "ray"))
        if self.ray_address is not None and self.kind != "ray":
            raise errors.InvalidArgument("--ray-address is for --runtime ray. Add that.")
        if self.daemons is not None:
            require_positive("daemons", self.daemons, whole=True)
        if not self.targets or max(len(self.targets), self.daemons or 0) > MAX_DAEMONS:
            raise errors.InvalidArgument(f"A run has from 1 to {MAX_DAEMONS} daemons.")
        running = [kind_of(target) in ("url", "daemon") for target in self.targets]
        if len(running) > 1 and not all(running):
            raise errors.InvalidArgument(
                f"Several targets must all be daemons' URLs, and "
                f"{self.targets[running.index(False)]} is none. For several daemons of one "
                "environment file, use --daemons N."
            )
        if running[0] and (self.kind == "ray" or self.daemons not in (None, len(running))):
            flag = "--runtime ray" if self.kind == "ray" else "--daemons"
            raise errors.InvalidArgument(
                f"{flag} starts daemons, so its target is an environment file. To use daemons "
                "that are running, leave it out and list their URLs."
            )
        names = [each.url if isinstance(each, Daemon) else each for each in self.targets]
        if twice := [name for index, name in enumerate(names) if name in names[:index]]:
            raise errors.InvalidArgument(
                f"{twice[0]} is listed twice. To play more, raise --parallel."
            )

    async def places(
        self,
        player: Player,
        agent: str | Callable[..., Any],
        agent_args: Mapping[str, Any],
        out: Path | None,
        stack: contextlib.AsyncExitStack,
    ) -> list[Place]:
        """`agent` and `agent_args` are what `player` was made from."""
        if self.kind == "ray":
            from capd.evals.runtimes.ray.places import places_on_ray

            return await places_on_ray(self, player, agent, agent_args, out, stack)
        targets = [*self.targets] * (self.daemons or 1) if len(self.targets) == 1 else self.targets
        patience = _PATIENCE_SECONDS if len(targets) > 1 else None
        return [
            Place(
                functools.partial(LocalStation.open, target, self.token, self.unisolated, player),
                patience,
            )
            for target in targets
        ]
