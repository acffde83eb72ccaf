"""Docker or Podman, driven through its command line."""

import asyncio
import contextlib
import dataclasses
import json
import os
import re
import secrets
import shlex
import shutil
import subprocess
import sys
from collections.abc import AsyncIterator, Mapping, Sequence
from pathlib import Path

from capd.core import errors

ENGINE_VARIABLE = "CAPD_ENGINE"
LABEL = "capd.owner"
"""On every container made here. Its value is the id of the process that asked for it."""

_PROBE_SECONDS = 30
_CALL_SECONDS = 120
_EXPORT_SECONDS = 3600
_DENIED = re.compile(
    r"(socket|\.sock|dial unix).*permission denied|permission denied.*socket", re.I
)
_STOPPED = re.compile(
    r"cannot connect to|unable to connect to|failed to connect to|error during connect", re.I
)
_NO_IMAGE = re.compile(r"no such image|image not known|failed to find image|no such object", re.I)


@dataclasses.dataclass(frozen=True)
class ImageInfo:
    id: str
    """The digest of its configuration, in hex."""
    env: dict[str, str]
    workdir: str
    """Empty when the image names none."""
    entrypoint: list[str]
    command: list[str]


@dataclasses.dataclass(frozen=True)
class Engine:
    command: tuple[str, ...]
    """The program and its global flags."""
    is_podman: bool

    @classmethod
    def find(cls) -> "Engine":
        """The one that $CAPD_ENGINE names, or the first of Docker and Podman that answers.

        It waits for the engine, so call it from a thread where a loop is running.
        """
        problems = []
        for command in _candidates():
            try:
                return cls._probe(command)
            except errors.Error as problem:
                problems.append(problem)
        raise type(problems[0])("\n".join(map(str, problems)))

    @classmethod
    def _probe(cls, command: tuple[str, ...]) -> "Engine":
        engine = cls(command, any(Path(word).name.startswith("podman") for word in command))
        try:
            result = subprocess.run(
                [*command, "version"],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=_PROBE_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise engine._silent("version", _PROBE_SECONDS) from None
        except OSError as error:
            raise errors.Unsupported(f"`{engine}` cannot be run: {error}.") from None
        if result.returncode:
            raise engine._failure("version", result.stderr)
        # Some systems' `docker` is a script that runs Podman.
        return cls(command, engine.is_podman or "Podman" in result.stdout.partition("\n")[0])

    def __str__(self) -> str:
        return shlex.join(self.command)

    def limit_flags(self) -> list[str]:
        """This process's own limits. As root Podman asks for more, which some hosts refuse."""
        if not self.is_podman or sys.platform != "linux":
            return []
        import resource

        kinds = {"nofile": resource.RLIMIT_NOFILE, "nproc": resource.RLIMIT_NPROC}
        most = {name: resource.getrlimit(kind)[1] for name, kind in kinds.items()}
        with contextlib.suppress(OSError):  # Podman lowers its own limit to this
            most["nproc"] = min(most["nproc"], int(Path("/proc/sys/kernel/pid_max").read_text()))
        return [f"--ulimit={name}={n}:{n}" for name, n in most.items() if 0 < n < 1 << 20]

    async def inspect(self, name: str) -> ImageInfo:
        """Raises `NotFound` for an image that the engine does not hold. Nothing is pulled."""
        code, out, said = await self.attempt("image", "inspect", checked_name(name))
        if code and _NO_IMAGE.search(said):
            raise errors.NotFound(
                f"{self._title} has no image {name!r}. Build it (`capd build DIR --tag {name}`) "
                f"or pull it (`{self} pull {name}`). `{self} images` lists those that it has."
            )
        if code:
            raise self._failure("image inspect", said)
        (found, *_) = json.loads(out)
        config = found.get("Config") or {}
        return ImageInfo(
            id=found["Id"].removeprefix("sha256:"),
            env=dict(pair.partition("=")[::2] for pair in config.get("Env") or ()),
            workdir=config.get("WorkingDir") or "",
            entrypoint=config.get("Entrypoint") or [],
            command=config.get("Cmd") or [],
        )

    async def export(self, name: str, tar_path: str | os.PathLike[str]) -> None:
        """Writes the image's flattened file system as a tar. Nothing in the image is run."""
        image = await self.inspect(name)
        async with self.container(image, ["--entrypoint=/never-run", "--network=none"]) as made:
            try:
                with open(tar_path, "wb") as tar:  # opened here, so that it is this user's
                    code, _, said = await self.attempt(
                        "export", made, timeout=_EXPORT_SECONDS, stdout=tar.fileno()
                    )
            except OSError as error:
                if isinstance(error, errors.Error):
                    raise
                raise errors.FileError(f"{tar_path} cannot be written: {error}.") from None
            if code:
                raise self._failure("export", said)

    @contextlib.asynccontextmanager
    async def container(
        self,
        image: ImageInfo,
        options: Sequence[str] = (),
        arguments: Sequence[str] = (),
        env: Mapping[str, str] | None = None,
    ) -> AsyncIterator[str]:
        """The name of a new container, not yet started, that cannot outlive this process.

        `env` is on no command line, so it may hold secrets.
        """
        name = f"capd-{secrets.token_hex(6)}"
        create = ["create", f"--name={name}", f"--label={LABEL}={os.getpid()}", *options]
        if env:
            create.append("--env-file=/dev/stdin")
        at_once = ["--time=0"] if self.is_podman else []
        order = {
            "create": [*self.command, *create, image.id, *arguments],
            "input": "".join(f"{key}={value}\n" for key, value in (env or {}).items()),
            "remove": [*self.command, "rm", "--force", "--volumes", *at_once, name],
        }
        keeper = subprocess.Popen(
            [sys.executable, "-I", "-S", Path(__file__).with_name("container_keeper.py")],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            process_group=0,  # what kills the caller's group must spare it
        )
        assert keeper.stdin
        assert keeper.stdout
        try:
            keeper.stdin.write(json.dumps(order).encode() + b"\n")
            report = await asyncio.to_thread(keeper.stdout.readline)
            code, said = json.loads(report) if report else (1, "Its keeper process was killed.")
            if code:
                raise self._failure("create", said)
            yield name
        finally:
            keeper.stdin.close()
            await asyncio.to_thread(keeper.wait)
            keeper.stdout.close()

    async def run(self, *arguments: str, timeout: float = _CALL_SECONDS) -> str:
        """What a command of the engine's prints. Raises if it fails."""
        code, out, said = await self.attempt(*arguments, timeout=timeout)
        if code:
            raise self._failure(arguments[0], said)
        return out

    async def attempt(
        self, *arguments: str, timeout: float | None = _CALL_SECONDS, stdout: int = subprocess.PIPE
    ) -> tuple[int, str, str]:
        """A command's exit status, output and error output."""
        process = subprocess.Popen(
            [*self.command, *arguments],
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
        )
        try:
            out, said = await asyncio.to_thread(process.communicate, timeout=timeout)
        except subprocess.TimeoutExpired as late:
            raise self._silent(arguments[0], late.timeout) from None
        finally:
            with contextlib.suppress(PermissionError):  # under sudo
                process.kill()
        return process.returncode, out or "", said

    @property
    def _title(self) -> str:
        return "Podman" if self.is_podman else "Docker"

    def _silent(self, what: str, seconds: float) -> errors.Error:
        return errors.Timeout(
            f"{self._title} did not answer `{self} {what}` in {seconds:g} s. Restart the engine."
        )

    def _failure(self, what: str, said: str) -> errors.Error:
        said = said.strip()[-2000:]
        if "SCMP_ACT" in said and "file name too long" in said:
            return errors.Unsupported(
                "Docker's client is talking to Podman, which cannot take a seccomp profile that "
                f"way. Use Podman's own client: {ENGINE_VARIABLE}=podman."
            )
        if _DENIED.search(said):
            return errors.PermissionDenied(
                f"This user may not use {self._title}'s socket. Join the group that owns it (for "
                "Docker: `sudo usermod -aG docker $USER`, then log in again), or use rootless "
                f"Podman: {ENGINE_VARIABLE}=podman. It said: {said}"
            )
        if _STOPPED.search(said):
            start = (
                "`podman machine start`, or `systemctl --user start podman.socket`"
                if self.is_podman
                else "`sudo systemctl start docker`, or open Docker Desktop"
            )
            return errors.Unavailable(
                f"{self._title} is installed, but its engine is not running. Start it: {start}. "
                f"It said: {said}"
            )
        return errors.Unsupported(f"`{self} {what}` failed: {said}")


def checked_name(name: str) -> str:
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z0-9][\w.:/@+-]{0,400}", name, re.A):
        raise errors.InvalidArgument(
            f"{name!r} is not an image's name. One looks like `my-env` or `team/my-env:1.2`."
        )
    return name


def flags_in(variable: str) -> list[str]:
    """An environment variable's words, as a shell would split them."""
    try:
        return shlex.split(os.environ.get(variable, ""))
    except ValueError as error:
        raise errors.InvalidArgument(f"{variable} cannot be split into words: {error}.") from None


def _candidates() -> list[tuple[str, ...]]:
    if command := tuple(flags_in(ENGINE_VARIABLE)):
        if not shutil.which(command[0]):
            raise errors.Unsupported(
                f"{ENGINE_VARIABLE} names {command[0]!r}, which is not installed or not on PATH. "
                "Unset it, and capd looks for Docker and Podman."
            )
        return [command]
    if installed := [(name,) for name in ("docker", "podman") if shutil.which(name)]:
        return [*installed]
    raise errors.Unsupported(
        "Images need a container engine, and neither `docker` nor `podman` is on PATH. Install "
        f"one (on Debian or Ubuntu: `sudo apt install podman`), or name it in {ENGINE_VARIABLE}."
    )
