"""The capability interface.

A capability has three parts, which meet at one gRPC service:

- a `Capability`, the line that an author writes in an environment;
- a `Service`, which does the work for one session, in the daemon;
- a client, which turns Python calls into requests over a `Link`.

Tokens, access rules, request ids, step counts and traces are the daemon's work, driven by each
method's `rule` in the .proto file. A capability holds no code for them.
"""

import abc
import socket
from collections.abc import AsyncGenerator, AsyncIterable, Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, TypeAlias, TypeVar

from google.protobuf.descriptor import ServiceDescriptor
from google.protobuf.message import Message

from capd.core import errors
from capd.core.encoded import Encoded
from capd.core.limits import Limits
from capd.core.role import Role
from capd.core.sandbox import Sandbox, SandboxNeeds
from capd.core.saved import Saved

if TYPE_CHECKING:
    from capd.core.pane import Pane
    from capd.core.vault import Vault

Response = TypeVar("Response", bound=Message)

CALL_TIMEOUT = 120.0


class Link(Protocol):
    """A client's line to one capability of one session. Failures are `capd.Error`s."""

    async def call(
        self,
        method: str,
        request: Message,
        response: type[Response],
        *,
        timeout: float | None = CALL_TIMEOUT,
    ) -> Response:
        """A unary call. It is retried over a dropped connection, and never acts twice."""

    def download(
        self, method: str, request: Message, response: type[Response]
    ) -> AsyncGenerator[Response, None]:
        """A call with a stream of responses. Closing the generator cancels it."""

    async def upload(
        self, method: str, requests: AsyncIterable[Message | Encoded], response: type[Response]
    ) -> Response:
        """A call with a stream of requests.

        The service may see a cut stream simply end, so the last request must say that it is last.
        """


class Caller(Protocol):
    """Who made a call."""

    @property
    def role(self) -> Role: ...

    @property
    def in_tool(self) -> bool:
        """The call is part of a tool call, whose own result is in the trace."""

    @property
    def disconnected_for(self) -> float:
        """Seconds since the connection of this call, or of one that it serves, was lost."""

    @property
    def silent_for(self) -> float:
        """Seconds since the session's last call or renewal."""

    def take_steps(self, wanted: int) -> int:
        """Spends up to `wanted` of the task's steps and returns how many, for a method whose
        cost varies. Raises `OutOfSteps` when none is left."""

    def return_steps(self, unused: int) -> None:
        """Gives back steps that were taken and then not needed."""

    def may_use(self, tool: str) -> bool:
        """False if the caller is an agent whose task lists its tools, and not this one."""

    async def run_in_worker(
        self,
        function: Callable[..., Awaitable[Any]],
        request: object,
        *,
        timeout: float,
        with_task: bool,
    ) -> Any:
        """Runs an author's code where task code runs, and returns its result.

        `function(capability, session, task, request)` is a module-level coroutine, and `session`
        has the controller's rights. `with_task` gives it the session's task and keeps what it
        stores there; such calls take turns. Raises `Timeout`, or `Wrecked` if the worker dies.
        """


class Worker(Protocol):
    """A process that works for the daemon, outside every sandbox, and dies with it."""

    @property
    def pid(self) -> int: ...

    async def request(self, message: bytes) -> bytes:
        """Sends a frame and returns the one that answers it. One request at a time.

        Raises `Crashed`, with how the process ended, if it dies. A cancelled request kills it.
        """

    def send(self, message: bytes) -> None:
        """The first half of a request that must outlive its caller."""

    async def receive(self) -> bytes:
        """The second half. If it is cancelled, the answer is left for the next."""

    @property
    def alive(self) -> bool: ...

    def kill(self) -> None:
        """Ends the process and its children."""


class Host(Protocol):
    """The daemon, as a capability sees it."""

    @property
    def folder(self) -> Path:
        """The environment file's folder, where an author's relative paths start."""

    @property
    def scratch(self) -> Path:
        """A private folder that ends with the daemon."""

    @property
    def limits(self) -> Limits: ...

    @property
    def isolated(self) -> bool:
        """Whether sandboxes have namespaces, and so a system and a /tmp of their own."""

    @property
    def secrets(self) -> "Vault":
        """The environment's. Mask them in what an agent is told."""

    async def start_worker(self, name: str, main: Callable[[Any, socket.socket], None]) -> Worker:
        """Forks a process in which the environment file is loaded, in milliseconds.

        It runs `main(capability, connection)`, a module-level function, which answers each frame
        with one: a big-endian length of 4 bytes, and that many bytes. `name`, such as "the
        simulator", is for error messages.
        """


class World(Protocol):
    """A session, as a capability sees it."""

    @property
    def id(self) -> str: ...

    @property
    def seed(self) -> int: ...

    @property
    def agent_has_acted(self) -> bool:
        """Whether an agent may have had a hand in what the sandbox holds."""

    def waiting(self) -> AbstractContextManager[None]:
        """The time in this block does not count towards a setup's or a grader's deadline."""

    async def sandbox(self) -> Sandbox:
        """The session's sandbox, which starts on first use."""

    async def service(self, name: str) -> "Service":
        """Another capability of this session, which starts on first use."""


class Service:
    """One capability in one session.

    Each RPC is a method with the RPC's name in snake case, which takes `(request, caller)`:
    a coroutine, or an async generator if it streams responses. `request` is an async iterator
    if it streams requests. A built-in one may return an `Encoded` instead of a message.

    Calls may overlap, and none may block the loop. A call is cancelled when its session closes,
    when its client gives it up and, for an agent, when grading begins.
    """

    async def ready(self) -> None:
        """For a capability that `comes_first`: returns when others may go ahead.

        It is asked again after setup and before grading. What it raises fails that call.
        """

    async def take_turn(self) -> None:
        """For a `physical` capability: returns when this session has it."""

    async def stop_agent(self) -> None:
        """Grading begins: the agent's calls are cancelled. End whatever it still has in motion."""

    async def connect(self, endpoint: str, caller: Caller) -> socket.socket:
        """A stream to one of the capability's `endpoints`, for a tunnel."""
        raise NotImplementedError

    async def glance(self) -> Sequence["Pane"]:
        """What a watcher sees now. It starts nothing, and changes nothing that a call could see."""
        return ()

    async def save(self) -> Saved:
        """Its part of a checkpoint or a fork. The sandbox's files are saved for it, just after."""
        return Saved(lacks="its state, so it starts afresh")

    async def load(self, state: Any) -> None:
        """Takes up a `Saved.state` other than None. It has just opened, and has had no call."""

    def for_trace(self, response: Message) -> Message:
        """What the trace keeps of a response. Leave out bulk that can be made again."""
        return response

    async def close(self) -> None:
        """The session ends. No call is running, and the sandbox closes next."""


OpenService: TypeAlias = Callable[[World], Awaitable[Service]]


class Capability(abc.ABC):
    """Something an agent can use. Subclasses register in the `capd.capabilities` entry points.

    Clients import this class too, so its module stays light: `serve` imports the heavy parts.
    """

    kind: ClassVar[str]
    """The entry point's name, and the default `name`."""
    descriptor: ClassVar[ServiceDescriptor]
    """The gRPC service."""
    harnesses: Sequence[str] = ()
    """The harnesses that a model gets for it by default."""
    endpoints: Mapping[str, str] = {}
    """What `forward` can reach, as URL patterns: `{"vnc": "vnc://{host}:{port}"}`."""
    comes_first: ClassVar[bool] = False
    """If the task grants it, it starts and is `ready` before any other call reaches the sandbox.
    Several start in the environment's order. In a clean room it waits for a call of its own."""
    stands_by = False
    """Its service, which must be cheap to open, opens before any call reaches the sandbox."""
    physical = False
    """It is one real thing. If the task grants it, setup waits for `take_turn`, and `ready` is
    asked after setup and before grading. Clients renew such a session several times a second."""
    on_demand = False
    """It comes first only once a call of its own has started it."""

    def __init__(self, *, name: str | None = None) -> None:
        self.name = self.kind if name is None else name
        if not (isinstance(self.name, str) and self.name.isascii() and self.name.isidentifier()):
            raise errors.InvalidArgument(
                f"A capability's name is made of letters, digits and underscores, not {name!r}."
            )

    def sandbox_needs(self, folder: Path) -> SandboxNeeds | None:
        """None if it uses no sandbox. `folder` is the environment file's."""
        return None

    @classmethod
    def diagnose(cls) -> list[str]:
        """Lines for `capd doctor`. Raises `Unsupported`, with the remedy, if it cannot run here."""
        return []

    @abc.abstractmethod
    def serve(self, host: Host) -> AbstractAsyncContextManager[OpenService]:
        """Holds what sessions share for the daemon's life, and gives the way to open a service.

        What is missing on this machine is reported here, before the daemon listens.
        """

    @classmethod
    @abc.abstractmethod
    def client(cls, link: Link) -> Any:
        """What `session[name]` returns. It keeps no state but `link` that cannot be pickled."""
