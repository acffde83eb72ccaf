"""The CLIPBOARD selection, as text."""

import asyncio
import struct

from capd.capabilities.desktop.x11.connection import Connection, Packet
from capd.capabilities.desktop.x11.windows import Windows
from capd.core import errors
from capd.core.limits import MIB

MOST_BYTES = MIB
_ANSWER_SECONDS = 5
_PIECE = 128 << 10  # a request holds less than 256 KiB
_CHANGE_PROPERTY, _SET_OWNER, _CONVERT = 18, 22, 24
_SELECTION_REQUEST, _SELECTION_NOTIFY = 30, 31
_REPLACE, _APPEND = 0, 2
_ATOM, _STRING = 4, 31
_INBOX = "CAPD_CLIPBOARD"


class Clipboard:
    def __init__(self, x: Connection, windows: Windows) -> None:
        self._x = x
        self._windows = windows
        self._offers: dict[int, tuple[int, int, bytes]] = {}
        """For each target: the type, the bits of an item, and the data."""
        x.listeners.append(self._serve)

    async def set(self, text: str) -> None:
        x, data = self._x, text.encode()
        if len(data) > MOST_BYTES:
            raise _too_large()
        utf8, mime = await x.atom("UTF8_STRING"), await x.atom("text/plain;charset=utf-8")
        offers = {
            utf8: (utf8, 8, data),
            mime: (mime, 8, data),
            await x.atom("TEXT"): (utf8, 8, data),
            _STRING: (_STRING, 8, text.encode("latin-1", errors="replace")),
        }
        targets = [await x.atom("TARGETS"), *offers]
        offers[targets[0]] = _ATOM, 32, struct.pack(f"<{len(targets)}I", *targets)
        self._offers = offers
        x.send(_SET_OWNER, 0, "III", self._windows.own, await x.atom("CLIPBOARD"), 0)
        await x.sync()

    async def get(self) -> str:
        try:
            async with asyncio.timeout(_ANSWER_SECONDS):
                for target, encoding in (("UTF8_STRING", "utf-8"), ("STRING", "latin-1")):
                    if data := await self._fetch(target):
                        return data.decode(encoding, errors="replace")
        except TimeoutError:
            raise errors.WrongState(
                f"The program that holds the clipboard did not answer in {_ANSWER_SECONDS} s."
            ) from None
        return ""

    async def _fetch(self, target: str) -> bytes:
        x, own = self._x, self._windows.own
        atoms = [await x.atom(name) for name in ("CLIPBOARD", target, _INBOX, "INCR")]
        clipboard, wanted, inbox, in_pieces = atoms
        with x.expecting(lambda event: event.kind == _SELECTION_NOTIFY) as notice:
            x.send(_CONVERT, 0, "5I", own, clipboard, wanted, inbox, 0)
            event = await x.arrival(notice, 2 * _ANSWER_SECONDS)
        if not (event and event.word(20)):
            return b""
        data, streaming = b"", False
        while True:
            # Deleting the property asks for the next piece.
            with x.expecting(lambda event: self._windows.changed_own(event, inbox)) as more:
                kind, piece = await self._windows.typed_property(
                    own, _INBOX, MOST_BYTES, delete=True
                )
                if kind == in_pieces:
                    streaming = True
                else:
                    data += piece
                if len(data) > MOST_BYTES:
                    raise _too_large()
                if not (streaming and (piece or kind == in_pieces)):
                    return data
                await x.arrival(more, 2 * _ANSWER_SECONDS)

    def _serve(self, event: Packet) -> None:
        if event.kind != _SELECTION_REQUEST:
            return
        time, _, requestor, selection, target, place = event.read("6I", 4)
        place = place or target
        if target in self._offers and self._x.backlog < 4 * MOST_BYTES:
            kind, bits, data = self._offers[target]
            for start in range(0, len(data) or 1, _PIECE):
                piece, mode = data[start : start + _PIECE], _APPEND if start else _REPLACE
                fields = requestor, place, kind, bits, len(piece) * 8 // bits
                self._x.send(_CHANGE_PROPERTY, mode, "IIIBxxxI", *fields, tail=piece)
        else:
            place = 0
        notice = struct.pack(
            "<Bxxx5I", _SELECTION_NOTIFY, time, requestor, selection, target, place
        )
        self._windows.send_event(requestor, 0, notice)


def _too_large() -> errors.Error:
    return errors.LimitExceeded("The clipboard carries at most 1 MiB of text. Use a file.")
