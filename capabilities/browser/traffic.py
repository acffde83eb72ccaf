"""A tab's requests, and how far its document has loaded."""

import time
from typing import NamedTuple

from capd.capabilities.browser.logs import Logbook, brief
from capd.capabilities.browser.pipe import Json
from capd.protos.browser_pb2 import BrowserLogs

_MOST_OPEN = 1000
_LASTING = ("eventsource", "media", "ping", "websocket", "other")


class _Open(NamedTuple):
    entry: BrowserLogs.Request
    began: float


class Traffic:
    def __init__(self, tab: int, frame: str, logbook: Logbook) -> None:
        self._tab = tab
        self._frame = frame
        self._logbook = logbook
        self._open: dict[str, _Open] = {}
        self._document_request = ""
        self._document: BrowserLogs.Request | None = None
        self.heading_for = ""
        """The URL of a navigation that has no answer yet. Chromium holds commands until it has."""
        self.loading = False
        self.parsed = True
        self.status = 0
        self.failure = ""
        """Why the last navigation failed, if it did."""

    def busy_since(self, moment: float) -> bool:
        """Whether a request that began after `moment`, and ought to end, has not."""
        return any(
            began >= moment and entry.kind not in _LASTING for entry, began in self._open.values()
        )

    def hear(self, event: str, details: Json) -> None:
        if event.startswith("Network."):
            self._hear_network(event, details)
        elif event == "Page.domContentEventFired":
            self.parsed = True
        elif event == "Page.frameNavigated" and details["frame"]["id"] == self._frame:
            fresh = details["frame"]["loaderId"] == self._document_request
            self.status = self._document.status if self._document and fresh else 0
            self.parsed = False
            if fresh:  # what the last document had asked for is never heard of again
                self.heading_for = ""
                self._open = {k: v for k, v in self._open.items() if k == self._document_request}
        elif details.get("frameId") == self._frame:
            if event == "Page.downloadWillBegin" and self._is_document(details["url"]):
                self._document_request = self.heading_for = self.failure = ""
            elif event == "Page.frameStartedLoading":
                self.loading = True
            elif event == "Page.frameStoppedLoading":
                self.heading_for, self.loading, self.parsed = "", False, True

    def _is_document(self, url: str) -> bool:
        return self._document is not None and self._document.url == brief(url)

    def _hear_network(self, event: str, details: Json) -> None:
        request = details.get("requestId", "")
        if event == "Network.requestWillBeSent":
            if "redirectResponse" in details and request in self._open:
                self._open[request].entry.status = details["redirectResponse"]["status"]
            if details["request"]["url"].startswith("data:"):
                return
            entry = self._logbook.request(self._tab, details)
            self._open[request] = _Open(entry, time.monotonic())
            if len(self._open) > _MOST_OPEN:
                del self._open[next(iter(self._open))]
            if entry.kind == "document" and details.get("frameId") == self._frame:
                self._document_request, self._document = request, entry
                self.heading_for, self.loading, self.failure = entry.url, True, ""
        elif request in self._open:
            entry = self._open[request].entry
            if event == "Network.responseReceived":
                entry.status = details["response"]["status"]
            elif event == "Network.loadingFinished":
                del self._open[request]
            elif event == "Network.loadingFailed":
                del self._open[request]
                entry.failure = brief(details["errorText"])
                if request == self._document_request:
                    self.heading_for, self.failure = "", entry.failure
