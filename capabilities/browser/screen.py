"""The active tab as a screen: pixels, mouse and keyboard, straight over DevTools."""

import asyncio
import binascii
import contextlib
import io
import math

import PIL.Image
import PIL.ImageDraw

from capd.capabilities.browser import loading
from capd.capabilities.browser.pipe import Json
from capd.capabilities.browser.running import RunningBrowser
from capd.capabilities.browser.tab import DialogOpen, Tab, TabGone
from capd.capabilities.screen import keys
from capd.capabilities.screen.backend import Box, Button, Shot
from capd.capabilities.screen.keys import Key
from capd.capabilities.screen.views import fits
from capd.capabilities.screen.wheel import NOTCH_PIXELS
from capd.core.errors import PageError, WrongState
from capd.core.image import Image, ImageFormat

_ALT, _CONTROL, _META, _SHIFT = 1, 2, 4, 8
_MODIFIERS = {"Alt": _ALT, "Control": _CONTROL, "Meta": _META, "Shift": _SHIFT}
_BUTTONS = {"left": 1, "right": 2, "middle": 4, "back": 8, "forward": 16}
_GLANCE_SECONDS = 3
# These belong to the browser's window, which keys sent to a page never reach.
_HISTORY_KEYS = {
    (0, "F5"): 0,
    (_CONTROL, "r"): 0,
    (0, "BrowserRefresh"): 0,
    (_ALT, "ArrowLeft"): -1,
    (0, "BrowserBack"): -1,
    (_ALT, "ArrowRight"): 1,
    (0, "BrowserForward"): 1,
}
_ARROW = ((0, 0), (0, 16), (4, 12), (7, 19), (10, 18), (7, 11), (12, 11))


class PageScreen:
    def __init__(self, browser: RunningBrowser) -> None:
        self.browser = browser
        self.pointer = (0, 0)
        self._size = browser.settings.size
        self._buttons: dict[Button, None] = {}
        self._keys: dict[str, Key] = {}
        self._pressed_in: Tab | None = None

    async def size(self) -> tuple[int, int]:
        if self.browser.settings.desktop:  # the window's size is the desktop's to choose
            tab = await self.browser.tabs.active()
            if not tab.traffic.heading_for:
                with contextlib.suppress(PageError):
                    match await tab.run_apart("[innerWidth, innerHeight]"):
                        case [int(width), int(height)] if fits(width, height):
                            self._size = width, height
        return self._size

    async def position(self) -> tuple[int, int]:
        return self.pointer

    async def move(self, x: int, y: int) -> None:
        tab = await self._tab()
        tab.require_free()
        self.pointer = x, y
        await self._mouse(tab, "mouseMoved", button=next(iter(self._buttons), "none"))

    async def button(self, button: Button, down: bool, count: int) -> None:
        tab = await self._tab()
        if down:
            tab.require_free()
            self._buttons[button] = None
        else:
            self._buttons.pop(button, None)
        kind = "mousePressed" if down else "mouseReleased"
        await self._mouse(tab, kind, button=button, clickCount=count)

    async def wheel(self, dx: float, dy: float) -> None:
        tab = await self._tab()
        tab.require_free()
        await self._mouse(tab, "mouseWheel", deltaX=dx * NOTCH_PIXELS, deltaY=dy * NOTCH_PIXELS)

    async def key(self, key: Key, down: bool) -> None:
        tab = await self._tab()
        if down and tab.dialog and key.name not in _MODIFIERS:
            _press_in_dialog(tab, key)
            return
        if down:
            self._keys[key.place] = key
        elif self._keys.pop(key.place, None) is None:
            return
        steps = _HISTORY_KEYS.get((self._modifiers, key.name))
        if steps is None:
            await _send(tab, "Input.dispatchKeyEvent", **_key_event(key, down, self._modifiers))
        elif down:
            with contextlib.suppress(WrongState):
                await loading.go_through_history(tab, steps)

    async def type(self, text: str) -> None:
        in_dialog = (await self._tab()).dialog is not None
        for character in text:
            tab, key = await self._tab(), keys.for_character(character)
            if in_dialog and tab.dialog:
                _press_in_dialog(tab, key)
                continue
            tab.require_free()
            if len(character.encode("utf-16-le")) > 2:  # no key event can hold it
                await _send(tab, "Input.insertText", text=character)
                continue
            modifiers = self._modifiers | (_SHIFT if key.shifted else 0)
            tab.devtools.tell("Input.dispatchKeyEvent", **_key_event(key, True, modifiers))
            await _send(tab, "Input.dispatchKeyEvent", **_key_event(key, False, modifiers))

    async def settle(self) -> None:
        await self.browser.settle()

    async def capture(self, shot: Shot) -> Image:
        tab = await self.browser.tabs.active()
        as_asked = shot.box == Box(0, 0, *self._size) == Box(0, 0, shot.width, shot.height)
        kind: ImageFormat = "jpeg" if shot.format == "jpeg" and as_asked else "png"
        options = {"format": kind, "quality": shot.quality}
        try:
            tab.require_free()
            if not tab.drawing and not await tab.run_apart("!!document.body || !document.head"):
                return Image(b"\xff" * 3 * math.prod(self._size), *self._size, "raw")
            captured = await tab.call("Page.captureScreenshot", optimizeForSpeed=True, **options)
        except DialogOpen:
            captured = await _last_frame(tab, options)
        data = binascii.a2b_base64(captured["data"])
        picture = PIL.Image.open(io.BytesIO(data), formats=[kind])
        if not fits(*picture.size):
            raise PageError(f"The page is {picture.width} x {picture.height}: too large to show.")
        if shot.pointer:
            return await asyncio.to_thread(_with_pointer, picture, *self.pointer)
        return Image(data, picture.width, picture.height, kind)

    @property
    def _modifiers(self) -> int:
        return sum({_MODIFIERS.get(key.name, 0) for key in self._keys.values()})

    async def _tab(self) -> Tab:
        """What goes down in a tab comes up in that tab, even if another has opened meanwhile."""
        if self._pressed_in is None or self._pressed_in.gone or not (self._buttons or self._keys):
            self._pressed_in = await self.browser.tabs.active()
        return self._pressed_in

    async def _mouse(self, tab: Tab, kind: str, **more: object) -> None:
        await _send(
            tab,
            "Input.dispatchMouseEvent",
            type=kind,
            x=self.pointer[0],
            y=self.pointer[1],
            modifiers=self._modifiers,
            buttons=sum(_BUTTONS[button] for button in self._buttons),
            **more,
        )


async def glance(tab: Tab) -> Image | None:
    """It goes around the tab, whose calls can close one that hangs."""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_GLANCE_SECONDS):
            shot = await tab.devtools.call("Page.captureScreenshot", format="jpeg")
        return Image.from_bytes(binascii.a2b_base64(shot["data"]))
    return None


async def _send(tab: Tab, method: str, **event: object) -> None:
    """Input that opens a dialog, or closes its tab, has done its work."""
    tab.stir()
    with contextlib.suppress(DialogOpen, TabGone):
        tab.require_free()
        await tab.call(method, **event)


def _key_event(key: Key, down: bool, modifiers: int) -> Json:
    text = "\r" if key.name == "Enter" else key.name if len(key.name) == 1 else ""
    if modifiers & ~_SHIFT or not down:
        text = ""
    sided = key.name in _MODIFIERS
    return {
        "type": "keyDown" if text else "rawKeyDown" if down else "keyUp",
        "key": key.name,
        "code": key.code,
        "windowsVirtualKeyCode": key.virtual_key,
        "text": text,
        "unmodifiedText": text,
        "modifiers": modifiers,
        "location": (2 if key.code.endswith("Right") else 1) if sided else 0,
        "isKeypad": key.code.startswith("Numpad"),
    }


def _press_in_dialog(tab: Tab, key: Key) -> None:
    dialog = tab.dialog
    assert dialog is not None
    if key.name in ("Enter", "Escape"):
        tab.answer(key.name == "Enter")
    elif dialog.kind == "prompt" and key.name == "Backspace":
        dialog.typed = (dialog.typed or "")[:-1]
    elif dialog.kind == "prompt" and len(key.name) == 1:
        dialog.typed = (dialog.typed or "") + key.name
    else:
        tab.require_free()


async def _last_frame(tab: Tab, options: Json) -> Json:
    """A page that waits on a dialog draws nothing new, but a screencast gives what it last drew."""
    tab.frame = asyncio.get_running_loop().create_future()
    tab.devtools.tell("Page.startScreencast", **options)
    try:
        return await asyncio.wait_for(tab.frame, 3)
    except TimeoutError:
        raise DialogOpen(f"The page has drawn nothing yet. {tab.dialog or ''}") from None
    finally:
        tab.devtools.tell("Page.stopScreencast")


def _with_pointer(picture: PIL.Image.Image, x: int, y: int) -> Image:
    drawn = picture.convert("RGB")
    PIL.ImageDraw.Draw(drawn).polygon([(x + a, y + b) for a, b in _ARROW], "black", "white")
    return Image(drawn.tobytes(), drawn.width, drawn.height, "raw")
