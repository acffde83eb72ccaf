"""capd.v1.Browser, for one session."""

import asyncio
import contextlib
import dataclasses
import logging
import socket
from collections.abc import AsyncIterator

from capd.capabilities.browser import loading, navigating, reading, scripts, uploads
from capd.capabilities.browser.driver import Driver
from capd.capabilities.browser.elements import Elements
from capd.capabilities.browser.endpoint import Clients
from capd.capabilities.browser.keeper import Keeper
from capd.capabilities.browser.logs import Logbook
from capd.capabilities.browser.profile import Profile, parse_profile
from capd.capabilities.browser.running import RunningBrowser
from capd.capabilities.browser.screen import PageScreen, glance
from capd.capabilities.browser.settings import Settings, checked_timeout
from capd.capabilities.browser.storage import Storage
from capd.capabilities.browser.tab import DialogOpen, Surroundings, Tab
from capd.capabilities.screen.hands import Hands
from capd.capabilities.screen.service import ScreenService
from capd.core import errors, json_text
from capd.core.capability import Caller, World
from capd.core.pane import Pane
from capd.core.role import Role
from capd.core.saved import Saved
from capd.protos import browser_pb2 as pb
from capd.protos import screen_pb2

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
        self._clients = Clients()
        around = Surroundings(settings, self._logbook, self.note, self._visit, self._clients)
        self._keeper = Keeper(world, around, Storage((profile,)), name)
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
        images = [await glance(tab) for tab in self._tabs[-1:]]  # which takes no turn
        return [Pane("", image) for image in images if image]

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
        seconds = self._seconds(request)
        url = navigating.checked_url(request, scripts=self._may_evaluate(caller))
        async with self._browser() as browser:
            await navigating.navigate(browser.tabs, request, url, seconds)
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
        return pb.ReadPageResponse(text=reading.with_notes(shown, state))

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
        async with self._browser() as browser:
            await uploads.upload(browser, self._elements, await self._world.sandbox(), request)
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
            await self._keeper.storage.load_into(browser, profile)
        return pb.LoadProfileResponse()

    async def get_profile(self, request: pb.GetProfileRequest, caller: Caller) -> pb.BrowserProfile:
        async with self._browser() as browser:
            return pb.BrowserProfile(json=await self._keeper.storage.read_from(browser))

    async def connect(self, endpoint: str, caller: Caller) -> socket.socket:
        self._require_scripts(caller, "raw CDP")
        if self._keeper.living is None:
            try:
                await self.get_state(pb.GetBrowserStateRequest(), caller)
            except errors.Restarting as death:  # a tunnel could only close
                self.note(str(death))
                async with self.turn():
                    pass
        return await self._clients.admit(self._screen.browser)

    async def save(self) -> Saved:
        async with self._turn:  # not `turn`, which would start a browser, or report a death
            storage, size = dataclasses.replace(self._keeper.storage), 0
            if browser := self._keeper.living:
                storage, size = await storage.checkpoint(browser, await self._world.sandbox())
        return Saved(
            (storage, self.save_views()),
            size=size,
            holds="tabs, which load again, cookies and storage",
            lacks="pages' memory, unsent forms, history and element references",
        )

    async def load(self, state: tuple[Storage, list[bytes]]) -> None:
        storage, views = state
        self._keeper.storage = dataclasses.replace(storage)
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
        self._clients.close()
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

    def _close_choosers(self) -> None:
        for tab in self._tabs:
            tab.chooser = None

    def _visit(self, origin: str) -> None:
        self._keeper.storage.visit(origin)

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
