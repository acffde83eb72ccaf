"""What a run is meant to play: the contents of run.json."""

import hashlib
import itertools
import numbers
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from capd.client.records import Manifest, TaskRow
from capd.core import errors

FORMAT = 1
MAX_EPISODES = 1_000_000


@dataclass(frozen=True)
class Source:
    """A user's file, as it was when the run began."""

    path: str
    sha256: str

    @classmethod
    def of(cls, file: Path) -> Self:
        return cls(str(file.resolve()), hashlib.sha256(file.read_bytes()).hexdigest())

    def is_also(self, other: Self) -> bool:
        """A file that was edited, or moved, is still the same file. One that was both is not."""
        return self.path == other.path or self.sha256 == other.sha256


@dataclass(frozen=True)
class AgentRecord:
    name: str
    args: dict[str, Any]
    """Without their secrets."""
    source: Source | None = None
    files: list[Source] = field(default_factory=list)
    """What else it was set up from, such as a policy's mapping."""

    def is_also(self, other: Self) -> bool:
        if self.source and other.source:
            same_function = self.name.rpartition(":")[2] == other.name.rpartition(":")[2]
            return same_function and self.source.is_also(other.source)
        return self.name == other.name


@dataclass(frozen=True)
class EnvironmentRecord:
    name: str
    capabilities: dict[str, str]
    """Each one's kind, by name."""
    limits: dict[str, float]
    """Those that can change a reward."""
    source: Source | None = None

    @classmethod
    def of(cls, manifest: Manifest, source: Source | None) -> Self:
        kinds = {name: info.kind for name, info in manifest.capabilities.items()}
        ignored = ("sessions", "lease", "trace_bytes")
        limits = {name: v for name, v in vars(manifest.limits).items() if name not in ignored}
        return cls(manifest.name, kinds, limits, source)


@dataclass(frozen=True)
class TaskLimits:
    timeout: float
    max_steps: int | None


@dataclass(frozen=True)
class Slot:
    """An episode that is yet to be played. Its id is the same in every sitting of the run."""

    id: str
    group: str
    task: str
    args: dict[str, Any]
    seed: int
    attempt: int

    @property
    def agent_seed(self) -> int:
        return int.from_bytes(hashlib.sha256(f"{self.seed}/{self.attempt}".encode()).digest()[:8])


@dataclass(frozen=True, kw_only=True)
class Plan:
    format: int = FORMAT
    capd: str
    created: str
    environment: EnvironmentRecord
    isolation: str
    network: str | list[str] = "closed"
    memory_cap: str | None = None
    agent: AgentRecord
    limits: dict[str, TaskLimits]
    group: int
    seeds: list[int]
    tasks: list[TaskRow]

    @property
    def size(self) -> int:
        return len(self.tasks) * len(self.seeds) * self.group

    def slots(self) -> Iterator[Slot]:
        return itertools.chain.from_iterable(map(self.slots_of, range(len(self.tasks))))

    def slots_of(self, index: int) -> Iterator[Slot]:
        row = self.tasks[index]
        name = file_name(row.task)
        for seed, attempt in itertools.product(self.seeds, range(self.group)):
            group = f"{name}-r{index}-s{seed}"
            yield Slot(f"{group}-a{attempt}", group, row.task, row.args, seed, attempt)

    def conflict(self, new: "Plan") -> str | None:
        """Why episodes that are played under `new` cannot join this run's."""
        was, now = self.environment, new.environment
        if not self.agent.is_also(new.agent):
            return _contrast("another agent", self.agent.name, new.agent.name)
        if was.source and now.source and not was.source.is_also(now.source):
            return _contrast("another environment", was.source.path, now.source.path)
        pairs: list[tuple[str, object, object]] = [
            ("other agent arguments", self.agent.args, new.agent.args),
            ("another environment", was.name, now.name),
            ("another environment's capabilities", was.capabilities, now.capabilities),
            ("another isolation level", self.isolation, new.isolation),
            ("another network policy", self.network, new.network),
            ("another task set", f"{len(self.tasks)} rows", f"{len(new.tasks)} rows"),
            *(
                ("another task set", vars(old), vars(row))
                for old, row in zip(self.tasks, new.tasks, strict=False)
                if old != row
            ),
            ("other seeds", _spell(self.seeds), _spell(new.seeds)),
            ("another group size", self.group, new.group),
            *(
                (f"other limits for {task}", vars(limits), vars(new.limits[task]))
                for task, limits in self.limits.items()
                if task in new.limits
            ),
            *(
                (f"other limits ({name})", value, now.limits.get(name, value))
                for name, value in was.limits.items()
            ),
        ]
        return next((_contrast(*pair) for pair in pairs if pair[1] != pair[2]), None)

    def edited_files(self, new: "Plan") -> list[str]:
        pairs = (
            (self.agent.source, new.agent.source),
            *zip(self.agent.files, new.agent.files, strict=False),
            (self.environment.source, new.environment.source),
        )
        return [now.path for was, now in pairs if was and now and was.sha256 != now.sha256]


def file_name(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.-]+", "_", text)[:60]


def checked_seeds(seeds: Iterable[int]) -> list[int]:
    if isinstance(seeds, str | bytes) or not isinstance(seeds, Iterable):
        raise errors.InvalidArgument(f"seeds takes a range or a list, not {seeds!r}.")
    listed = list(itertools.islice(seeds, MAX_EPISODES + 1))
    for seed in listed:
        whole = isinstance(seed, numbers.Integral) and not isinstance(seed, bool)
        if not whole or not 0 <= seed < 1 << 64:
            raise errors.InvalidArgument(
                f"A seed is a whole number from 0 to 2**64 - 1, not {seed!r:.80}."
            )
    if not listed:
        raise errors.InvalidArgument("There is no seed to play. A range leaves out its end.")
    if len(set(listed)) < len(listed):
        raise errors.InvalidArgument("A seed is listed twice. To repeat a seed, raise group.")
    return [int(seed) for seed in listed]


def _spell(seeds: list[int]) -> str:
    in_a_row = all(second == first + 1 for first, second in itertools.pairwise(seeds))
    return f"{seeds[0]}:{seeds[-1] + 1}" if in_a_row and seeds else str(seeds)


def _contrast(what: str, was: object, now: object) -> str:
    return f"{what}: {was!s:.300}, not {now!s:.300}"
