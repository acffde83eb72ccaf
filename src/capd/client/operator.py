"""The person who runs a task on real things: `s.operator` asks, and their terminal answers."""

import asyncio
import contextlib
import os
import select
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from contextvars import ContextVar

from capd.core import errors, json_text
from capd.core.capability import Link
from capd.protos import daemon_pb2 as pb

MAKE_ROOM: ContextVar[Callable[[], AbstractContextManager[object]]] = ContextVar(
    "MAKE_ROOM", default=contextlib.nullcontext
)
"""Set by what draws on the terminal, to keep out of a question's way."""

_QUICK_SECONDS = 0.25  # a hook that ends sooner costs no further call
_KEY_SECONDS = 0.05
_VERDICTS = {"y": True, "yes": True, "n": False, "no": False}
_terminal = threading.Lock()


class Operator:
    """For `setup` and `grade`, whose deadlines stand still meanwhile.

    Both methods raise `Unavailable` if the task was started from no terminal.
    """

    def __init__(self, link: Link) -> None:
        self._link = link

    async def prepare(self, instruction: str) -> None:
        """Has them do something, such as putting the objects back, and waits until it is done."""
        await self._ask(instruction, verdict=False)

    async def judge(self, question: str) -> bool:
        """Their yes or no. The grade then says that a person gave it."""
        return await self._ask(question, verdict=True)

    async def _ask(self, text: str, verdict: bool) -> bool:
        if not (isinstance(text, str) and text.strip()):
            raise errors.InvalidArgument(f"An operator is asked in words, not {text!r:.80}.")
        question = pb.Question(text=json_text.encodable(text), verdict=verdict)
        answer = await self._link.call("AskOperator", question, pb.OperatorAnswer, timeout=None)
        return answer.yes


@contextlib.contextmanager
def attending(link: Link) -> Iterator[None]:
    """Puts the session's questions to this process's terminal while the block runs."""
    tasks: list[asyncio.Task[None]] = []
    timer = asyncio.get_running_loop().call_later(
        _QUICK_SECONDS, lambda: tasks.append(asyncio.create_task(_attend(link)))
    )
    try:
        yield
    finally:
        timer.cancel()
        for task in tasks:
            task.cancel()


async def _attend(link: Link) -> None:
    with contextlib.suppress(errors.Error):  # the call that it accompanies reports it
        while True:
            request = pb.NextQuestionRequest()
            question = await link.call("NextQuestion", request, pb.Question, timeout=None)
            answer = pb.OperatorAnswer(number=question.number)
            try:
                answer.yes = await _put(question)
            except OSError as error:
                answer.failure = str(error)
            await link.call("AnswerOperator", answer, pb.AnswerOperatorResponse)


async def _put(question: pb.Question) -> bool:
    if not os.isatty(0):
        raise OSError("there is no terminal")
    import termios

    while not _terminal.acquire(blocking=False):
        await asyncio.sleep(_KEY_SECONDS)
    try:
        with MAKE_ROOM.get()():
            # It may quote an agent, whose text must not act on the terminal.
            text = "".join(c if c.isprintable() or c == "\n" else " " for c in question.text)
            hint = "Answer y or n: " if question.verdict else "Press Enter when done: "
            # A key that was pressed earlier must not set an arm in motion.
            with contextlib.suppress(termios.error):
                termios.tcflush(0, termios.TCIFLUSH)
            _say(f"\n[{question.task or 'operator'}] {text}\n{hint}")
            while (line := await _read_line()) not in _VERDICTS and question.verdict:
                _say(hint)
            return _VERDICTS[line] if question.verdict else True
    finally:
        _terminal.release()


def _say(text: str) -> None:
    sys.stderr.flush()
    os.write(2 if os.isatty(2) else 0, text.encode(errors="replace"))


async def _read_line() -> str:
    while not select.select([0], [], [], 0)[0]:
        await asyncio.sleep(_KEY_SECONDS)
    if not (line := os.read(0, 4096)):
        raise OSError("the terminal's input has ended")
    return line.decode(errors="replace").strip().lower()
