"""A daemon in a container, for `capd.launch("image:NAME")`."""

import asyncio
import collections
import contextlib
import subprocess
import sys
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

import grpc
import grpc.aio
from grpc_health.v1 import health_pb2

from capd.client.dialling import Dial
from capd.core import errors
from capd.core.address import Address
from capd.core.engine import Engine, checked_name, flags_in
from capd.core.tokens import TOKEN_VARIABLE, new_token

FLAGS_VARIABLE = "CAPD_CONTAINER_FLAGS"

_PORT = 7433
_START_SECONDS = 300
_STOP_SECONDS = 15  # an arm needs that long to park
_LOG_LINES = 30
_LINE_BYTES = 4096


def namespace_flags(engine: Engine) -> list[str]:
    """What lets the daemon make a sandbox for each session. It gains no capability by them."""
    options = (
        f"seccomp={Path(__file__).resolve().with_name('seccomp.json')}",
        "apparmor=unconfined",
        "label=disable",
        "unmask=ALL" if engine.is_podman else "systempaths=unconfined",
    )
    return [f"--security-opt={option}" for option in options]


class DaemonContainer:
    """Stands where a `DaemonProcess` does."""

    pid = None
    private_name = ""

    def __init__(self, settings: Mapping[str, object]) -> None:
        """`settings` has the target as `path`, `listen`, and further flags of `capd serve`."""
        flags = dict(settings)
        self._name = checked_name(str(flags.pop("path")).removeprefix("image:"))
        self._published = _on_loopback(str(flags.pop("listen")))
        self._flags = [
            f"--{key.replace('_', '-')}" + ("" if value is True else f"={value}")
            for key, value in flags.items()
            if value is not None and value is not False
        ]
        self.token = new_token()
        self._stack = contextlib.AsyncExitStack()
        self._attached: subprocess.Popen[bytes] | None = None
        self._log = _Log()

    async def ready(self) -> str:
        """The daemon's URL, once it reports that it is healthy."""
        users_flags = flags_in(FLAGS_VARIABLE)
        engine = await asyncio.to_thread(Engine.find)
        image = await engine.inspect(self._name)
        if not any("capd" in word for word in (*image.entrypoint, *image.command)):
            raise errors.InvalidArgument(
                f"The image {self._name!r} does not start capd. Build it FROM one of capd's "
                "images, as the Dockerfile from `capd init` does, and keep its ENTRYPOINT."
            )
        options = [
            f"--publish={self._published}:{_PORT}",
            "--no-healthcheck",
            "--pids-limit=-1",  # each session has its own limit; Podman's is too low for all
            *engine.limit_flags(),
            *namespace_flags(engine),
            *users_flags,
        ]
        arguments = [*image.command, *self._flags]
        container = await self._stack.enter_async_context(
            engine.container(image, options, arguments, {TOKEN_VARIABLE: self.token})
        )
        self._attached = subprocess.Popen(
            [*engine.command, "start", "--attach", container],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            process_group=0,  # Ctrl-C is the caller's to handle
        )
        self._log.follow(self._attached)
        try:
            async with asyncio.timeout(_START_SECONDS):
                target = await self._target(engine, container)
                await self._await_health(target)
        except TimeoutError:
            raise errors.Timeout(
                f"The container of {self._name!r} did not answer on its port {_PORT} in "
                f"{_START_SECONDS} s. {self._log.tail()}"
            ) from None
        self._stack.push_async_callback(self._interrupt, engine, container, self._attached)
        self._log.pass_on()
        return Address.parse(target).url

    def obituary(self) -> str | None:
        if not self._attached or not self._log.has_ended():
            return None
        if (code := self._attached.poll()) is None:
            return None
        killed = " (killed, perhaps for want of memory)" if code == 137 else ""
        return (
            f"The container of {self._name!r} ended with status {code}{killed}. {self._log.tail()}"
        )

    async def stop(self) -> None:
        try:
            await self._stack.aclose()
        finally:
            if self._attached:
                with contextlib.suppress(PermissionError):  # under sudo, it ends by itself
                    self._attached.kill()
                with contextlib.suppress(subprocess.TimeoutExpired):
                    await asyncio.to_thread(self._attached.wait, _STOP_SECONDS)

    async def _target(self, engine: Engine, container: str) -> str:
        while True:
            _, out, _ = await engine.attempt("port", container, f"{_PORT}/tcp")
            if port := out.strip().rpartition(":")[2]:
                return f"127.0.0.1:{port}"
            await self._pause(0.1)

    async def _await_health(self, target: str) -> None:
        # An engine's proxy accepts connections before anything listens behind it.
        while True:
            async with Dial(target).channel() as channel:
                check: Any = channel.unary_unary("/grpc.health.v1.Health/Check")
                with contextlib.suppress(grpc.aio.AioRpcError):
                    reply = health_pb2.HealthCheckResponse.FromString(await check(b"", timeout=5))
                    if reply.status == reply.SERVING:
                        return
            await self._pause(0.05)

    async def _pause(self, seconds: float) -> None:
        await asyncio.sleep(seconds)
        if obituary := self.obituary():
            raise errors.Crashed(obituary)

    async def _interrupt(
        self, engine: Engine, container: str, attached: subprocess.Popen[bytes]
    ) -> None:
        """Lets the daemon end its sessions, and bring an arm to rest, before it is removed."""
        if attached.poll() is None:
            with contextlib.suppress(errors.Error, subprocess.TimeoutExpired):
                await engine.run("kill", "--signal=INT", container, timeout=_STOP_SECONDS)
                await asyncio.to_thread(attached.wait, _STOP_SECONDS)


class _Log:
    """A container's output. Once the daemon is up it goes to our stderr, as a local one's does."""

    def __init__(self) -> None:
        self._lines: collections.deque[tuple[str, bool]] = collections.deque(maxlen=_LOG_LINES)
        self._lock = threading.Lock()
        self._readers: list[threading.Thread] = []
        self._passing_on = False

    def follow(self, process: subprocess.Popen[bytes]) -> None:
        for pipe in (process.stdout, process.stderr):
            reader = threading.Thread(
                target=self._read, args=(pipe, pipe is process.stderr), daemon=True
            )
            reader.start()
            self._readers.append(reader)

    def has_ended(self) -> bool:
        return not any(reader.is_alive() for reader in self._readers)

    def pass_on(self) -> None:
        with self._lock:
            self._passing_on = True
            warnings = [line for line, is_stderr in self._lines if is_stderr]
        _show("".join(warnings))

    def tail(self) -> str:
        with self._lock:
            lines = [f"  {line.rstrip()}" for line, _ in self._lines]
        return "\n".join(["Its log ends:", *lines]) if lines else "Its log is empty."

    def _read(self, pipe: IO[bytes], is_stderr: bool) -> None:
        with pipe:
            while raw := pipe.readline(_LINE_BYTES):
                line = raw.decode(errors="replace")
                with self._lock:
                    self._lines.append((line, is_stderr))
                    shown = self._passing_on
                if shown:
                    _show(line)


def _show(text: str) -> None:
    with contextlib.suppress(OSError, ValueError):
        print(text, end="", file=sys.stderr, flush=True)


def _on_loopback(listen: str) -> str:
    address = Address.parse(listen)
    if address.host not in ("127.0.0.1", "localhost"):
        raise errors.InvalidArgument(
            f"A launched container is published on 127.0.0.1 only, not on {listen}. To serve "
            "other machines, run the image yourself, with TLS."
        )
    return f"127.0.0.1:{address.port or ''}"
