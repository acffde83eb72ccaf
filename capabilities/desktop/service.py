"""A session's desktop, in the daemon."""

import asyncio
import contextlib
import socket
from collections.abc import AsyncIterator, Collection

from capd.capabilities.desktop import launching
from capd.capabilities.desktop.borrowed_display import BorrowedDisplay
from capd.capabilities.desktop.display import Display
from capd.capabilities.desktop.x11.connection import Lost
from capd.capabilities.desktop.x11.screen import XScreen
from capd.capabilities.desktop.x11.windows import WindowFacts
from capd.capabilities.screen import pictures
from capd.capabilities.screen.backend import Box, Frame, Shot
from capd.capabilities.screen.hands import Hands
from capd.capabilities.screen.service import ScreenService, view_in
from capd.capabilities.screen.views import View
from capd.core import errors
from capd.core.capability import Caller
from capd.core.pane import Pane
from capd.core.role import Role
from capd.core.saved import Saved
from capd.protos import desktop_pb2 as pb
from capd.protos import screen_pb2

_TIDY_SECONDS = 1
# An agent can leave its desktop so that a grader meets any of these. As a FileError, that scores 0.
_WRECKAGE = (
    errors.Restarting,
    errors.WrongState,
    errors.LimitExceeded,
    errors.NotFound,
    errors.Timeout,
)


class DesktopService(ScreenService):
    def __init__(self, display: Display, programs: Collection[str] | None) -> None:
        super().__init__()
        self._display = display
        self._programs = programs
        self._screen: XScreen | None = None
        self._recovering = asyncio.Lock()
        self._launching = asyncio.Lock()  # or two programs could claim one window
        self._grading = False
        self._death = errors.Error()

    async def save(self) -> Saved:
        lacks = "its windows and their programs, so it starts empty"
        if isinstance(self._display, BorrowedDisplay):
            lacks = f"all that is on the display {self._display.name}, which stays as it is"
        return Saved(self.save_views(), lacks=lacks)

    async def load(self, state: list[bytes]) -> None:
        self.load_views(state)

    async def ensure_display(self) -> str:
        """Starts the desktop if it is not running, and gives the value for DISPLAY."""
        for _ in range(2):
            try:
                async with self._using() as screen:
                    await screen.x.sync()
                    break
            except errors.Restarting as death:
                self.note(str(death))
        return self._display.name

    async def backend(self) -> XScreen:
        if self._screen and self._screen.x.lost and self._grading:
            # The agent may have killed it. A grader sees what is left: an empty desktop.
            self.note(str(await self._lose(self._screen, self._screen.x.lost)))
        async with self._recovering:
            if self._screen is None:
                self._screen = await self._display.open(self.note)
            screen = self._screen
        async with self._watching(screen):
            screen.x.check()
            await self._display.tend(screen, self.note)
        return screen

    @contextlib.asynccontextmanager
    async def turn(self) -> AsyncIterator[Hands]:
        async with super().turn() as hands:
            assert isinstance(hands.backend, XScreen)
            async with self._watching(hands.backend):
                yield hands

    async def launch(self, request: pb.DesktopLaunchRequest, caller: Caller) -> pb.DesktopWindow:
        if caller.role is Role.AGENT and self._programs is not None:
            self._check_allowed(request)
        async with self._launching:
            async with self._using() as screen:
                await self.view(caller, screen, view_in(request))
            async with self._watching(screen):  # meanwhile, others may use the screen
                screen.settling.touch()
                window = await launching.launch(self._display, screen, request, caller.role)
        async with self._using() as screen:
            screen.settling.touch(expects_change=False)
            await screen.settle()
            window = await screen.windows.describe(window.id) or window
            return _window(window, await self.view(caller, screen, view_in(request)))

    async def windows(self, request: pb.DesktopWindowsRequest, caller: Caller) -> pb.DesktopWindows:
        async with self._using() as screen:
            await screen.settle()
            view = await self.view(caller, screen, view_in(request))
            found = [await screen.windows.describe(each) for each in await screen.windows.ids()]
        return pb.DesktopWindows(windows=[_window(window, view) for window in found if window])

    async def focus(self, request: pb.DesktopFocusRequest, caller: Caller) -> pb.DesktopWindow:
        async with self._using() as screen:
            view = await self.view(caller, screen, view_in(request))
            if request.id in await screen.windows.ids():
                screen.settling.touch(expects_change=False)
                await screen.windows.focus(request.id)
                await screen.settle()
                if window := await screen.windows.describe(request.id):
                    return _window(window, view)
        raise errors.NotFound(f"There is no window {request.id}. It may have closed: list them.")

    async def get_clipboard(
        self, request: pb.DesktopGetClipboardRequest, caller: Caller
    ) -> pb.DesktopClipboard:
        async with self._using() as screen:
            await screen.settle()
            return pb.DesktopClipboard(text=await screen.clipboard.get())

    async def set_clipboard(
        self, request: pb.DesktopClipboard, caller: Caller
    ) -> pb.DesktopSetClipboardResponse:
        async with self._using() as screen:
            await screen.settle()  # a paste that is under way gets the old text
            await screen.clipboard.set(request.text)
        return pb.DesktopSetClipboardResponse()

    async def connect(self, endpoint: str, caller: Caller) -> socket.socket:
        await self.ensure_display()
        return await self._display.vnc()

    async def glance(self) -> list[Pane]:
        async with self._turn:  # only while the pixels are copied: the next grab overwrites them
            if (screen := self._screen) is None or screen.x.lost:
                return []
            try:
                size = await screen.size()
                shot = Shot(Box(0, 0, *size), *size, "jpeg", 80, pointer=True)
                grabbed = await screen.capture(shot)
            except Lost:  # it is for the session's next call to find
                return []
            frame = Frame(bytes(grabbed.data), grabbed.width, grabbed.height)
        return [Pane("", await asyncio.to_thread(pictures.develop, frame, shot))]

    async def stop_agent(self) -> None:
        self._grading = True
        await super().stop_agent()
        if screen := self._screen:
            with contextlib.suppress(errors.Error, TimeoutError):
                async with asyncio.timeout(3 * _TIDY_SECONDS):
                    await screen.settle()  # its last keys, such as ctrl+s, still count
                    # What was copied lives in the program that it came from, which may end now.
                    if text := await screen.clipboard.get():
                        await screen.clipboard.set(text)

    async def close(self) -> None:
        try:
            if screen := self._screen:
                with contextlib.suppress(errors.Error, TimeoutError):
                    async with asyncio.timeout(_TIDY_SECONDS):
                        await self._release()
                        screen.keyboard.restore()
                        await screen.x.sync()
                screen.x.close()
        finally:
            await self._display.close()

    @contextlib.asynccontextmanager
    async def _using(self) -> AsyncIterator[XScreen]:
        async with self.turn() as hands:
            assert isinstance(hands.backend, XScreen)
            yield hands.backend

    @contextlib.asynccontextmanager
    async def _watching(self, screen: XScreen) -> AsyncIterator[None]:
        try:
            try:
                yield
            except Lost as lost:
                raise await self._lose(screen, lost) from None
        except _WRECKAGE as error:
            if self._grading and not isinstance(error, errors.SessionClosed):
                raise errors.FileError(str(error)) from None
            raise

    async def _lose(self, screen: XScreen, lost: Lost) -> errors.Error:
        screen.x.close()
        async with self._recovering:
            if self._screen is screen:
                self._death = await self._display.lose(str(lost))
                self._screen = None
        return type(self._death)(str(self._death))

    def _check_allowed(self, request: pb.DesktopLaunchRequest) -> None:
        allowed = self._programs or ()
        if request.env or not request.argv or request.argv[0] not in allowed:
            raise errors.InvalidArgument(
                "An agent may launch only these programs here, and with no variables: "
                f"{', '.join(allowed) or 'none'}."
            )


def _window(window: WindowFacts, view: View) -> pb.DesktopWindow:
    x, y, width, height = window.box
    start, end = view.from_screen(x, y), view.from_screen(x + width, y + height)
    return pb.DesktopWindow(
        id=window.id,
        title=window.title,
        program=window.program,
        region=screen_pb2.ScreenRegion(
            x=start.x, y=start.y, width=end.x - start.x, height=end.y - start.y
        ),
        active=window.active,
    )
