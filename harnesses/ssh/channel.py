"""One SSH channel (a command, a terminal or SFTP) as one Exec call to the session's shell."""

import asyncio
import contextlib
import re
from collections.abc import AsyncIterator, Mapping

from capd.client.transport import ServiceLink
from capd.core import errors
from capd.harnesses.ssh.library import SSH_FAILED, asyncssh
from capd.protos import shell_pb2 as pb

_MOST_QUEUED = 64  # packets, of up to 32 KiB
# The server's log goes to stderr, where it names each file for the trace.
_SFTP = """
for folder in /usr/lib/openssh /usr/libexec/openssh /usr/lib/ssh /usr/libexec; do
  [ -x $folder/sftp-server ] && exec $folder/sftp-server -e -l INFO
done
echo 'capd: The session has no sftp-server. Where the daemon runs, install openssh-sftp-server.'>&2
exit 127"""
# A session's root cannot give files away, which rsync -a would count as a failure.
_RSYNC = re.compile(r"^rsync --server (?!--sender)")


class CommandChannel(asyncssh.SSHServerSession[bytes]):
    def __init__(self, shell: ServiceLink) -> None:
        self._shell = shell
        self._start = pb.SpawnRequest()
        self._inputs: asyncio.Queue[pb.ExecInput] = asyncio.Queue()
        self._writable = asyncio.Event()
        self._writable.set()
        self._running: asyncio.Task[None] | None = None

    def connection_made(self, chan: asyncssh.SSHServerChannel[bytes]) -> None:
        self._channel = chan

    def connection_lost(self, exc: Exception | None) -> None:
        if self._running:
            self._running.cancel()

    def pty_requested(
        self, term_type: str, term_size: tuple[int, int, int, int], term_modes: Mapping[int, int]
    ) -> bool:
        self._start.pty.CopyFrom(_size(*term_size[:2]))
        if term_type:
            self._start.command.env["TERM"] = term_type
        return True

    def shell_requested(self) -> bool:
        self._start.command.argv.append("bash")
        return True

    def exec_requested(self, command: str) -> bool:
        self._start.command.script = _RSYNC.sub(r"\g<0>--no-super ", command)
        return True

    def subsystem_requested(self, subsystem: str) -> bool:
        self._start.command.script = _SFTP
        return subsystem == "sftp"

    def session_started(self) -> None:
        self._start.command.env.update(self._channel.get_environment())
        self._running = asyncio.create_task(self._run())

    def data_received(self, data: bytes, datatype: int | None) -> None:
        self._inputs.put_nowait(pb.ExecInput(stdin=data))
        if self._inputs.qsize() >= _MOST_QUEUED:
            self._channel.pause_reading()

    def eof_received(self) -> bool:
        self._inputs.put_nowait(pb.ExecInput(end=True))
        return True  # its output goes on

    def terminal_size_changed(self, width: int, height: int, pixwidth: int, pixheight: int) -> None:
        if self._start.HasField("pty") and self._inputs.qsize() < 2 * _MOST_QUEUED:
            self._inputs.put_nowait(pb.ExecInput(size=_size(width, height)))

    def signal_received(self, signal: str) -> None:
        if self._inputs.qsize() < 2 * _MOST_QUEUED:
            self._inputs.put_nowait(pb.ExecInput(signal=signal))

    def pause_writing(self) -> None:
        self._writable.clear()

    def resume_writing(self) -> None:
        self._writable.set()

    async def _run(self) -> None:
        with contextlib.suppress(OSError):  # the client has closed the channel
            try:
                status = await self._relay()
            except errors.Error as error:
                self._channel.write_stderr(f"capd: {error}\r\n".encode())
                status = SSH_FAILED
            self._channel.exit(status)

    async def _relay(self) -> int:
        is_sftp = self._channel.get_subsystem() is not None
        outputs = self._shell.download("Exec", self._outgoing(), pb.ExecOutput)
        async with contextlib.aclosing(outputs):
            status = SSH_FAILED
            async for output in outputs:
                await self._writable.wait()
                for note in output.notes:
                    self._channel.write_stderr(f"capd: {note}\r\n".encode())
                if output.stdout:
                    self._channel.write(output.stdout)
                elif output.HasField("exit_code"):
                    status = output.exit_code
                elif not is_sftp or output.stderr.startswith(b"capd: "):
                    self._channel.write_stderr(output.stderr)
        return status

    async def _outgoing(self) -> AsyncIterator[pb.ExecInput]:
        yield pb.ExecInput(start=self._start)
        while True:
            waiting = [await self._inputs.get()]
            waiting += [self._inputs.get_nowait() for _ in range(self._inputs.qsize())]
            self._channel.resume_reading()
            if all(given.stdin for given in waiting):  # a message costs more than its bytes do
                waiting = [pb.ExecInput(stdin=b"".join(given.stdin for given in waiting))]
            for given in waiting:
                yield given


def _size(columns: int, rows: int) -> pb.PtySize:
    """A client that is not itself at a terminal sends zeros."""
    return pb.PtySize(rows=min(rows or 24, 65535), columns=min(columns or 80, 65535))
