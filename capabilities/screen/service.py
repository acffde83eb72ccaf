"""The part of a service that both screens share: the RPCs Screenshot, Act and Info."""

import abc
import asyncio
import collections
import contextlib
import dataclasses
from collections.abc import AsyncIterator
from typing import Protocol

from google.protobuf.message import Message

from capd.capabilities.screen import pictures, script
from capd.capabilities.screen.backend import ScreenBackend, Shot
from capd.capabilities.screen.hands import Hands
from capd.capabilities.screen.views import View
from capd.core import json_text
from capd.core.capability import Caller, Service
from capd.core.image import Image
from capd.core.role import Role
from capd.protos import screen_pb2 as pb

_MOST_NOTES = 50


class ScreenService(Service, abc.ABC):
    """A subclass gives `backend`, and does its own calls that use the screen in a `turn`."""

    def __init__(self) -> None:
        self._turn = asyncio.Lock()
        self._hands: Hands | None = None
        self._views = {role: pb.ScreenView() for role in Role}
        self._notes = {role: collections.deque[str](maxlen=_MOST_NOTES) for role in Role}
        self._traced: tuple[Message, Message] | None = None

    @abc.abstractmethod
    async def backend(self) -> ScreenBackend:
        """The screen, started if need be: the same object for as long as it lives.

        Raises `Restarting` once when it has died, and gives a fresh one the next time.
        """

    def note(self, text: str) -> None:
        """Tells the agent of something with its next result, and the controller with its own."""
        for notes in self._notes.values():
            notes.append(json_text.encodable(text))

    def save_views(self) -> list[bytes]:
        """How each role's last picture was scaled, which its next click goes by."""
        return [self._views[role].SerializeToString() for role in Role]

    def load_views(self, saved: list[bytes]) -> None:
        self._views = dict(zip(Role, map(pb.ScreenView.FromString, saved), strict=True))

    def take_notes(self, caller: Caller) -> list[str]:
        notes = self._notes[caller.role]
        return [notes.popleft() for _ in range(len(notes))]

    @contextlib.asynccontextmanager
    async def turn(self) -> AsyncIterator[Hands]:
        """Sole use of the screen. After a failure or a cancellation, nothing stays pressed."""
        async with self._turn:
            backend = await self.backend()
            if self._hands is None or self._hands.backend is not backend:
                await self._release()
                self._hands = Hands(backend)
            try:
                yield self._hands
            except BaseException:
                await self._release()
                raise

    async def view(
        self, caller: Caller, backend: ScreenBackend, fixed: pb.ScreenView | None
    ) -> View:
        """What the caller's coordinates mean."""
        return self._view(caller, await backend.size(), fixed)

    async def screenshot(self, request: pb.ScreenshotRequest, caller: Caller) -> pb.ScreenResult:
        looking = pb.ScreenActRequest(screenshot=request.options, view=view_in(request))
        return await self.act(looking, caller)

    async def act(self, request: pb.ScreenActRequest, caller: Caller) -> pb.ScreenResult:
        fixed, options = view_in(request), request.screenshot
        async with self.turn() as hands:
            if request.actions:
                size = await hands.backend.size()
                strokes = script.strokes_of(request.actions, self._view(caller, size, fixed))
                self._shot(caller, size, request)  # bad options refuse the actions too
                for stroke in strokes:
                    await hands.make(stroke)
            if not request.HasField("screenshot"):
                return pb.ScreenResult(notes=self.take_notes(caller))
            if not options.immediate:
                await hands.backend.settle()
            shot = self._shot(caller, await hands.backend.size(), request)
            image = await hands.backend.capture(shot)
            if not pictures.is_ready(image, shot):
                image = await asyncio.to_thread(pictures.develop, image, shot)
            assert isinstance(image, Image)
            if fixed is None and not options.HasField("region"):
                scaled = (shot.width, shot.height) != shot.box[2:]
                shown = pb.ScreenView(width=shot.width, height=shot.height)
                self._views[caller.role] = shown if scaled else pb.ScreenView()
        return await self._result(image, caller)

    async def info(self, request: pb.ScreenInfoRequest, caller: Caller) -> pb.ScreenInfo:
        async with self.turn() as hands:
            width, height = await hands.backend.size()
            view = self._view(caller, (width, height), view_in(request))
            pointer = view.from_screen(*await hands.backend.position())
        return pb.ScreenInfo(width=width, height=height, pointer=pointer)

    async def stop_agent(self) -> None:
        # A grader starts from the screen's own pixels, whatever the controller has looked at.
        self._views[Role.CONTROLLER] = pb.ScreenView()
        await self._release()

    def for_trace(self, response: Message) -> Message:
        traced, self._traced = self._traced, None
        return traced[1] if traced and traced[0] is response else response

    async def _release(self) -> None:
        if self._hands:
            await self._hands.release()

    def _view(self, caller: Caller, size: tuple[int, int], fixed: pb.ScreenView | None) -> View:
        return View.of(self._views[caller.role] if fixed is None else fixed, size)

    def _shot(self, caller: Caller, size: tuple[int, int], request: pb.ScreenActRequest) -> Shot:
        options, view = request.screenshot, self._view(caller, size, view_in(request))
        close_up = view.crop(options.region) if options.HasField("region") else None
        if not request.HasField("view"):
            view = View.of(pb.ScreenView(), size)
        return view.shot(options, close_up)

    async def _result(self, image: Image, caller: Caller) -> pb.ScreenResult:
        """The trace keeps what the agent saw, once and compressed. A tool's result has its own."""
        kept = image
        if caller.role is Role.CONTROLLER or caller.in_tool:
            kept = dataclasses.replace(image, data=b"")
        elif image.format == "raw":
            kept = await asyncio.to_thread(pictures.as_png, image)
        result = pb.ScreenResult(screenshot=image._to_wire(), notes=self.take_notes(caller))
        if kept is not image:
            self._traced = result, pb.ScreenResult(screenshot=kept._to_wire(), notes=result.notes)
        return result


class _HasView(Protocol):
    @property
    def view(self) -> pb.ScreenView: ...

    def HasField(self, field_name: str) -> bool: ...


def view_in(request: _HasView) -> pb.ScreenView | None:
    return request.view if request.HasField("view") else None
