"""A process whose input and output are one call's streams, as under SSH."""

import asyncio
import contextlib
import signal
from collections.abc import AsyncIterator

from capd.capabilities.shell.commands import Launcher, checked
from capd.capabilities.shell.finishing import to_the_end
from capd.capabilities.shell.spawned import Spawned
from capd.core import errors
from capd.core.capability import Caller
from capd.protos import shell_pb2 as pb

_AS_LONG_AS_THE_CALL = 365 * 86400.0


async def run_attached(
    launcher: Launcher, inputs: AsyncIterator[pb.ExecInput], caller: Caller
) -> AsyncIterator[pb.ExecOutput]:
    first = await anext(inputs, None)
    if first is None or not first.HasField("start"):
        raise errors.InvalidArgument("The first message of Exec must say what to start.")
    checked(first.start.command)
    spawned = await Spawned.start(launcher, first.start, caller.role, _AS_LONG_AS_THE_CALL)
    outputs = spawned.output(0, follow=True)
    feeder = asyncio.create_task(_feed(spawned, inputs, caller, first.start.HasField("pty")))
    reading: asyncio.Future[pb.OutputChunk | None] | None = None
    try:
        while True:
            reading = asyncio.ensure_future(anext(outputs, None))
            await asyncio.wait([reading, feeder], return_when=asyncio.FIRST_COMPLETED)
            if feeder.done():
                feeder.result()
            if (chunk := await reading) is None:
                break
            data = chunk.data
            yield pb.ExecOutput(stderr=data) if chunk.stderr else pb.ExecOutput(stdout=data)
        yield pb.ExecOutput(exit_code=spawned.exit_code)
    finally:
        feeder.cancel()
        if reading:
            reading.cancel()
        await to_the_end(_hang_up(spawned))


async def _feed(
    spawned: Spawned, inputs: AsyncIterator[pb.ExecInput], caller: Caller, typed: bool
) -> None:
    async for given in inputs:
        if given.HasField("size"):
            spawned.resize(given.size)
        elif given.signal:
            await spawned.signal(given.signal)
        else:
            if typed and (b"\r" in given.stdin or b"\n" in given.stdin):
                caller.take_steps(1)
            with contextlib.suppress(errors.WrongState):  # it has stopped reading
                await spawned.write(given.stdin, given.end, _AS_LONG_AS_THE_CALL)


async def _hang_up(spawned: Spawned) -> None:
    try:
        if spawned.exit_code is None:
            with contextlib.suppress(errors.Error):
                await spawned.process.signal(signal.SIGHUP)
    finally:
        spawned.release()
