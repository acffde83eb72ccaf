"""What a watcher sees of a session's shell: the commands that are running, and their output."""

import contextlib
from collections.abc import Iterator, Mapping

from capd.capabilities.shell.pipes import CAPTURES, Capture
from capd.capabilities.shell.spawned import Spawned
from capd.capabilities.shell.wire import command_text
from capd.core.pane import Pane
from capd.protos import shell_pb2 as pb

_SHOWN_BYTES = 8 << 10
_MOST_PANES = 16


class Onlooker:
    def __init__(self) -> None:
        self._running: dict[int, tuple[pb.Command, list[Capture]]] = {}

    @contextlib.contextmanager
    def running(self, command: pb.Command) -> Iterator[None]:
        captures: list[Capture] = []
        self._running[id(captures)] = command, captures
        token = CAPTURES.set(captures)
        try:
            yield
        finally:
            CAPTURES.reset(token)
            del self._running[id(captures)]

    def panes(self, processes: Mapping[str, Spawned]) -> list[Pane]:
        """Nothing is read from a pipe, and no process waits for a watcher."""
        shown = [
            (one.command, one.backlog.latest(_SHOWN_BYTES))
            for one in processes.values()
            if one.exit_code is None
        ]
        for command, captures in list(self._running.values())[-_MOST_PANES:]:
            output = b"".join(capture.latest(_SHOWN_BYTES) for capture in captures[-2:])
            shown.append((command_text(command), output))
        return [
            Pane(title[:_SHOWN_BYTES], output.decode(errors="replace"))
            for title, output in shown[-_MOST_PANES:]
        ]
