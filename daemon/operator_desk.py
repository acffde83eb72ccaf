"""A session's questions to a person, and the deadlines that stand still while it waits."""

import asyncio
import contextlib
import itertools
from collections.abc import AsyncIterator, Callable, Iterator

from capd.core import errors
from capd.protos import daemon_pb2 as pb

_PICK_UP_SECONDS = 15.0
_ANSWER_SECONDS = 3600.0
_LOOK_SECONDS = 0.5


class Waits:
    """Time spent waiting for a person, or in a queue, is not a hook's own."""

    def __init__(self) -> None:
        self._depth = 0
        self._left: dict[asyncio.Timeout, float] = {}

    @contextlib.asynccontextmanager
    async def timeout(self, seconds: float | None) -> AsyncIterator[None]:
        async with asyncio.timeout(None if self._depth else seconds) as deadline:
            if seconds is not None:
                self._left[deadline] = seconds
            try:
                yield
            finally:
                self._left.pop(deadline, None)

    @contextlib.contextmanager
    def waiting(self) -> Iterator[None]:
        clock = asyncio.get_running_loop().time
        self._depth += 1
        for deadline in self._left:
            if (when := deadline.when()) is not None and not deadline.expired():
                self._left[deadline] = when - clock()
                deadline.reschedule(None)
        try:
            yield
        finally:
            self._depth -= 1
            for deadline, left in self._left.items():
                if not self._depth and not deadline.expired():
                    deadline.reschedule(clock() + left)


class OperatorDesk:
    """Task code asks here, and whoever called Start or Grade fetches the question."""

    def __init__(self) -> None:
        self.has_judged = False
        self._numbers = itertools.count(1)
        self._open: dict[int, tuple[pb.Question, asyncio.Future[pb.OperatorAnswer]]] = {}
        self._fetched: set[int] = set()
        self._asked = asyncio.Event()

    async def ask(self, question: pb.Question, abandoned: Callable[[], bool]) -> pb.OperatorAnswer:
        loop = asyncio.get_running_loop()
        question.number = number = next(self._numbers)
        answer: asyncio.Future[pb.OperatorAnswer] = loop.create_future()
        self._open[number] = question, answer
        self._asked.set()
        began = loop.time()
        try:
            while not (await asyncio.wait([answer], timeout=_LOOK_SECONDS))[0]:
                waited = loop.time() - began
                if abandoned() or (number not in self._fetched and waited > _PICK_UP_SECONDS):
                    raise _no_operator(question, "no client is there to pass it on")
                if waited > _ANSWER_SECONDS:
                    raise _no_operator(question, "no answer came in an hour")
        finally:
            del self._open[number]
            self._fetched.discard(number)
        if answer.result().failure:
            raise _no_operator(question, answer.result().failure)
        self.has_judged |= question.verdict
        return answer.result()

    async def next_question(self) -> pb.Question:
        while True:
            for number, (question, answer) in self._open.items():
                if not answer.done():
                    self._fetched.add(number)
                    return question
            self._asked.clear()
            await self._asked.wait()

    def answer(self, answer: pb.OperatorAnswer) -> None:
        if answer.number in self._open and not (waiting := self._open[answer.number][1]).done():
            waiting.set_result(answer)


def _no_operator(question: pb.Question, why: str) -> errors.Error:
    return errors.Unavailable(
        f"The task asks an operator {question.text!r:.200}, but {why:.200}. Run `capd eval`, or "
        "whatever starts and grades the task, in a terminal where a person can answer."
    )
