"""Shares a policy among connections. It is only ever called on the thread that runs `run`."""

import contextlib
import queue
import threading
import time
import traceback
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, NoReturn

from capd.core import errors
from capd.harnesses.vla import protocol

_GATHER_SECONDS = 0.005
_TURN_SECONDS = 20.0


@dataclass
class Episode:
    """One connection."""

    policy: Any = None
    """Chosen at its first observation."""
    fresh: bool = True


@dataclass
class _Request:
    episode: Episode
    observation: dict[str, Any]
    reply: Future[bytes] = field(default_factory=Future)


class Inference:
    """A policy with `reset` has state, so each episode has one of `copies` to itself.

    Any other is shared, and is given observations in batches if it has `infer_batch`.
    """

    def __init__(self, copies: Sequence[Any], max_batch: int) -> None:
        self._first = first = copies[0]
        self.stateful = keeps_state(first)
        batches = hasattr(first, "infer_batch") and not self.stateful
        self.max_batch = max_batch if batches else 1
        self.copies = len(copies)
        self._idle: queue.SimpleQueue[Any] = queue.SimpleQueue()
        for policy in copies:
            self._idle.put(policy)
        self._requests: queue.SimpleQueue[_Request] = queue.SimpleQueue()
        self._episodes = 0
        self._counting = threading.Lock()

    def metadata(self) -> dict[str, Any]:
        metadata = dict(getattr(self._first, "metadata", None) or {})
        ours = {name: getattr(self._first, name, None) for name in ("mapping", "replan")}
        ours["parallel"] = self.copies if self.stateful else None
        declared = {name: value for name, value in ours.items() if value is not None}
        return {**metadata, protocol.OURS: declared} if declared else metadata

    @contextlib.contextmanager
    def episode(self) -> Iterator[Episode]:
        episode = Episode()
        with self._counting:
            self._episodes += 1
        try:
            yield episode
        finally:
            with self._counting:
                self._episodes -= 1
            if self.stateful and episode.policy is not None:
                self._idle.put(episode.policy)

    def infer(self, episode: Episode, observation: dict[str, Any]) -> bytes:
        """The packed reply. Raises what the policy raised."""
        if episode.policy is None:
            try:
                episode.policy = (
                    self._idle.get(True, _TURN_SECONDS) if self.stateful else self._first
                )
            except queue.Empty:
                raise errors.LimitExceeded(
                    f"This policy keeps state, and other connections hold all {self.copies} of "
                    "its copies. Close one, or serve it with more --copies."
                ) from None
        request = _Request(episode, observation)
        self._requests.put(request)
        return request.reply.result()

    def run(self) -> NoReturn:
        while True:
            batch = [self._requests.get()]
            until = time.monotonic() + _GATHER_SECONDS
            with contextlib.suppress(queue.Empty):
                while len(batch) < min(self.max_batch, self._episodes):
                    batch.append(self._requests.get(timeout=max(until - time.monotonic(), 0)))
            self._answer(batch)

    def _answer(self, batch: list[_Request]) -> None:
        began = time.monotonic()
        try:
            results = self._call(batch)
            timing = {"infer_ms": (time.monotonic() - began) * 1000, "batch": len(batch)}
            replies = [_reply(result, timing) for result in results]
        except Exception as error:
            traceback.print_exc()
            if len(batch) == 1:
                batch[0].reply.set_exception(error)
            else:  # one bad observation must not fail the rest
                for request in batch:
                    self._answer([request])
        else:
            for request, reply in zip(batch, replies, strict=True):
                request.reply.set_result(reply)

    def _call(self, batch: list[_Request]) -> list[Any]:
        episode = batch[0].episode
        policy = episode.policy
        if self.stateful and episode.fresh:
            policy.reset()
            episode.fresh = False
        observations = [dict(request.observation) for request in batch]
        if not hasattr(policy, "infer_batch"):
            return [getattr(policy, "infer", policy)(observations[0])]
        results = list(policy.infer_batch(observations))
        if len(results) != len(batch):
            raise ValueError(f"infer_batch gave {len(results)} results for {len(batch)} inputs.")
        return results


def keeps_state(policy: Any) -> bool:
    return callable(getattr(policy, "reset", None))


def _reply(result: Any, timing: dict[str, float]) -> bytes:
    fields = result if isinstance(result, Mapping) else {"actions": result}
    return protocol.pack({**fields, "server_timing": timing})
