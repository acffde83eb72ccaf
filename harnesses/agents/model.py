"""A model behind its provider's API. A subclass only translates one request and one reply."""

import abc
import asyncio
import contextlib
import dataclasses
import itertools
import json
import random
import re
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar

from capd.core import errors
from capd.harnesses.agents.base import Transcript
from capd.harnesses.agents.conversation import CallIds, History, Turn
from capd.harnesses.agents.server import Outage, Response, Server
from capd.harnesses.base import Tool

T = TypeVar("T")

_LONGEST_BACKOFF = 30.0
_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True)
class Settings:
    """How a model is asked. docs/agents.md describes each."""

    temperature: float | None
    max_tokens: int | None
    effort: str | None
    retries: int
    request_timeout: float
    extra_body: Mapping[str, Any]
    token_ids: bool = False


@dataclass(frozen=True)
class Offer:
    """The tools of one episode."""

    episode: str
    functions: Sequence[Tool] = ()
    native: Sequence[str] = ()
    """The kinds of capability that the provider's own tools stand for."""
    screen: tuple[int, int] = (0, 0)
    """The size of the native screen, if the model must be told."""


class Speaker(abc.ABC):
    """What the loop needs of a model."""

    harness: ClassVar[str] = ""
    """The harness that carries out the provider's own tools."""
    detailed_tools: ClassVar[tuple[str, ...]] = ()
    """Those among them whose text is JSON, with details for fields of the provider's."""

    @property
    def needs_screen_size(self) -> bool:
        """Older screen tools are declared with their size."""
        return False

    def native_tools(self) -> dict[str, tuple[str, ...]]:
        """For each kind of capability, the tools that this model was trained on.

        Of two kinds that share a tool, the first that a session has gets it.
        """
        return {}

    @abc.abstractmethod
    async def ask(self, history: History, offer: Offer, transcript: Transcript) -> Turn:
        """One reply. It rides out an outage, and keeps the transcript's counts."""


class Model(Speaker):
    def __init__(self, name: str, server: Server, settings: Settings) -> None:
        self._name = name
        self._server = server
        self._settings = settings

    async def ask(self, history: History, offer: Offer, transcript: Transcript) -> Turn:
        def reply() -> Awaitable[Turn]:
            return self._reply(history, offer)

        turn = await riding_out(reply, self._settings.retries, transcript)
        transcript.count(turn.input_tokens, turn.output_tokens)
        if turn.sample:
            transcript.sampled(turn.seen, turn.sample.ids, turn.sample.logprobs)
        # A server repeats the whole prompt in each reply, and the history need not keep it.
        return dataclasses.replace(turn, seen=())

    async def check(self) -> None:
        """Raises, before any episode, if the server cannot do what the settings ask."""
        if self._settings.token_ids:
            raise errors.Unsupported("This API gives no token ids. Use chat:MODEL, served by vLLM.")

    async def _reply(self, history: History, offer: Offer) -> Turn:
        return self._turn(await self._post(history, offer), offer, history)

    def _turn(self, response: Response, offer: Offer, history: History) -> Turn:
        if response.status >= 300:
            return Turn(stop_reason=self._server.stop_reason(response))
        # The SDKs do not check a reply, or raise over a model's mistake, so its text is read.
        try:
            return self._read(encodable(json.loads(response.text)), offer, CallIds(history))
        except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError):
            raise self._server.garbled(response.text) from None

    def _body(self, **fields: Any) -> dict[str, Any]:
        """The fields that have a value, under the user's own."""
        given = {name: value for name, value in fields.items() if value not in (None, "", [], {})}
        return _overlaid(given, self._settings.extra_body)

    @abc.abstractmethod
    async def _post(self, history: History, offer: Offer) -> Response:
        """One request, with no retry. Raises `Outage` if there is no response."""

    @abc.abstractmethod
    def _read(self, reply: Any, offer: Offer, ids: CallIds) -> Turn: ...

    @abc.abstractmethod
    async def aclose(self) -> None: ...


async def riding_out(
    request: Callable[[], Awaitable[T]], retries: int, transcript: Transcript
) -> T:
    """Repeats a request that meets an `Outage`, with backoff."""
    attempts = itertools.count()
    while True:
        transcript.budget.check()
        try:
            with _noticing_a_stall(transcript):
                result = await request()
        except Outage as outage:
            transcript.outage = str(outage)
            if (attempt := next(attempts)) >= retries:
                raise errors.Unavailable(f"{outage} Tries: {attempt + 1}.") from None
            backoff = min(0.5 * 2 ** min(attempt, 10), _LONGEST_BACKOFF)
            await asyncio.sleep(outage.retry_after or backoff * random.uniform(0.75, 1))
        else:
            transcript.outage = None
            return result


@contextlib.contextmanager
def _noticing_a_stall(transcript: Transcript) -> Iterator[None]:
    """A reply's length is bounded, so one that takes most of an episode is the server's fault."""
    asked = time.monotonic()
    try:
        yield
    except asyncio.CancelledError:
        if (waited := time.monotonic() - asked) > asked - transcript.began:
            transcript.outage = (
                f"The model gave no reply in {waited:.1f} s. If it is only slow, raise the timeout."
            )
        raise


def tokens(usage: Mapping[str, Any] | None, *names: str) -> int:
    return sum(max(int((usage or {}).get(name) or 0), 0) for name in names)


def _overlaid(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> dict[str, Any]:
    merged = {**ours, **theirs}
    for name in ours.keys() & theirs.keys():
        if isinstance(ours[name], Mapping) and isinstance(theirs[name], Mapping):
            merged[name] = _overlaid(ours[name], theirs[name])
    return merged


def encodable(value: Any) -> Any:
    """A model can write half of a surrogate pair, which no request can carry back."""
    if isinstance(value, dict):
        return {encodable(key): encodable(item) for key, item in value.items()}
    if isinstance(value, list):
        return [encodable(item) for item in value]
    return _SURROGATE.sub("\ufffd", value) if isinstance(value, str) else value
