"""capd.v1.Browser, for one session."""

import asyncio
import binascii
import contextlib
import logging
import socket
from collections.abc import AsyncIterator, Awaitable
from typing import TypeVar

from capd.capabilities.browser import loading, reading, scripts
from capd.capabilities.browser.driver import Driver
from capd.capabilities.browser.elements import Elements
from capd.capabilities.browser.endpoint import serve_client
from capd.capabilities.browser.keeper import Keeper
from capd.capabilities.browser.logs import Logbook
from capd.capabilities.browser.profile import Profile, load_profile, parse_profile, read_profile
from capd.capabilities.browser.records import BrowserState
from capd.capabilities.browser.resuming import SavedBrowser, read_tabs
from capd.capabilities.browser.running import RunningBrowser
from capd.capabilities.browser.screen import PageScreen
from capd.capabilities.browser.settings import Settings, checked_timeout
from capd.capabilities.browser.tab import DialogOpen, Surroundings, Tab
from capd.capabilities.browser.transfers import stage_uploads
from capd.capabilities.screen.hands import Hands
from capd.capabilities.screen.service import ScreenService
from capd.core import errors, json_text
from capd.core.capability import Caller, World
from capd.core.image import Image
from capd.core.limits import CHUNK_BYTES
from capd.core.pane import Pane
from capd.core.role import Role
from capd.core.saved import Saved
from capd.protos import browser_pb2 as pb
from capd.protos import screen_pb2

T = TypeVar("T")

_MOST_ORIGINS = 50
_MOST_UPLOADS = 100
_MOST_CLIENTS = 32
_GLANCE_SECONDS = 3
_CHOOSER_NOTE = "A file chooser is open. Use upload to give it files."
# A grader meets these where the agent has closed a tab or left too many. As a PageError, that is 0.
_LEFT_SO = (errors.LimitExceeded, errors.NotFound, errors.WrongState)
_log = logging.getLogger("capd")


class BrowserService(ScreenService):
    def __init__(
        self, name: str, world: World, settings: Settings, profile: Profile, driver: Driver
    ) -> None:
        super().__init__()
        self._world = world
        self._settings = settings
        self._logbook = Logbook()
        self._origins = dict.fromkeys(stored.origin for stored in profile.origins)
        self._clients: set[asyncio.Task[None]] = set()
        around = Surroundings(settings, self._logbook, self.note, self._visit, self._clients)
        self._keeper = Keeper(world, around, profile, name)
        self._elements = Elements(driver)
        self._grading = False

    async def backend(self) -> PageScreen:
        return await self._keeper.screen()

    @contextlib.asynccontextmanager
    async def turn(self) -> AsyncIterator[Hands]:
        async with super().turn() as hands:
            browser = self._screen.browser
            watching = asyncio.create_task(browser.keep_watch())
            try:
                yield hands
            except errors.Error as error:
                await self._keeper.report_death()
                closed = isinstance(error, errors.SessionClosed)
                if self._grading and isinstance(error, _LEFT_SO) and not closed:
                    raise errors.PageError(str(error)) from None
                raise
            except Exception:
                # A session can put any program in Chromium's place, and it can answer anything.
                _log.exception("Chromium's answer could not be handled.")
                browser.condemn("gave an answer that makes no sense, and was killed")
                await self._keeper.report_death()
            finally:
                watching.cancel()

    async def glance(self) -> list[Pane]:
        """It takes no turn and goes around the tab, whose calls can close one that hangs."""
        for tab in self._tabs[-1:]:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_GLANCE_SECONDS):
                    shot = await tab.devtools.call("Page.captureScreenshot", format="jpeg")
                if image := Image.from_bytes(binascii.a2b_base64(shot["data"])):
                    return [Pane("", image)]
        return []

    def take_notes(self, caller: Caller) -> list[str]:
        """What still waits for an answer is told every time."""
        notes = list(dict.fromkeys(super().take_notes(caller)))
        for tab in self._tabs[-1:]:
            notes += [str(tab.dialog)] if tab.dialog else [_CHOOSER_NOTE] if tab.chooser else []
        return notes

    async def act(
        self, request: screen_pb2.ScreenActRequest, caller: Caller
    ) -> screen_pb2.ScreenResult:
        if request.actions:
            self._close_choosers()
        result = await super().act(request, caller)
        if request.actions and not request.HasField("screenshot"):
            async with self._browser() as browser:
                await browser.settle(fully=False)
            result.notes.extend(
                note for note in self.take_notes(caller) if note not in result.notes
            )
        return result

    async def navigate(self, request: pb.NavigateRequest, caller: Caller) -> pb.BrowserState:
        seconds, to = self._seconds(request), request.WhichOneof("to")
        if to is None:
            raise errors.InvalidArgument("Say where to go.")
        url = (
            loading.checked_url(getattr(request, to), scripts=self._may_evaluate(caller))
            if to in ("url", "open_tab")
            else ""
        )
        async with self._browser() as browser:
            tabs = browser.tabs
            tab = await tabs.active()
            named = request.switch_tab or request.close_tab
            chosen = tabs.find(named) if named else tab
            await tab.shake_off_dialogs()
            with contextlib.suppress(DialogOpen):
                match to:
                    case "url" | "open_tab":
                        reused = to == "url" and not tab.gone
                        await loading.go_to(tab if reused else await tabs.open(), url, seconds)
                    case "history":
                        await loading.go_through_history(tab, request.history)
                    case "switch_tab":
                        tabs.switch(chosen)
                    case "close_tab":
                        chosen.end(f"Tab {chosen.id} was closed.")
                        tabs.switch(await tabs.active())
            return await self._state_after(browser, caller, seconds)

    async def get_rights(
        self, request: pb.GetBrowserRightsRequest, caller: Caller
    ) -> pb.BrowserRights:
        return pb.BrowserRights(evaluate=self._may_evaluate(caller))

    async def get_state(
        self, request: pb.GetBrowserStateRequest, caller: Caller
    ) -> pb.BrowserState:
        async with self._browser() as browser:
            return await self._state(browser, caller)

    async def read_page(self, request: pb.ReadPageRequest, caller: Caller) -> pb.ReadPageResponse:
        async with self._browser() as browser:
            tab, shown = await browser.settle(), ""
            with contextlib.suppress(DialogOpen):  # the notes tell of it
                tab.require_free()
                if request.text:
                    shown = await asyncio.to_thread(
                        reading.excerpt, await reading.page_text(tab), request
                    )
                else:
                    tree = await self._elements.tree(self._screen, tab, request.boxes)
                    shown = self._elements.publish(
                        tab, await asyncio.to_thread(reading.excerpt, tree, request)
                    )
            state = await self._state(browser, caller)
        lines = [" ".join(note.splitlines()) for note in state.notes]
        if len(state.tabs) > 1:
            lines += map(str, BrowserState._from_wire(state).tabs)
        text = "".join(f"# {line}\n" for line in lines) + json_text.encodable(shown)
        return pb.ReadPageResponse(text=text)

    async def act_on_element(self, request: pb.ElementRequest, caller: Caller) -> pb.BrowserState:
        async with self._browser() as browser:
            self._close_choosers()
            await self._elements.act(await browser.tabs.active(), request)
            return await self._state_after(browser, caller)

    async def answer_dialog(
        self, request: pb.AnswerDialogRequest, caller: Caller
    ) -> pb.BrowserState:
        async with self._browser() as browser:
            tab = await browser.tabs.active()
            if tab.dialog is None:
                raise errors.WrongState("No dialog is open.")
            tab.answer(request.accept, request.text if request.HasField("text") else None)
            return await self._state_after(browser, caller)

    async def choose_files(self, request: pb.ChooseFilesRequest, caller: Caller) -> pb.BrowserState:
        if not 0 < len(request.paths) <= _MOST_UPLOADS:
            raise errors.InvalidArgument(f"Give the paths of 1 to {_MOST_UPLOADS} files.")
        async with self._browser() as browser:
            home, folder = browser.chromium.sandbox, f"{browser.chromium.folder}/uploads"
            files = await stage_uploads(request.paths, await self._world.sandbox(), home, folder)
            tab = await browser.tabs.active()
            if request.ref:
                await self._open_chooser(tab, request.ref)
            if tab.chooser is None or "backendNodeId" not in tab.chooser:
                raise errors.WrongState(
                    "No file chooser is open. Name a file input, or the button that opens one."
                )
            if len(files) > 1 and tab.chooser["mode"] == "selectSingle":
                raise errors.InvalidArgument(f"This file chooser takes one file, not {len(files)}.")
            node, tab.chooser = tab.chooser["backendNodeId"], None
            tab.stir()
            with contextlib.suppress(DialogOpen):
                await tab.call("DOM.setFileInputFiles", files=files, backendNodeId=node)
            return await self._state_after(browser, caller)

    async def evaluate(
        self, request: pb.PageScriptRequest, caller: Caller
    ) -> pb.PageScriptResponse:
        self._require_scripts(caller, "evaluate")
        seconds = self._seconds(request)
        json_text.loads(request.argument_json or "null", "The script's argument")
        async with self._browser() as browser:
            tab = await browser.tabs.active()
            tab.require_free()
            await loading.arrive(tab, self._settings.timeout)
            tab.stir()
            running = scripts.evaluate(tab, request.script, request.argument_json)
            return pb.PageScriptResponse(value_json=await tab.attend(running, seconds))

    async def read_logs(self, request: pb.BrowserLogsRequest, caller: Caller) -> pb.BrowserLogs:
        return self._logbook.read(caller.role, request.clear)

    async def load_profile(
        self, request: pb.BrowserProfile, caller: Caller
    ) -> pb.LoadProfileResponse:
        profile = parse_profile(request.json)
        async with self._browser() as browser:
            await self._in_time(load_profile(browser.tabs, profile))
        self._keeper.profiles.append(profile)
        for stored in profile.origins:
            self._visit(stored.origin)
        return pb.LoadProfileResponse()

    async def get_profile(self, request: pb.GetProfileRequest, caller: Caller) -> pb.BrowserProfile:
        async with self._browser() as browser:
            return pb.BrowserProfile(
                json=await self._in_time(read_profile(browser.tabs, list(self._origins)))
            )

    async def connect(self, endpoint: str, caller: Caller) -> socket.socket:
        self._require_scripts(caller, "raw CDP")
        if len(self._clients) >= _MOST_CLIENTS:
            raise errors.LimitExceeded(f"A browser serves at most {_MOST_CLIENTS} CDP connections.")
        current = self._keeper.current
        if current is None or current.browser.dead:
            try:
                await self.get_state(pb.GetBrowserStateRequest(), caller)
            except errors.Restarting as death:  # a tunnel could only close
                self.note(str(death))
                async with self.turn():
                    pass
        browser = self._screen.browser
        ours, theirs = socket.socketpair()
        streams = await asyncio.open_unix_connection(sock=ours, limit=CHUNK_BYTES)
        client = asyncio.create_task(serve_client(*streams, browser))
        self._clients.add(client)
        client.add_done_callback(self._clients.discard)
        return theirs

    async def save(self) -> Saved:
        saved, size = self._keeper.saved, 0
        async with self._turn:  # not `turn`, which would start a browser, or report a death
            if (screen := self._keeper.current) and not (browser := screen.browser).dead:
                stored = await self._in_time(read_profile(browser.tabs, list(self._origins)))
                tabs = await self._in_time(read_tabs(browser))
                apart = browser.chromium.sandbox is not await self._world.sandbox()
                saved = SavedBrowser(parse_profile(stored), tabs, browser.chromium.folder, apart)
                size = len(stored) + sum(len(tab.url) + len(tab.stored) for tab in tabs)
        return Saved(
            (saved, list(self._keeper.profiles), list(self._origins), self.save_views()),
            size=size,
            holds="tabs, which load again, cookies and storage",
            lacks="pages' memory, unsent forms, history and element references",
        )

    async def load(
        self, state: tuple[SavedBrowser | None, list[Profile], list[str], list[bytes]]
    ) -> None:
        self._keeper.saved, profiles, origins, views = state
        self._keeper.profiles, self._origins = list(profiles), dict.fromkeys(origins)
        self.load_views(views)

    async def stop_agent(self) -> None:
        self._grading = True
        self._elements.forget()
        for tab in self._tabs:
            tab.dismiss()
        if self._keeper.current:
            self._keeper.current.browser.downloads.cancel()
        self._close_choosers()
        self._notes[Role.CONTROLLER].clear()  # a grader must not take them for the page's text
        await super().stop_agent()

    async def close(self) -> None:
        self._elements.forget()
        for client in self._clients:
            client.cancel()
        await self._keeper.close()

    @property
    def _screen(self) -> PageScreen:
        assert self._keeper.current is not None
        return self._keeper.current

    @property
    def _tabs(self) -> list[Tab]:
        return self._keeper.current.browser.tabs.living if self._keeper.current else []

    @contextlib.asynccontextmanager
    async def _browser(self) -> AsyncIterator[RunningBrowser]:
        async with self.turn():
            yield self._screen.browser

    async def _state_after(
        self, browser: RunningBrowser, caller: Caller, seconds: float | None = None
    ) -> pb.BrowserState:
        await browser.settle(fully=False, seconds=seconds)
        return await self._state(browser, caller)

    async def _state(self, browser: RunningBrowser, caller: Caller) -> pb.BrowserState:
        state = pb.BrowserState(tabs=await browser.tabs.describe(), notes=self.take_notes(caller))
        if dialog := (await browser.tabs.active()).dialog:
            state.dialog.kind, state.dialog.message = dialog.kind, dialog.message
        return state

    async def _open_chooser(self, tab: Tab, ref: str) -> None:
        tab.chooser = None
        tab.devtools.tell("Page.setInterceptFileChooserDialog", enabled=True)
        try:
            await self._elements.act(
                tab, pb.ElementRequest(ref=ref, click=pb.ElementRequest.Click())
            )
            await tab.until(lambda: tab.chooser, 3)
        finally:
            tab.devtools.tell(
                "Page.setInterceptFileChooserDialog", enabled=not self._settings.desktop
            )

    def _close_choosers(self) -> None:
        for tab in self._tabs:
            tab.chooser = None

    async def _in_time(self, work: Awaitable[T]) -> T:
        try:
            return await asyncio.wait_for(work, self._settings.timeout)
        except TimeoutError:
            raise errors.PageTimeout(
                f"The profile was not reached within {self._settings.timeout:g} s."
            ) from None

    def _visit(self, origin: str) -> None:
        self._origins.pop(origin, None)
        self._origins[origin] = None
        if len(self._origins) > _MOST_ORIGINS:
            del self._origins[next(iter(self._origins))]

    def _seconds(self, request: pb.NavigateRequest | pb.PageScriptRequest) -> float:
        given = request.HasField("timeout")
        return checked_timeout("timeout", request.timeout) if given else self._settings.timeout

    def _may_evaluate(self, caller: Caller) -> bool:
        return self._settings.evaluate or caller.role is Role.CONTROLLER

    def _require_scripts(self, caller: Caller, what: str) -> None:
        if not self._may_evaluate(caller):
            raise errors.PermissionDenied(
                f"This environment withholds {what} from the agent. Act on the page as a user does."
            )
