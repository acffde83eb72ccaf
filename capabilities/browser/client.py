"""`session.browser`."""

import json
import os
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, cast

from google.protobuf.message import Message

from capd.capabilities.browser import roles
from capd.capabilities.browser.records import BrowserState, Logs
from capd.capabilities.screen.client import ScreenClient
from capd.capabilities.screen.values import checked_number, checked_text, checked_whole
from capd.core import json_text
from capd.core.capability import Link, Response
from capd.core.errors import InvalidArgument
from capd.protos import browser_pb2 as pb

MOST_CHARACTERS = 4_000_000  # of a snapshot or a text
_NOTHING = pb.ElementRequest.Nothing()


class BrowserClient(ScreenClient):
    """The active tab of the session's Chromium.

    A page that fails raises `PageError`, and one that does not load or respond `PageTimeout`.
    When Chromium has died, one call raises `Restarting`.
    """

    async def goto(self, url: str, *, timeout: float | None = None) -> BrowserState:
        """Returns once the page has loaded, whatever its HTTP status."""
        return await self._navigate(timeout, url=checked_text("A URL", url))

    async def back(self, *, timeout: float | None = None) -> BrowserState:
        return await self._navigate(timeout, history=-1)

    async def forward(self, *, timeout: float | None = None) -> BrowserState:
        return await self._navigate(timeout, history=1)

    async def reload(self, *, timeout: float | None = None) -> BrowserState:
        return await self._navigate(timeout, history=0)

    async def open_tab(
        self, url: str = "about:blank", *, timeout: float | None = None
    ) -> BrowserState:
        return await self._navigate(timeout, open_tab=checked_text("A URL", url))

    async def switch_tab(self, id: int) -> BrowserState:
        return await self._navigate(None, switch_tab=checked_whole("A tab's id", id))

    async def close_tab(self, id: int | None = None) -> BrowserState:
        """By default, the active one."""
        chosen = 0 if id is None else checked_whole("A tab's id", id)
        return await self._navigate(None, close_tab=chosen)

    async def state(self) -> BrowserState:
        """The tabs, with the active one's URL and title, and its dialog if one is open."""
        return await _change(self._link, "GetState", pb.GetBrowserStateRequest())

    async def snapshot(
        self, *, find: str = "", boxes: bool = False, offset: int = 0, max_chars: int = 100_000
    ) -> str:
        """The accessibility tree, with references such as [ref=e5] for `element`.

        `find` keeps the lines that hold that text, and those around them. `boxes` adds each
        element's place. Notes, and the `offset` at which to go on after a cut, follow a "# ".
        """
        return await self._read(pb.ReadPageRequest(boxes=bool(boxes)), find, offset, max_chars)

    async def text(self, *, find: str = "", offset: int = 0, max_chars: int = 100_000) -> str:
        """The text that the page and its frames show. The options are those of `snapshot`."""
        return await self._read(pb.ReadPageRequest(text=True), find, offset, max_chars)

    def element(self, ref: str) -> "Element":
        """What a snapshot's reference, such as "e5", stands for."""
        return Element(self._link, checked_text("A reference", ref))

    def by_role(self, role: str, name: str | None = None, *, index: int | None = None) -> "Element":
        """What a snapshot shows as `- role "name"`. Each action takes a snapshot to find it.

        The action raises `PageError` if there is none, or several and no `index`.
        """
        checked_text("A role", role)
        name = None if name is None else checked_text("A name", name)
        if not isinstance(index, int | None):
            raise InvalidArgument(f"index must be a whole number, not {index!r:.80}.")

        async def find() -> str:
            snapshot = await self.snapshot(max_chars=MOST_CHARACTERS)
            return roles.reference(snapshot, role, name, index)

        return Element(self._link, find)

    async def answer_dialog(self, accept: bool = True, text: str | None = None) -> BrowserState:
        """Answers the open confirm or prompt."""
        text = None if text is None else checked_text("An answer", text)
        request = pb.AnswerDialogRequest(accept=bool(accept), text=text)
        return await _change(self._link, "AnswerDialog", request)

    async def upload(self, *paths: str | os.PathLike[str]) -> BrowserState:
        """Gives files of the session to the file chooser that an action has opened."""
        return await Element(self._link, "").upload(*paths)

    async def evaluate(self, js: str, arg: object = None, *, timeout: float | None = None) -> Any:
        """The value of a script in the page, as JSON holds it.

        A function is called with `arg`, and a promise is awaited.
        """
        request = pb.PageScriptRequest(
            script=checked_text("A script", js),
            argument_json=json_text.dumps(arg, "The script's argument"),
            timeout=_seconds(timeout),
        )
        response = await _call(self._link, "Evaluate", request, pb.PageScriptResponse)
        return json.loads(response.value_json)

    async def may_evaluate(self) -> bool:
        """False for an agent from whom the environment withholds `evaluate` and raw CDP."""
        request = pb.GetBrowserRightsRequest()
        return (await self._link.call("GetRights", request, pb.BrowserRights)).evaluate

    async def logs(self, *, clear: bool = False) -> Logs:
        """The latest console messages and requests of all tabs."""
        request = pb.BrowserLogsRequest(clear=bool(clear))
        return Logs._from_wire(await _call(self._link, "ReadLogs", request, pb.BrowserLogs))

    async def profile(self) -> dict[str, Any]:
        """Cookies and local storage, as Playwright's storage state. For the controller only."""
        profile = await _call(self._link, "GetProfile", pb.GetProfileRequest(), pb.BrowserProfile)
        return cast(dict[str, Any], json.loads(profile.json))

    async def load_profile(self, profile: Mapping[str, Any]) -> None:
        """Adds cookies and local storage, as `profile` gives them. For the controller only."""
        request = pb.BrowserProfile(json=json_text.dumps(profile, "A profile"))
        await _call(self._link, "LoadProfile", request, pb.LoadProfileResponse)

    async def _navigate(self, timeout: float | None, **to: Any) -> BrowserState:
        request = pb.NavigateRequest(timeout=_seconds(timeout), **to)
        return await _change(self._link, "Navigate", request)

    async def _read(self, request: pb.ReadPageRequest, find: str, offset: int, most: int) -> str:
        request.find = checked_text("find", find)
        request.offset = 0 if offset == 0 else checked_whole("offset", offset)
        request.max_chars = checked_whole("max_chars", most)
        return (await _call(self._link, "ReadPage", request, pb.ReadPageResponse)).text


class Element:
    """Each action scrolls to the element and waits until it can take it.

    Once the element has left the page, it raises `NotFound`.
    """

    def __init__(self, link: Link, ref: str | Callable[[], Awaitable[str]]) -> None:
        self._link = link
        self._ref = ref

    async def click(
        self, count: int = 1, *, button: str = "left", modifiers: str = ""
    ) -> BrowserState:
        click = pb.ElementRequest.Click(
            button=checked_text("A button", button),
            count=checked_whole("count", count),
            modifiers=checked_text("modifiers", modifiers),
        )
        return await self._act(click=click)

    async def fill(self, text: str) -> BrowserState:
        """Replaces a field's text."""
        return await self._act(fill=checked_text("A field's text", text))

    async def select(self, *options: str) -> BrowserState:
        """Chooses from a <select>, by label or by value."""
        chosen = [checked_text("An option", option) for option in options]
        return await self._act(select=pb.ElementRequest.Select(options=chosen))

    async def check(self, checked: bool = True) -> BrowserState:
        return await self._act(check=bool(checked))

    async def hover(self) -> BrowserState:
        return await self._act(hover=_NOTHING)

    async def focus(self) -> BrowserState:
        return await self._act(focus=_NOTHING)

    async def scroll_into_view(self) -> BrowserState:
        return await self._act(scroll_into_view=_NOTHING)

    async def drag_to(self, ref: str) -> BrowserState:
        return await self._act(drag_to=checked_text("A reference", ref))

    async def upload(self, *paths: str | os.PathLike[str]) -> BrowserState:
        """Clicks it, and gives files of the session to the chooser that opens."""
        named = (os.fspath(path) if isinstance(path, os.PathLike) else path for path in paths)
        listed = [checked_text("A path", path) for path in named]
        request = pb.ChooseFilesRequest(paths=listed, ref=await self._reference())
        return await _change(self._link, "ChooseFiles", request)

    async def _act(self, **action: Any) -> BrowserState:
        request = pb.ElementRequest(ref=await self._reference(), **action)
        return await _change(self._link, "ActOnElement", request)

    async def _reference(self) -> str:
        return self._ref if isinstance(self._ref, str) else await self._ref()


async def _call(link: Link, method: str, request: Message, response: type[Response]) -> Response:
    return await link.call(method, request, response, timeout=None)  # the daemon bounds each


async def _change(link: Link, method: str, request: Message) -> BrowserState:
    return BrowserState._from_wire(await _call(link, method, request, pb.BrowserState))


def _seconds(timeout: float | None) -> float | None:
    return None if timeout is None else checked_number("timeout", timeout)
