"""The daemon's log, as text or JSON lines on standard error, with secrets and tokens masked."""

import contextlib
import contextvars
import datetime
import json
import logging
import os
import queue
import re
import threading
from collections.abc import Callable, Iterator
from typing import Any

current_session: contextvars.ContextVar[str] = contextvars.ContextVar("session", default="")

_FIELDS = ("event", "method", "role", "task", "reward", "steps", "seconds", "error")
_MADE_TOKEN = re.compile(r"[0-9a-f]{48,}")  # as `new_token` makes them, so every agent token
_DIGEST_LENGTH = 64
_MAX_WAITING = 10_000
_MAX_CHARACTERS = 16_000
_FLUSH_SECONDS = 1.0


class Log(logging.Handler):
    """Takes capd's records, and other libraries' unless the environment file has set up its own
    logging. Workers inherit it."""

    def __init__(self, form: str, level: str, token: str, mask: Callable[[str], str]) -> None:
        super().__init__()
        self._as_json = form == "json"
        self._mask = mask
        # A short token, such as "a", is masked only where it stands alone.
        spelled = re.escape(token)
        self._token = re.compile(spelled if len(token) >= 8 else rf"(?<!\w){spelled}(?!\w)")
        self._lines: queue.Queue[bytes | None] | None = None
        self._dropped = 0
        logger = logging.getLogger("capd")
        logger.handlers, logger.propagate = [self], False
        logger.setLevel(level.upper())
        logging.lastResort = self

    @contextlib.contextmanager
    def in_background(self) -> Iterator[None]:
        """So that a reader who falls behind cannot stop the loop. Enter it after forking."""
        lines = self._lines = queue.Queue(_MAX_WAITING)

        def write_all() -> None:
            while (line := lines.get()) is not None:
                _write(line)

        writer = threading.Thread(target=write_all, name="capd-log", daemon=True)
        writer.start()
        try:
            yield
        finally:
            with contextlib.suppress(queue.Full):
                lines.put(None, timeout=_FLUSH_SECONDS)
                writer.join(_FLUSH_SECONDS)

    def emit(self, record: logging.LogRecord) -> None:
        try:
            line = self._line(record)
        except Exception:
            self.handleError(record)
            return
        if self._lines is None:
            _write(line)
            return
        if self._dropped:
            note = f"{self._dropped} lines were dropped, since the log was not being read."
            line = self._line(logging.makeLogRecord({"msg": note, "levelname": "WARNING"})) + line
        try:
            self._lines.put_nowait(line)
            self._dropped = 0
        except queue.Full:
            self._dropped += 1

    def _line(self, record: logging.LogRecord) -> bytes:
        when = datetime.datetime.fromtimestamp(record.created, datetime.UTC)
        entry: dict[str, Any] = {
            "time": when.isoformat(timespec="milliseconds").replace("+00:00", "Z"),
            "level": record.levelname.lower(),
            "message": self._clean(record.getMessage()),
        }
        if session := getattr(record, "session", None) or current_session.get():
            entry["session"] = session
        entry |= {name: getattr(record, name) for name in _FIELDS if hasattr(record, name)}
        if record.exc_info:
            entry["traceback"] = self._clean(logging.Formatter().formatException(record.exc_info))
        return (json.dumps(entry, default=str) if self._as_json else _text(entry)).encode() + b"\n"

    def _clean(self, text: str) -> str:
        text = self._token.sub("<token>", self._mask(text))
        text = _MADE_TOKEN.sub(lambda m: m[0] if len(m[0]) == _DIGEST_LENGTH else "<token>", text)
        return text if len(text) <= _MAX_CHARACTERS else f"{text[:_MAX_CHARACTERS]} [cut]"


def _text(entry: dict[str, Any]) -> str:
    """Further lines are indented and control characters escaped, so no message forges another."""
    session = f" [{entry['session']}]" if "session" in entry else ""
    body = "\n".join(filter(None, (entry["message"], entry.get("traceback"))))
    body = re.sub(r"[^ -~]", lambda found: _printable(found[0]), body)
    return f"{entry['time']} {entry['level']}{session} {body}"


def _printable(character: str) -> str:
    if character == "\n":
        return "\n    "
    return character if character.isprintable() else ascii(character)[1:-1]


def _write(line: bytes) -> None:
    with contextlib.suppress(OSError):  # nobody is left to tell
        while line:
            line = line[os.write(2, line) :]
