"""One tab: what it is doing, and waiting on it without hanging."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable, Sized
from dataclasses import dataclass
from typing import TypeVar

from capd.capabilities.browser import drop_downs
from capd.capabilities.browser.devtools import DevTools, Refused
from capd.capabilities.browser.logs import Logbook, brief, describe_exception, describe_value
from capd.capabilities.browser.pipe import Json
from capd.capabilities.browser.settings import Settings
from capd.capabilities.browser.traffic import Traffic
from capd.core.errors import PageError, PageTimeout

T = TypeVar("T")

_WORLD = "capd"
_PROBE_SECONDS = 3
_ENDLESS_DIALOGS = 5
# `unansweredSince` is when the last click or key came, until the document changes.
_WATCH_INPUT = """{
  const answers = new MutationObserver(() => {
    globalThis.unansweredSince = undefined;
    answers.disconnect();
  });
  const everything = {subtree: true, childList: true, attributes: true, characterData: true};
  for (const kind of ["pointerdown", "keydown"]) addEventListener(kind, () => {
    globalThis.unansweredSince = performance.now();
    answers.observe(document, everything);
  }, true);
}"""


class DialogOpen(PageError):
    """The page waits for an answer, and does nothing else until it has one."""


class TabGone(PageError):
    """The tab has closed."""


@dataclass
class Dialog:
    kind: str
    message: str
    default: str
    typed: str | None = None

    def __str__(self) -> str:
        typing = "Type a reply, then accept" if self.kind == "prompt" else "Accept"
        return (
            f'A dialog ({self.kind}) is open and blocks the page: "{self.message}". '
            f"{typing} it with Enter, dismiss it with Escape, or use answer_dialog."
        )


@dataclass(frozen=True)
class Surroundings:
    """What tabs share."""

    settings: Settings
    logbook: Logbook
    note: Callable[[str], None]
    visit: Callable[[str], None]
    """Told of each origin that is shown."""
    clients: Sized
    """The stock DevTools clients, which expect to answer dialogs themselves."""


class Tab:
    def __init__(self, id: int, target: str, devtools: DevTools, around: Surroundings) -> None:
        self.id = id
        self.target = target
        self.devtools = devtools
        self.around = around
        self.traffic = Traffic(id, target, around.logbook)
        self.dialog: Dialog | None = None
        self.chooser: Json | None = None
        self.gone: TabGone | None = None
        self.stirred: float | None = None
        """When the first action was done whose effects have not been waited for."""
        self.in_front = True
        self.drawing = True
        """False for a document that was stopped before its body: it never draws."""
        self.opening_tabs = 0
        self.frame: asyncio.Future[Json] | None = None
        """Given the next frame of a screencast."""
        self._changed = asyncio.Event()
        devtools.listen(self._hear)
        for domain in ("Inspector", "Page", "Runtime", "Log"):
            devtools.tell(f"{domain}.enable")
        devtools.tell(
            "Network.enable", maxTotalBufferSize=0, maxResourceBufferSize=0, maxPostDataSize=1
        )
        devtools.tell("Emulation.setFocusEmulationEnabled", enabled=True)
        self._run_in_every_document(_WATCH_INPUT)
        if around.settings.desktop is None:
            self._fit()
            self._run_in_every_document(drop_downs.SCRIPT)
            devtools.tell("Page.setInterceptFileChooserDialog", enabled=True)
        devtools.tell("Runtime.runIfWaitingForDebugger")

    def _run_in_every_document(self, script: str) -> None:
        self.devtools.tell(
            "Page.addScriptToEvaluateOnNewDocument",
            source=script,
            worldName=_WORLD,
            runImmediately=True,
        )

    def _fit(self) -> None:
        width, height = self.around.settings.size
        self.devtools.tell(
            "Emulation.setDeviceMetricsOverride",
            width=width,
            height=height,
            screenWidth=width,
            screenHeight=height,
            deviceScaleFactor=1,
            mobile=False,
        )

    def stir(self) -> None:
        self.stirred = self.stirred or time.monotonic()

    def end(self, why: str) -> None:
        self.gone = self.gone or TabGone(why)
        self.dialog = None
        self.wake()

    def wake(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()

    def require_free(self) -> None:
        if self.gone:
            raise TabGone(str(self.gone))
        if self.dialog:
            raise DialogOpen(str(self.dialog))

    async def until(self, happened: Callable[[], object], seconds: float) -> bool:
        """Whether it happened in time. A dialog, or the end of the tab, is raised."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not happened():
                    self.require_free()
                    await self._changed.wait()
        return bool(happened())

    async def attend(self, work: Awaitable[T], seconds: float | None = None) -> T:
        """Waits for what needs the page's attention. A page that gives none is brought round."""
        seconds = seconds or self.around.settings.timeout
        task = asyncio.ensure_future(work)
        task.add_done_callback(lambda _: self.wake())
        try:
            if not await self.until(task.done, seconds):
                task.cancel()
                raise await self.recover(seconds)
            if task.exception():
                self.require_free()
            return task.result()
        finally:
            task.cancel()

    async def call(self, method: str, /, **params: object) -> Json:
        return await self.attend(self.devtools.call(method, **params))

    async def run_apart(self, script: str, frame: str | None = None) -> object:
        """The value of a script of ours, run where the page's own cannot tamper with it."""
        world = await self.call(
            "Page.createIsolatedWorld", frameId=frame or self.target, worldName=_WORLD
        )
        outcome = await self.call(
            "Runtime.evaluate",
            expression=script,
            contextId=world["executionContextId"],
            awaitPromise=True,
            returnByValue=True,
        )
        return outcome["result"].get("value")

    def answer(self, accept: bool, text: str | None = None) -> None:
        if dialog := self.dialog:
            reply = next(
                given for given in (text, dialog.typed, dialog.default) if given is not None
            )
            self.devtools.tell("Page.handleJavaScriptDialog", accept=accept, promptText=reply)
            self.dialog = None
            self.stir()

    def dismiss(self) -> None:
        if self.dialog:
            self.around.note(f'The dialog "{self.dialog.message}" was dismissed.')
            self.answer(False)

    async def shake_off_dialogs(self) -> None:
        """Dismisses each that opens. A tab that keeps opening more is closed."""
        for _ in range(_ENDLESS_DIALOGS):
            if self.dialog is None:
                return
            self.dismiss()
            with contextlib.suppress(PageError):
                await self.attend(self.devtools.call("Page.getFrameTree"), _PROBE_SECONDS)
        if self.dialog:
            self.end(why := f"Tab {self.id} kept opening dialogs, so it was closed.")
            self.around.note(why)

    async def give_up(self, seconds: float, url: str) -> PageTimeout:
        self.devtools.tell("Page.stopLoading")
        with contextlib.suppress(PageError):
            await self.until(lambda: not self.traffic.loading, 1)
        self.traffic.heading_for = ""
        if not await self.responds():
            return await self._revive()
        return PageTimeout(f"{url:.300} did not load within {seconds:g} s, so loading was stopped.")

    async def responds(self) -> bool:
        with contextlib.suppress(TimeoutError, Refused):
            await asyncio.wait_for(self.devtools.call("Page.getFrameTree"), _PROBE_SECONDS)
            return True
        return False

    async def recover(self, seconds: float) -> PageTimeout:
        """Ends what has kept the page from answering, and says what that was."""
        if self.traffic.heading_for:
            return await self.give_up(seconds, self.traffic.heading_for)
        if await self.responds():
            return PageTimeout(f"The page gave no result within {seconds:g} s.")
        return await self._revive()

    async def _revive(self) -> PageTimeout:
        self.devtools.tell("Runtime.terminateExecution")
        silent = "The page did not respond"
        if await self.responds():
            return PageTimeout(f"{silent}, so the script that it was running was stopped.")
        self.end(why := f"{silent}, so its tab was closed.")
        return PageTimeout(why)

    def _hear(self, event: str, details: Json) -> None:
        self.traffic.hear(event, details)
        log = self.around.logbook.message
        match event:
            case "Runtime.consoleAPICalled":
                log(self.id, details["type"], " ".join(map(describe_value, details["args"])))
                return
            case "Runtime.exceptionThrown":
                log(self.id, "error", f"Uncaught {describe_exception(details['exceptionDetails'])}")
            case "Log.entryAdded":
                entry = details["entry"]
                log(self.id, entry["level"], f"{entry['text']} {entry.get('url', '')}".strip())
            case "Page.frameNavigated" if details["frame"]["id"] == self.target:
                self._enter(details["frame"])
            case "Page.javascriptDialogOpening":
                self._meet(
                    Dialog(
                        brief(details["type"]),
                        brief(details["message"]),
                        details.get("defaultPrompt", ""),
                    )
                )
            case "Page.javascriptDialogClosed":
                self.dialog = None
            case "Page.fileChooserOpened":
                self.chooser = details
            case "Page.screencastFrame":
                self.devtools.tell("Page.screencastFrameAck", sessionId=details["sessionId"])
                if self.frame and not self.frame.done():
                    self.frame.set_result(details)
            case "Page.windowOpen":
                self.opening_tabs += 1
            case "Inspector.targetCrashed":
                self.end(why := f"The page in tab {self.id} crashed, so the tab was closed.")
                self.around.note(why)
        self.wake()

    def _enter(self, frame: Json) -> None:
        self.chooser = None
        self.stir()
        if frame["securityOrigin"].startswith("http"):
            self.around.visit(frame["securityOrigin"])

    def _meet(self, dialog: Dialog) -> None:
        attended = self.around.settings.desktop or self.around.clients
        if attended or dialog.kind in ("confirm", "prompt"):
            self.dialog = dialog
            if not (attended or self.in_front):  # it could block the tab that is
                self.dismiss()
            return
        self.devtools.tell("Page.handleJavaScriptDialog", accept=True)
        said = f' said "{dialog.message}" and' if dialog.message else ""
        self.around.note(f"A dialog ({dialog.kind}){said} was accepted.")
