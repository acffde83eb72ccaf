"""What a task's setup left for the agent and the grader, and how two such scenes differ."""

import asyncio
import contextlib
import json
import re
import time
from dataclasses import dataclass, field, replace
from typing import Any

from capd.client.session import Session
from capd.core import errors
from capd.core.answer import Prompt
from capd.evals import likeness
from capd.evals.checking.workspace import Tree, as_text, read_tree
from capd.evals.likeness import Likeness
from capd.protos import daemon_pb2 as pb

_PICTURE_WIDTH = 320
_SETTLING_LOOKS = 4
_SETTLING_SECONDS = 0.5
_DATABASES = (".db", ".sqlite", ".sqlite3")
_HEX = re.compile(r"\b[0-9a-f]{7,64}\b")


@dataclass
class Scene:
    prompt: Prompt
    began: tuple[float, float]
    """By the calendar's clock and by the monotonic one, as is `ended`."""
    ended: tuple[float, float] = (0, 0)
    stored: dict[str, Any] = field(default_factory=dict)
    trees: dict[str, Tree] = field(default_factory=dict)
    """By capability."""
    roots: dict[str, list[str]] = field(default_factory=dict)
    """Where each of them begins."""
    views: dict[str, Any] = field(default_factory=dict)
    """What pages, desktops and robots show, by a description. A picture is bytes."""
    moving: list[str] = field(default_factory=list)
    """Views that were left out, since they change by themselves."""
    ids: list[str] = field(default_factory=list)
    """Names that differ in every session."""
    shared: dict[str, str] = field(default_factory=dict)
    host_files: list[str] = field(default_factory=list)
    allows: Any = None
    code: str = ""
    """The same for tasks that differ only in their data."""

    def plain(self, value: Any) -> Any:
        """Without this session's ids."""
        if isinstance(value, str):
            return _HEX.sub(lambda m: "<id>" if self._is_id(m[0]) else m[0], value)
        if isinstance(value, dict):
            return {self.plain(key): self.plain(item) for key, item in value.items()}
        return [self.plain(item) for item in value] if isinstance(value, list) else value

    def _is_id(self, word: str) -> bool:
        return any(one.startswith(word) for one in self.ids)


def now() -> tuple[float, float]:
    return time.time(), time.monotonic()


async def take_scene(
    session: Session, prompt: Prompt, began: tuple[float, float], settle: bool
) -> Scene:
    """With `settle`, it waits for screens and robots to come to rest."""
    request = pb.InspectTaskRequest()
    told = await session._link.call("InspectTask", request, pb.InspectTaskResponse, timeout=None)
    report = json.loads(told.report_json)
    scene = Scene(prompt, began, ids=[session.id])
    scene.stored, scene.shared = report["stored"], report["shared"]
    scene.host_files, scene.allows = report["host_files"], report["allows"]
    scene.code = report["code"]
    written: dict[str, list[str]] = {}
    async for event in session.trace():
        paths = written.setdefault(event.capability, [])
        if event.method.endswith((".WriteFile", ".Upload")) and event.requests:
            path = event.requests[0].get("path") or event.requests[0].get("destination", {})
            paths += [path["text"]] if "text" in path else []
    granted, watched = session.as_agent().capabilities, []
    for name, info in session.capabilities.items():
        if info.kind == "shell" and (name in written or name in granted):
            outside = [p for p in written.get(name, ()) if re.match(r"/(?!workspace\b)", p)]
            scene.roots[name] = [".", *outside]
        elif info.kind == "app" and name in written:  # the rest is its own, such as logs and keys
            listed = await session[name].files.list()
            databases = [entry.name for entry in listed if entry.name.endswith(_DATABASES)]
            scene.roots[name] = [*written[name], *databases]
        elif info.kind == "robot" and not info.physical:
            watched += [name] if name in written or name in granted else []
        elif info.kind == "browser" or (info.kind == "desktop" and info.endpoints):
            watched += [name] if name in written else []
    for name, roots in scene.roots.items():
        scene.trees[name] = await read_tree(session[name], roots)
        scene.ids += scene.trees[name].commits
    scene.views = await _views(session, watched)
    looks = []
    for _ in range(_SETTLING_LOOKS if settle and watched else 0):
        await asyncio.sleep(_SETTLING_SECONDS)
        looks.append(scene.views)
        scene.views = await _views(session, watched)
        alike = Likeness(began[0], time.time())
        scene.moving = [n for n in looks[-1] if _moves(n, looks, scene.views.get(n), alike)]
        if not scene.moving:
            break
    scene.ended = now()
    return scene


def _moves(name: str, looks: list[dict[str, Any]], view: Any, alike: Likeness) -> bool:
    """A slow drawing differs too little from one look to the next. A caret's blink repeats."""
    is_new = isinstance(view, bytes) and all(look.get(name) != view for look in looks)
    return is_new or bool(_view_difference(looks[-1][name], view, alike))


async def _views(session: Session, names: list[str]) -> dict[str, Any]:
    views: dict[str, Any] = {}
    for name in names:
        client, kind = session[name], session.capabilities[name].kind
        if kind == "robot":
            try:
                observation = await client.observe()
            except errors.Unsupported:  # nothing to render with
                observation = await client.observe(cameras=[])
            for part, value in observation.items():
                picture = part.startswith("image.") and getattr(value, "itemsize", 0) == 1
                views[f"{part!r} as {name} observes it"] = value.tobytes() if picture else value
            views[f"the true state of {name}"] = (await client.state()).truth
            continue
        with contextlib.suppress(errors.PageError, errors.WrongState):  # such as an open dialog
            if kind == "browser":
                views[f"the tabs of {name}"] = [tab.url for tab in (await client.state()).tabs]
                views[f"the page in {name}"] = re.sub(r" \[ref=\w+\]", "", await client.snapshot())
            else:
                views[f"the windows of {name}"] = sorted(w.title for w in await client.windows())
            shot = await client.view(_PICTURE_WIDTH).screenshot(format="raw")
            views[f"the screen of {name}"] = bytes(shot.data)
    return views


def _between(one: Scene, other: Scene) -> Likeness:
    return Likeness(min(one.began[0], other.began[0]), max(one.ended[0], other.ended[0]))


def fixed_difference(one: Scene, other: Scene) -> str | None:
    """Of the prompt, the files and the stored state. It may take a while, so use a thread."""
    alike = _between(one, other)
    prompts = one.plain(one.prompt), other.plain(other.prompt)
    if how := replace(alike, epochs=False).values(*prompts):
        return f"the prompt differs ({how})"
    for name in one.trees.keys() & other.trees.keys():
        if how := _tree_difference(one, other, name, alike):
            return how
    for name in {**one.stored, **other.stored}:
        ours, theirs = one.stored.get(name), other.stored.get(name)
        if _is_reading(ours, one) and _is_reading(theirs, other):
            continue
        if how := alike.values(one.plain(ours), other.plain(theirs)):
            return f"what setup stores in self.{name} differs ({how})"
    return None


def shown_difference(one: Scene, other: Scene) -> str | None:
    """Of pages, desktops and robots, which may not have come to rest."""
    alike = _between(one, other)
    for name in one.views:
        if name in other.views and name not in (*one.moving, *other.moving):
            views = one.plain(one.views[name]), other.plain(other.views[name])
            if how := _view_difference(*views, alike):
                return f"{name} differs ({how})"
    return None


def _view_difference(one: Any, other: Any, alike: Likeness) -> str | None:
    if isinstance(one, bytes) and isinstance(other, bytes):
        return likeness.pixels(one, other)
    return alike.values(one, other)


def _is_reading(value: Any, scene: Scene) -> bool:
    return isinstance(value, float) and scene.began[1] <= value <= scene.ended[1]


def _tree_difference(one: Scene, other: Scene, name: str, alike: Likeness) -> str | None:
    ours, theirs = one.trees[name], other.trees[name]
    where = "" if name == "shell" else f" of {name}"
    pairs = [(path, path) for path in ours.entries if path in theirs.entries]
    only = [
        sorted(a.entries.keys() - b.entries.keys()) for a, b in ((ours, theirs), (theirs, ours))
    ]
    # A name may hold the time, and then its like is at the same place among the rest.
    for a, b in zip([*only[0], ""], [*only[1], ""], strict=False):
        if alike.texts(one.plain(a), other.plain(b)):
            return f"the file {a or b}{where} is there in one session and not in the other"
        pairs += [(a, b)] if a else []
    for a, b in pairs:
        how = alike.texts(ours.entries[a], theirs.entries[b])
        data = ours.contents.get(a), theirs.contents.get(b)
        if data[0] is not None and data[1] is not None and data[0] != data[1]:
            how = how or alike.texts(one.plain(as_text(data[0])), other.plain(as_text(data[1])))
        if how:
            return f"the file {a}{where} differs ({how})"
    # A tree's id changes with a time in any of its files, so only the subjects can be compared.
    for folder in ours.histories.keys() & theirs.histories.keys():
        if how := alike.texts(ours.histories[folder], theirs.histories[folder]):
            return f"the git history in {folder}{where} differs ({how})"
    return None
