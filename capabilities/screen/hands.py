"""Makes strokes on a backend, and knows what they have left pressed."""

import asyncio
import contextlib

from capd.capabilities.screen import keys, script
from capd.capabilities.screen.backend import Button, ScreenBackend
from capd.core import errors

_RELEASE_SECONDS = 2


class Hands:
    def __init__(self, backend: ScreenBackend) -> None:
        self.backend = backend
        self._keys: dict[str, script.KeyStroke] = {}
        self._buttons: set[Button] = set()

    async def make(self, stroke: script.Stroke) -> None:
        match stroke:
            case script.Move(x, y):
                await self.backend.move(x, y)
            case script.ButtonStroke(button, down, click):
                self._buttons.add(button)
                await self.backend.button(button, down, click)
                if not down:
                    self._buttons.discard(button)
            case script.KeyStroke():
                await self._key(stroke)
            case script.Wheel(dx, dy):
                await self.backend.wheel(dx, dy)
            case script.Text(text):
                await self.backend.type(text)
            case script.Pause(seconds):
                await asyncio.sleep(seconds)

    async def release(self) -> None:
        """Lets go of everything. A screen that has died holds nothing, so that is no failure."""
        buttons, self._buttons = self._buttons, set()
        held, self._keys = self._keys, {}
        with contextlib.suppress(errors.Error, TimeoutError):
            async with asyncio.timeout(_RELEASE_SECONDS):
                for button in buttons:
                    await self.backend.button(button, False, 1)
                for stroke in reversed(held.values()):
                    await self.backend.key(stroke.key, False)

    async def _key(self, stroke: script.KeyStroke) -> None:
        key, held = stroke.key, self._keys.get(stroke.key.place)
        if held and held.lasting and not stroke.lasting:
            return
        if stroke.down:
            if any(other.key.name == "Shift" for other in self._keys.values()):
                key = keys.with_shift(key)
            self._keys[key.place] = stroke._replace(key=key)
            await self.backend.key(key, True)
        elif held:
            await self.backend.key(held.key, False)
            del self._keys[key.place]
