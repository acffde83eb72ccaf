"""All that the page shows of one episode."""

import contextlib
import json
import shlex
from pathlib import Path

from capd.core import errors
from capd.viewer import stored
from capd.viewer.content import Content, Json, text_of
from capd.viewer.runs import ShownRun, row
from capd.viewer.timeline import timeline

_MOST_SIBLINGS = 64


def address_of(run: ShownRun) -> str:
    return f"api/runs/{run.key}"


def video_of(run: ShownRun, episode_id: str) -> Path:
    return stored.inside(run.folder, f"videos/{episode_id}.mp4")


def report(run: ShownRun, episode_id: str, content: Content) -> Json:
    episode = run.episode(episode_id)
    lines = stored.read_trace(run.folder, episode.id)
    # An episode's line has only the start of a long reason.
    grade = next((line for line in reversed(lines) if line.get("type") == "grade"), {})
    parts = grade.get("parts")
    if not (isinstance(parts, list) and all(isinstance(part, dict) for part in parts)):
        parts = episode.parts
    group = run.current().groups.get(episode.group, [])[:_MOST_SIBLINGS]
    kept = ("error", "stop_detail", "graded_by", "advantage", "input_tokens", "output_tokens")
    shown = row(episode) | {name: getattr(episode, name) for name in (*kept, "started", "daemon")}
    shown |= {
        "agent": run.agent,
        "environment": run.plan.environment.name,
        "args": json.dumps(episode.args, ensure_ascii=False) if episode.args else "",
        "reason": content.block("prose", grade.get("reason", episode.reason)),
        "parts": [
            {key: part.get(key) for key in ("score", "weight", "precondition")}
            | {key: text_of(part.get(key, "")) for key in ("name", "reason")}
            for part in parts
        ],
        "group": [{"id": one.id, "attempt": one.attempt, "reward": one.reward} for one in group],
        "timeline": timeline(lines, content),
        "robots": _robots(run, lines),
        "film_command": shlex.join(
            ["capd", "replay", str(run.folder), "--episode", episode.id, "--video"]
        ),
        "film_source": (source := run.plan.environment.source) and source.path,
    }
    with contextlib.suppress(errors.NotFound):
        video_of(run, episode.id)
        shown["video"] = f"{address_of(run)}/episodes/{episode.id}/video"
    return shown


def encoded(value: object) -> str:
    """JSON that a browser reads, in ASCII: a trace may hold half a surrogate pair, or NaN."""
    try:
        return json.dumps(value, allow_nan=False, default=text_of)
    except ValueError:
        text = json.dumps(value, default=text_of)
        return json.dumps(json.loads(text, parse_constant=lambda _: None))


def _robots(run: ShownRun, lines: list[stored.Line]) -> list[Json]:
    used = [
        name
        for name, kind in run.plan.environment.capabilities.items()
        if kind == "robot" and any(line.get("capability") == name for line in lines)
    ]
    if not used:
        return []
    from capd.viewer import robots  # NumPy is slow to load, and most runs have no robot

    return [motion for name in used if (motion := robots.motion(lines, name))]
