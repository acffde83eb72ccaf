"""A training run's folder. Its methods block, and a crash at any point leaves one that resumes."""

import contextlib
import fcntl
import json
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from capd.core import errors
from capd.evals import disk
from capd.rollouts import Group

FORMAT = 1
_PLAN = "train.json"
_LOCK = ".lock"
_WHOLE = "whole"
_KEPT = 2  # checkpoints, and adapters


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path.expanduser().absolute()
        self.checkpoints = self.path / "checkpoints"
        self.adapter = self.path / "adapter"
        self.plot = self.path / "reward.png"
        self._adapters = self.path / "adapters"
        self._rollouts = self.path / "rollouts"
        self._metrics = self.path / "metrics.jsonl"

    def check(self, plan: Mapping[str, Any]) -> None:
        """Raises unless the folder is new, or holds a run of this plan. It changes nothing."""
        if (stored := self.read(_PLAN)) is None:
            with self._writing():
                taken = self.path.is_dir() and any(self.path.glob("[!.]*"))
            if taken or self.path.is_file():
                raise errors.InvalidArgument(
                    f"{self.path} is not a training run's. Give --out a new or empty folder."
                )
            return
        if stored.get("format") != FORMAT:
            raise errors.Unsupported(
                f"The run in {self.path} has format {stored.get('format')}, and this capd reads "
                f"{FORMAT}. Upgrade capd, or choose another --out."
            )
        for name, now in plan.items():
            if stored.get(name) != now:
                values = "" if isinstance(now, list) else f": {stored.get(name)!r}, not {now!r}"
                raise errors.InvalidArgument(
                    f"The run in {self.path} began with another value of {name}{values}. "
                    "Resume it as it was begun, or choose another --out."
                )

    def open(self, plan: Mapping[str, Any], stack: contextlib.ExitStack) -> int:
        """Locks it, drops whatever followed the last whole checkpoint, and returns that step."""
        with self._writing():
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            lock = stack.enter_context((self.path / _LOCK).open("ab"))
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise errors.WrongState(
                    f"Another run is training in {self.path}. Wait, or choose another --out."
                ) from None
            self.check(plan)
            self.write(_PLAN, {"format": FORMAT, **plan})
            whole = [n for n, path in _numbered(self.checkpoints) if (path / _WHOLE).exists()]
            step = max(whole, default=0)
            for folder in (self.checkpoints, self._adapters, self._rollouts, self.path / "evals"):
                folder.mkdir(exist_ok=True)
                for stale in [p for n, p in _numbered(folder) if n > step] + [*folder.glob(".*")]:
                    _remove(stale)
            if self.adapter.is_symlink() and not self.adapter.exists():
                self.adapter.unlink()
            kept = [line for line in self.metrics() if line["step"] <= step]
            disk.replace(self._metrics, b"".join(map(disk.json_line, kept)))
            return step

    def eval(self, step: int) -> Path:
        return self.path / "evals" / f"step-{step}"

    def checkpoint(self, step: int) -> Path:
        return self.checkpoints / f"checkpoint-{step}"

    def seal(self, step: int) -> None:
        """Marks a checkpoint that the trainer has written as one to resume from."""
        with self._writing():
            _sync_all(self.checkpoint(step))
            disk.replace(self.checkpoint(step) / _WHOLE, b"")
            disk.sync(self.checkpoint(step))
            for _, old in _numbered(self.checkpoints)[:-_KEPT]:
                _remove(old)

    def publish(self, step: int, save: Callable[[str], object]) -> Path:
        """Has `save` write an adapter, which gets its name only once it is whole on the disk."""
        final, draft = self._adapters / f"step-{step}", self._adapters / ".draft"
        with self._writing():
            if not final.exists():
                save(str(draft))
                _sync_all(draft)
                draft.rename(final)
                disk.sync(self._adapters)
            (link := self._adapters / ".link").symlink_to(final.relative_to(self.path))
            link.replace(self.adapter)
            for _, old in _numbered(self._adapters)[:-_KEPT]:
                _remove(old)
        return final

    def record(self, metrics: Mapping[str, Any], groups: Sequence[Group]) -> None:
        lines = (
            {**vars(rollout), "sequences": [vars(tokens) for tokens in rollout.sequences]}
            for group in groups
            for rollout in group.rollouts
        )
        with self._writing():
            file = self._rollouts / f"step-{metrics['step']}.jsonl"
            disk.replace(file, b"".join(map(disk.json_line, lines)))
            with self._metrics.open("ab") as appended:
                appended.write(disk.json_line(metrics))
            disk.sync(self._metrics)

    def metrics(self) -> list[dict[str, Any]]:
        """Without a line that a crash cut short."""
        found = []
        for line in self._metrics.read_bytes().splitlines() if self._metrics.exists() else ():
            with contextlib.suppress(ValueError):
                found.append(json.loads(line))
        return [line for line in found if isinstance(line, dict) and "step" in line]

    def read(self, name: str) -> dict[str, Any] | None:
        try:
            return dict(json.loads((self.path / name).read_bytes()))
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (OSError, ValueError, TypeError) as error:
            raise errors.InvalidArgument(f"{self.path / name} cannot be read: {error}.") from None

    def write(self, name: str, value: Mapping[str, Any] | bytes) -> None:
        data = value if isinstance(value, bytes) else json.dumps(value, indent=2).encode() + b"\n"
        with self._writing():
            disk.replace(self.path / name, data)

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except errors.Error:
            raise
        except OSError as error:
            raise errors.InvalidArgument(
                f"The folder {self.path} cannot be written: {error.strerror or error}."
            ) from None


def _numbered(folder: Path) -> list[tuple[int, Path]]:
    named = ((path.stem.rpartition("-")[2], path) for path in folder.glob("[!.]*"))
    return sorted((int(number), path) for number, path in named if number.isdecimal())


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink()


def _sync_all(folder: Path) -> None:
    for path in (*folder.rglob("*"), folder):
        disk.sync(path)
