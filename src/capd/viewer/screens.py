"""Where an agent pointed, on the picture that it had last been shown.

Coordinates are pixels of a view, which may be scaled or a part of the screen (see screen.proto).
This follows the views through a trace as the daemon did. Places are kept as shares of the whole
screen, so a scaled episode is marked rightly even if its trace never gives the screen's own size.
"""

import contextlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TypeAlias

from capd.capabilities.screen.views import View
from capd.core import errors
from capd.evals.traces import method_of
from capd.protos import screen_pb2 as pb
from capd.viewer.content import Json
from capd.viewer.stored import Line

_Point: TypeAlias = tuple[float, float]
_Box: TypeAlias = tuple[float, float, float, float]
_WHOLE = (0.0, 0.0, 1.0, 1.0)


@dataclass
class _Screen:
    size: tuple[int, int] | None = None
    shape: tuple[int, int] | None = None
    """The size of the last picture of all of it, at whatever scale."""
    views: dict[str, Json] = field(default_factory=dict)
    """By role."""
    pointer: _Point | None = None
    seen: tuple[Json, _Box] | None = None

    def view(self, chosen: Json) -> tuple[View, tuple[int, int]] | None:
        size = self.size
        if size is None and "region" not in chosen and chosen.keys() & {"width", "height"}:
            size = (chosen["width"], chosen["height"]) if len(chosen) == 2 else self.shape
        return size and (View.of(pb.ScreenView(**chosen), size), size)

    def place(self, point: Json, chosen: Json) -> _Point | None:
        if not (known := self.view(chosen)):
            return None
        view, (width, height) = known
        x, y = view.to_screen(pb.ScreenPoint(**point))
        return (x + 0.5) / width, (y + 0.5) / height

    def box(self, chosen: Json) -> _Box | None:
        if "region" not in chosen:
            return _WHOLE
        if not (known := self.view(chosen)):
            return None
        (x, y, width, height), (across, down) = known[0].box, known[1]
        return x / across, y / down, width / across, height / down


class Screens:
    """Give it each step's calls in order, and then the pictures that the step returned."""

    def __init__(self) -> None:
        self._screens: dict[str, _Screen] = defaultdict(_Screen)

    def follow(self, calls: list[Line], returned: list[Json]) -> list[Json]:
        """The step's pictures, after one that shows its aim if it pointed at something."""
        marks: dict[str, list[tuple[str, list[_Point]]]] = defaultdict(list)
        shots: list[tuple[str, tuple[int, int], _Box]] = []
        for call in calls:
            if call.get("error") or not (call.get("requests") and call.get("responses")):
                continue
            if method_of(call) not in ("Act", "Screenshot", "Info"):
                continue
            name = call["capability"]
            with contextlib.suppress(errors.InvalidArgument):  # it has changed its size since
                marks[name] += self._marks(self._screens[name], call)
            with contextlib.suppress(errors.InvalidArgument):
                shots += [(name, *shot) for shot in self._look(self._screens[name], call)]
        before = {name: self._screens[name].seen for name in marks}
        for picture in returned:
            for name, size, box in shots:
                if size == (picture.get("width"), picture.get("height")):
                    self._screens[name].seen = picture, box
        aims = []
        for name, made in marks.items():
            if seen := before[name] or self._screens[name].seen:
                picture, box = seen
                drawn = [mark for kind, path in made if (mark := _drawn(kind, path, box))]
                if drawn and before[name]:
                    aims.append(picture | {"marks": drawn, "caption": "Aimed at"})
                elif drawn:  # it acted before it had looked
                    returned = [p | {"marks": drawn} if p is picture else p for p in returned]
        return aims + [picture | {"caption": "Then"} if aims else picture for picture in returned]

    def _marks(self, screen: _Screen, call: Line) -> Iterator[tuple[str, list[_Point]]]:
        request = call["requests"][0]
        chosen = request.get("view", screen.views.get(call["role"], {}))
        if not chosen:  # the screen's own pixels, whose count this very call may be first to tell
            _learn_size(screen, call)
        actions = request.get("actions", [])
        for index, action in enumerate(actions):
            for kind, details in action.items():
                if kind == "move":
                    points = [details]
                elif kind == "drag":
                    points = details.get("path", [])
                elif kind in ("click", "scroll"):
                    points = [details["at"]] if "at" in details else []
                elif kind in ("mouse_down", "mouse_up"):
                    points = []
                else:
                    continue
                path = [screen.place(point, chosen) for point in points] or [screen.pointer]
                screen.pointer = path[-1]
                if kind != "move" or index == len(actions) - 1:
                    yield kind, [point for point in path if point]

    def _look(self, screen: _Screen, call: Line) -> Iterator[tuple[tuple[int, int], _Box]]:
        """The size of the call's screenshot and what it shows, unless it is a close-up."""
        _learn_size(screen, call)
        request, image = call["requests"][0], call["responses"][0].get("screenshot")
        if image is None or "region" in _options(request):
            return
        size = image["width"], image["height"]
        if "view" not in request:
            screen.views[call["role"]] = {"width": size[0], "height": size[1]}
        if box := screen.box(request.get("view", {})):
            screen.shape = size if box == _WHOLE else screen.shape
            yield size, box


def _options(request: Json) -> Json:
    return dict(request.get("options") or request.get("screenshot") or {})


def _learn_size(screen: _Screen, call: Line) -> None:
    request, response = call["requests"][0], call["responses"][0]
    options = _options(request)
    if "width" in response and "height" in response:
        screen.size = response["width"], response["height"]
    elif (image := response.get("screenshot")) and not request.get("view"):
        scale = options.get("scale", 1)
        if not options.keys() & {"width", "height", "region"} and (scale == 1 or not screen.size):
            screen.size = round(image["width"] / scale), round(image["height"] / scale)


def _drawn(kind: str, path: list[_Point], box: _Box) -> Json | None:
    """A mark, in shares of the picture that shows `box`."""
    points = [((x - box[0]) / box[2], (y - box[1]) / box[3]) for x, y in path]
    if points and all(0 <= share <= 1 for point in points for share in point):
        return {"kind": kind, "points": points}
    return None
