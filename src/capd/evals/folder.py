"""Reading a run folder, which may be in the middle of being written."""

import json
import os
from pathlib import Path

import msgspec

from capd.core import errors
from capd.evals.plan import FORMAT, Plan
from capd.evals.results import Episode, Run

PLAN = "run.json"
EPISODES = "episodes.jsonl"


def load(folder: str | os.PathLike[str]) -> Run:
    """The run in a folder, whether it has finished, was stopped or is still going."""
    path = Path(folder).absolute()
    plan = read_plan(path)
    return Run(path, plan, (episode for episode, _ in read_episodes(path, plan)))


def read_plan(folder: Path) -> Plan:
    file = folder / PLAN
    try:
        stored = json.loads(file.read_bytes())
        version = stored.get("format") if isinstance(stored, dict) else None
        if not isinstance(version, int):
            raise ValueError("it names no format")
        if version <= FORMAT:
            return msgspec.convert(stored, Plan)
    except (FileNotFoundError, NotADirectoryError):
        inner = sorted(path.parent.name for path in folder.glob(f"*/{PLAN}"))[-5:]
        advice = f" Name one of the runs in it, such as {', '.join(inner)}." * bool(inner)
        raise errors.NotFound(f"{folder} is not a run folder: it has no {PLAN}.{advice}") from None
    except (OSError, ValueError, RecursionError, msgspec.ValidationError) as error:
        raise errors.InvalidArgument(f"{file} is not a capd run's: {error}.") from None
    raise errors.Unsupported(
        f"The run in {folder} has format {version}, and this capd reads up to {FORMAT}. "
        "Upgrade capd."
    )


def read_episodes(folder: Path, plan: Plan) -> list[tuple[Episode, bytes]]:
    """Each episode once, with its line. A last line that was cut short is left out."""
    file = folder / EPISODES
    try:
        lines = file.read_bytes().rstrip().split(b"\n")
    except FileNotFoundError:
        return []
    except OSError as error:
        raise errors.InvalidArgument(f"{file} cannot be read: {error.strerror}.") from None
    planned = {slot.id: slot.task for slot in plan.slots()}
    found: dict[str, tuple[Episode, bytes]] = {}
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            episode = _parsed(line)
            if planned.get(episode.id) != episode.task:
                raise msgspec.ValidationError(f"{episode.id!r:.80} is no episode of this run")
        except (ValueError, RecursionError, msgspec.ValidationError) as error:
            if number == len(lines) and not isinstance(error, msgspec.ValidationError):
                break
            raise errors.InvalidArgument(
                f"{file}, line {number}, is damaged: {error}. "
                "Delete the line; resuming plays whatever is missing."
            ) from None
        if episode.id not in found or found[episode.id][0].status == "error":
            found[episode.id] = episode, line + b"\n"
    return list(found.values())


def _parsed(line: bytes) -> Episode:
    try:
        return msgspec.json.decode(line, type=Episode)
    except (ValueError, msgspec.DecodeError):
        # The quicker decoder refuses some that can be read, such as a BOM or a lone surrogate.
        return msgspec.convert(json.loads(line), Episode)
