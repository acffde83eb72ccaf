"""What the browser's calls return. The .proto file describes the fields."""

from dataclasses import dataclass
from typing import Self

from capd.protos import browser_pb2 as pb


@dataclass(frozen=True)
class TabInfo:
    id: int
    url: str
    title: str
    active: bool
    status: int

    def __str__(self) -> str:
        most = 15 if self.url.startswith("data:") else 300
        url = self.url[:most] + "..." * (len(self.url) > most)
        status = f" (HTTP {self.status})" if self.status >= 400 else ""
        return f'Tab {self.id}{" (active)" * self.active}: "{self.title:.200}" {url}{status}'


@dataclass(frozen=True)
class Dialog:
    kind: str
    message: str


@dataclass(frozen=True)
class BrowserState:
    """The browser, once an action has had its effect."""

    tabs: tuple[TabInfo, ...]
    dialog: Dialog | None
    notes: tuple[str, ...]

    @property
    def tab(self) -> TabInfo:
        """The active one."""
        return next(tab for tab in self.tabs if tab.active)

    @property
    def url(self) -> str:
        return self.tab.url

    @property
    def title(self) -> str:
        return self.tab.title

    @classmethod
    def _from_wire(cls, state: pb.BrowserState) -> Self:
        return cls(
            tuple(TabInfo(t.id, t.url, t.title, t.active, t.status) for t in state.tabs),
            Dialog(state.dialog.kind, state.dialog.message) if state.HasField("dialog") else None,
            tuple(state.notes),
        )


@dataclass(frozen=True)
class ConsoleMessage:
    tab: int
    level: str
    text: str


@dataclass(frozen=True)
class Request:
    tab: int
    method: str
    url: str
    kind: str
    status: int
    failure: str


@dataclass(frozen=True)
class Logs:
    console: tuple[ConsoleMessage, ...]
    requests: tuple[Request, ...]
    console_dropped: int
    requests_dropped: int

    @classmethod
    def _from_wire(cls, logs: pb.BrowserLogs) -> Self:
        return cls(
            tuple(ConsoleMessage(m.tab, m.level, m.text) for m in logs.console),
            tuple(
                Request(r.tab, r.method, r.url, r.kind, r.status, r.failure) for r in logs.requests
            ),
            logs.console_dropped,
            logs.requests_dropped,
        )
