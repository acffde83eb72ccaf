"""Makes a script's calls in a session, in their order, and finds the first that differs."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any

from google.protobuf import message_factory
from google.protobuf.message import Message

from capd.client.session import Session
from capd.core import errors
from capd.evals.likeness import Likeness
from capd.evals.replaying.comparing import PICTURE, difference
from capd.evals.replaying.script import Action, Script
from capd.protos import screen_pb2

# These change nothing and cost no step. What they show may lag behind the action before them.
_LOOKS = {
    *("Browser.Screenshot", "Browser.GetState", "Browser.ReadPage", "Desktop.Screenshot"),
    *("Desktop.Windows", "Desktop.GetClipboard", "Shell.GetProcess", "Shell.ListProcesses"),
    "Shell.ReadOutput",
}
_ACTS = ("Browser.Act", "Desktop.Act")
_PATIENCE_SECONDS = 3.0
_SLACK_SECONDS = 120.0
_LONGEST_PAUSE = 5.0  # a model thinks for longer than anything waits on it


@dataclass(frozen=True)
class Difference:
    step: int | None
    """0 is the prompt, and None the grade."""
    action: str
    detail: str


class Performance:
    def __init__(self, session: Session, script: Script, since: float, paced: bool) -> None:
        """`since` is when the episode began. `paced` keeps the agent's pauses."""
        self._agent = session.as_agent()
        self._script = script
        self._since = since
        self._paced = paced
        self._handles: dict[object, object] = {}
        self._found: dict[int, Difference] = {}

    async def run(self) -> Difference | None:
        """Calls that overlapped do so again. It plays on after a difference, for the grade."""
        running: dict[asyncio.Task[None], Action] = {}
        clock = self._script.began
        try:
            for action in self._script.actions:
                for task in [task for task, one in running.items() if one.ended <= action.began]:
                    await task
                    clock = max(clock, running.pop(task).ended)
                # Nothing but the clock says where a call came within one that was still running.
                if running:
                    await asyncio.sleep(action.began - clock)
                elif self._paced:
                    await asyncio.sleep(min(action.began - clock, _LONGEST_PAUSE))
                clock = action.began
                running[asyncio.create_task(self._perform(action))] = action
            await asyncio.gather(*running)
        finally:
            for task in running:
                task.cancel()
            await asyncio.gather(*running, return_exceptions=True)
        if self._paced and self._script.ended:
            last = max([clock, *(action.ended for action in running.values())])
            await asyncio.sleep(min(self._script.ended - last, _LONGEST_PAUSE))
        return self._found[min(self._found)] if self._found else None

    async def _perform(self, action: Action) -> None:
        looks = action.name in _LOOKS
        give_up = time.monotonic() + _PATIENCE_SECONDS
        lasted = action.ended - action.began
        while True:
            responses: list[Message] = []
            error = None
            try:
                limit = lasted if action.interrupted else 10 * lasted + _SLACK_SECONDS
                async with asyncio.timeout(limit):
                    responses = await self._call(action)
            except (errors.Unavailable, errors.SessionClosed):
                raise
            except errors.Error as failure:
                error = failure
            except TimeoutError:
                error = errors.Timeout(f"It had not ended after {limit:.0f} s.")
            self._learn_handles(action.responses()[:1], responses[:1])
            if action.interrupted or any(number < action.number for number in self._found):
                return
            if looks and self._is_polled_again(action):
                return
            alike = Likeness(self._since, time.time())
            how = await asyncio.to_thread(difference, action, responses, error, alike)
            if how and action.name in _ACTS and how.startswith(PICTURE):
                how = await self._look_again(action, responses[0], how, alike)
            if not how:
                return
            if not looks or time.monotonic() > give_up:
                self._found[action.number] = Difference(action.number, str(action), how)
                return
            await asyncio.sleep(0.1)

    async def _look_again(
        self, action: Action, result: Any, how: str, alike: Likeness
    ) -> str | None:
        """An action's picture may have been taken before a slow program had drawn."""
        act: Any = action.requests()[0]
        request = screen_pb2.ScreenshotRequest(options=act.screenshot)
        if act.HasField("view"):
            request.view.CopyFrom(act.view)
        service = action.method.containing_service.full_name
        link = self._agent._link_to(service, action.line["capability"])
        give_up = time.monotonic() + _PATIENCE_SECONDS
        with contextlib.suppress(errors.PageError, errors.WrongState):  # such as an open dialog
            while time.monotonic() < give_up:
                await asyncio.sleep(0.1)
                look = await link.call("Screenshot", request, screen_pb2.ScreenResult, timeout=None)
                result.screenshot.CopyFrom(look.screenshot)
                if not await asyncio.to_thread(difference, action, [result], None, alike):
                    return None
        return how

    def _is_polled_again(self, action: Action) -> bool:
        """Of a wait for something to show, only the last look is the same each time."""
        asked = action.line["method"], action.line["capability"], action.line["requests"]
        for index in range(action.number, len(self._script.actions)):
            later = self._script.actions[index]
            if (later.line["method"], later.line["capability"], later.line["requests"]) == asked:
                return True
            strokes = later.line["requests"][0].get("actions") if ".Act" in later.name else None
            if later.name not in _LOOKS and not (strokes and all("wait" in s for s in strokes)):
                break
        return False

    async def _call(self, action: Action) -> list[Message]:
        method, requests = action.method, [self._adapted(one) for one in action.requests()]
        link = self._agent._link_to(method.containing_service.full_name, action.line["capability"])
        gives = message_factory.GetMessageClass(method.output_type)
        if not (method.client_streaming or method.server_streaming):
            return [await link.call(method.name, requests[0], gives, timeout=None)]

        async def one_by_one() -> AsyncIterator[Message]:
            for request in requests:
                yield request

        sent = one_by_one() if method.client_streaming else requests[0]
        async with contextlib.aclosing(link.download(method.name, sent, gives)) as stream:
            return [response async for response in stream]

    def _adapted(self, request: Any) -> Message:
        """With this session's handles for processes, terminals and windows."""
        fields = request.DESCRIPTOR.fields_by_name
        for name in ("id", "terminal"):
            if name in fields and getattr(request, name) in self._handles:
                setattr(request, name, self._handles[getattr(request, name)])
        if "shelf" in fields and "cameras" in fields:  # a trace has no frames to compare with
            request.ClearField("shelf")
            request.ClearField("cameras")
            request.cameras.SetInParent()
        adapted: Message = request
        return adapted

    def _learn_handles(self, recorded: list[Any], now: list[Any]) -> None:
        for was, new in zip(recorded, now, strict=False):
            if getattr(was, "id", None):
                self._handles[was.id] = new.id
            for name in ("windows", "processes"):
                self._learn_handles(list(getattr(was, name, ())), list(getattr(new, name, ())))
