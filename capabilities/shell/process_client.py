"""The handle of a spawned process."""

import codecs
import contextlib
from collections.abc import AsyncGenerator
from signal import Signals

from capd.capabilities.shell import wire
from capd.capabilities.shell.result import Output, Result
from capd.core import errors
from capd.core.capability import Link
from capd.core.limits import CHUNK_BYTES
from capd.protos import shell_pb2 as pb

GRACE = 30.0  # for the daemon to answer, after a timeout that it keeps itself


class Process:
    """A process in a session. It lives until it exits, is closed, or the session ends."""

    def __init__(self, link: Link, info: pb.ProcessInfo) -> None:
        self._link = link
        self.id: str = info.id
        self.pid: int = info.pid
        self.command: str = info.command

    def __repr__(self) -> str:
        return f"<Process {self.id} {self.command!r}>"

    async def output(self, *, offset: int = 0, follow: bool = True) -> AsyncGenerator[Output, None]:
        """Its output from `offset` until it exits or, without `follow`, until now.

        A dropped connection is picked up where it left off.
        """
        if type(offset) is not int or not 0 <= offset < 1 << 63:
            raise errors.InvalidArgument(f"An offset is a count of bytes, not {offset!r:.80}.")
        decoders = [codecs.getincrementaldecoder("utf-8")("replace") for _ in range(2)]
        request = pb.ReadOutputRequest(id=self.id, offset=offset, follow=bool(follow))
        chunks = self._link.download("ReadOutput", request, pb.OutputChunk)
        async with contextlib.aclosing(chunks):
            async for chunk in chunks:
                data = chunk.data
                dropped, offset = chunk.offset - offset, chunk.offset + len(data)
                text = decoders[chunk.stderr].decode(data)
                yield Output("stderr" if chunk.stderr else "stdout", data, text, offset, dropped)

    async def write(self, data: wire.Data, *, timeout: float = wire.DEFAULT_TIMEOUT) -> None:
        """Writes to its stdin. Raises `Timeout` if the process stops reading for that long."""
        content = wire.to_bytes("A process's input", data)
        wire.checked_timeout(timeout)
        for start in range(0, len(content), CHUNK_BYTES):
            part = content[start : start + CHUNK_BYTES]
            request = pb.WriteInputRequest(id=self.id, data=part, timeout=timeout)
            await self._link.call("WriteInput", request, pb.ShellDone, timeout=timeout + GRACE)

    async def close_stdin(self) -> None:
        request = pb.WriteInputRequest(id=self.id, close=True)
        await self._link.call("WriteInput", request, pb.ShellDone)

    async def signal(self, signal: int | str) -> None:
        """Sends its process group a signal, such as `signal.SIGINT` or `"SIGINT"`."""
        try:
            name = signal if isinstance(signal, str) else Signals(signal).name
        except ValueError:
            raise errors.InvalidArgument(f"{signal!r:.80} is not a signal.") from None
        request = pb.SignalRequest(id=self.id, signal=wire.checked_text("A signal", name))
        await self._link.call("SignalProcess", request, pb.ShellDone)

    async def resize(self, rows: int, columns: int) -> None:
        request = pb.ResizeRequest(id=self.id, size=wire.to_pty_size((rows, columns)))
        await self._link.call("ResizePty", request, pb.ShellDone)

    async def poll(self) -> int | None:
        """Its exit code, or None while it runs."""
        info = await self._link.call("GetProcess", pb.ShellHandle(id=self.id), pb.ProcessInfo)
        return info.exit_code if info.HasField("exit_code") else None

    async def wait(self, timeout: float = wire.DEFAULT_TIMEOUT) -> Result:
        """Its exit code and latest output. After `timeout`: `Timeout`, and it runs on."""
        request = pb.WaitRequest(id=self.id, timeout=wire.checked_timeout(timeout))
        got = await self._link.call("WaitProcess", request, pb.RunResult, timeout=timeout + GRACE)
        return Result._from_wire(got)

    async def kill(self) -> None:
        """Kills it and everything that it started. `wait` and `output` still work."""
        await self._link.call("KillProcess", pb.ShellHandle(id=self.id), pb.ShellDone)

    async def close(self) -> None:
        """Kills it likewise, and lets go of its id and its output."""
        await release(self._link, "CloseProcess", self.id)


async def release(link: Link, method: str, id: str) -> None:
    """Closes a handle. Once the session or the caller's rights have ended, it is closed already."""
    with contextlib.suppress(errors.SessionClosed, errors.PermissionDenied, errors.Unauthenticated):
        await link.call(method, pb.ShellHandle(id=id), pb.ShellDone)
