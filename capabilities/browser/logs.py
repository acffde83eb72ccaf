"""The console and network logs, which outlast tabs and restarts."""

import collections
import itertools
from typing import Generic, TypeVar

from capd.capabilities.browser.pipe import Json
from capd.core.json_text import encodable
from capd.core.role import Role
from capd.protos.browser_pb2 import BrowserLogs

T = TypeVar("T")

_MOST_ENTRIES = 1000
_MOST_CHARACTERS = 2000


def brief(text: str, most: int = _MOST_CHARACTERS) -> str:
    """A page's text, made fit to pass on."""
    cut = f"... [{len(text) - most} more characters]" if len(text) > most else ""
    return encodable(text[:most]) + cut


class _Log(Generic[T]):
    def __init__(self) -> None:
        self._entries = collections.deque[T](maxlen=_MOST_ENTRIES)
        self._total = 0
        self._cleared = dict.fromkeys(Role, 0)

    def add(self, entry: T) -> T:
        self._entries.append(entry)
        self._total += 1
        return entry

    def read(self, role: Role, clear: bool) -> tuple[list[T], int]:
        """The entries, and how many before them were dropped."""
        lost = self._total - len(self._entries) - self._cleared[role]
        if clear:
            self._cleared[role] = self._total
        return list(itertools.islice(self._entries, max(0, -lost), None)), max(0, lost)


class Logbook:
    def __init__(self) -> None:
        self._console = _Log[BrowserLogs.ConsoleMessage]()
        self._requests = _Log[BrowserLogs.Request]()

    def read(self, role: Role, clear: bool) -> BrowserLogs:
        console, console_dropped = self._console.read(role, clear)
        requests, requests_dropped = self._requests.read(role, clear)
        return BrowserLogs(
            console=console,
            requests=requests,
            console_dropped=console_dropped,
            requests_dropped=requests_dropped,
        )

    def message(self, tab: int, level: str, text: str) -> None:
        self._console.add(BrowserLogs.ConsoleMessage(tab=tab, level=brief(level), text=brief(text)))

    def request(self, tab: int, sent: Json) -> BrowserLogs.Request:
        """The entry, which the caller completes when the answer comes."""
        entry = BrowserLogs.Request(
            tab=tab,
            method=brief(sent["request"]["method"]),
            url=brief(sent["request"]["url"]),
            kind=brief(sent.get("type", "other").lower()),
        )
        return self._requests.add(entry)


def describe_exception(details: Json) -> str:
    thrown = details.get("exception")
    return describe_value(thrown) if thrown else str(details["text"])


def describe_value(remote: Json) -> str:
    """A JavaScript value, much as a console shows it."""
    preview = remote.get("preview")
    if preview and remote.get("subtype") in (None, "array"):
        is_array = "subtype" in remote
        parts = [
            ("" if is_array else f"{item['name']}: ") + item.get("value", item["type"])
            for item in preview["properties"]
        ]
        listed = ", ".join([*parts, "..."] if preview["overflow"] else parts)
        return f"[{listed}]" if is_array else f"{{{listed}}}"
    if remote["type"] == "boolean":
        return str(remote["value"]).lower()
    return str(
        remote.get(
            "description",
            remote.get("value", remote["type"]) if remote.get("subtype") != "null" else "null",
        )
    )
