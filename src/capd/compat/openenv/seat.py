"""One client's episodes on a served environment, one after another."""

import asyncio
import base64
import contextlib
import secrets
import uuid
from collections.abc import AsyncIterator
from typing import Any

import msgspec

from capd.client.daemon import Daemon
from capd.client.records import Manifest, TaskRow
from capd.compat.openenv.protocol import Code, Refusal
from capd.compat.openenv.schemas import Action, Observation, Reset, Result, State, Tool
from capd.core import errors, json_text
from capd.core.answer import Message
from capd.core.tool_result import ToolResult
from capd.rollouts.steps import Stepper, reset

_NO_EPISODE = (
    "This connection has no episode in play: call reset. (After a timeout, OpenEnv's client "
    "connects anew and the episode is lost. If so, raise its message_timeout_s.)"
)


def full(manifest: Manifest) -> Refusal:
    most = manifest.limits.sessions
    return Refusal(
        Code.CAPACITY_REACHED,
        f"All {most} sessions are taken. Try again when one has closed.",
        {"active_sessions": most, "max_sessions": most},
    )


class Seat:
    """Its methods give an observation frame's data, or raise a `Refusal`."""

    def __init__(self, daemon: Daemon, manifest: Manifest) -> None:
        self.state = State()
        self._daemon = daemon
        self._manifest = manifest
        self._stepper: Stepper | None = None
        self._turn = asyncio.Lock()
        self._leaving: asyncio.Task[None] | None = None

    async def reset(self, asked: Reset) -> dict[str, Any]:
        seed = secrets.randbits(31) if asked.seed is None else asked.seed
        async with self._acting():
            row = await self._row(asked, seed)
            await self.leave()
            self._stepper = stepper = await reset(self._daemon, row.task, row.args, seed=seed)
            self.state = State(asked.episode_id or str(uuid.uuid4()), 0, row.task, seed)
            seen = Observation(
                prompt="\n\n".join(map(_text_of, stepper.prompt)),
                messages=stepper.prompt,
                tools=self.tools(),
                max_steps=self._manifest.tasks[row.task].max_steps,
            )
            return _data(seen)

    async def step(self, action: Action) -> dict[str, Any]:
        kind = _kind_of(action)
        async with self._acting():
            stepper = self._playing()
            if kind == "list_tools":
                return _data(Observation(tools=self.tools()))
            self.state.step_count += 1
            seen = Observation(stop_reason="answer")
            if action.tool_name is not None:
                result = await stepper.call_tool(action.tool_name, action.arguments)
                seen = Observation(tool_name=action.tool_name, result=_result(result))
                if not stepper.done:
                    return _data(seen)
                seen.stop_reason = "limit"
            reward = await stepper.reward(json_text.encodable(action.answer or ""))
            await self.leave()
            return _data(seen, reward)

    def tools(self) -> list[Tool]:
        specs = self._playing().list_tools("mcp")
        return [Tool(one["name"], one["description"], one["inputSchema"]) for one in specs]

    async def leave(self) -> None:
        """Closes the episode's session, also if the caller is cancelled meanwhile."""
        stepper, self._stepper = self._stepper, None
        if stepper:
            self.state.done = True
            self._leaving = asyncio.create_task(_close(stepper))
        if self._leaving:
            await asyncio.shield(self._leaving)

    def _playing(self) -> Stepper:
        if self._stepper is None:
            over = "The episode is over. Call reset for another."
            raise Refusal(Code.SESSION_ERROR, over if self.state.done else _NO_EPISODE)
        return self._stepper

    @contextlib.asynccontextmanager
    async def _acting(self) -> AsyncIterator[None]:
        """A fault of ours ends the episode with no reward."""
        async with self._turn:
            try:
                yield
            except errors.DaemonFull:
                raise full(self._manifest) from None
            except errors.InvalidArgument as mistake:
                raise Refusal(Code.VALIDATION_ERROR, str(mistake)) from None
            except errors.Error as error:
                await self.leave()
                raise Refusal(Code.EXECUTION_ERROR, f"{errors.kind_of(error)}: {error}") from None

    async def _row(self, asked: Reset, seed: int) -> TaskRow:
        """With no task named, the seed picks one of the environment's."""
        tasks, rows = self._manifest.tasks, self._manifest.taskset
        if asked.task is None and asked.args is None and rows:
            return rows[seed % len(rows)]
        if asked.task is None and len(tasks) != 1:
            raise errors.InvalidArgument(f"Name the task: reset(task=...). Of: {', '.join(tasks)}.")
        row = TaskRow(next(iter(tasks)) if asked.task is None else asked.task, asked.args or {})
        (checked,) = await self._daemon.check_tasks([row])
        if isinstance(checked, errors.Error):
            raise errors.InvalidArgument(str(checked))
        return row


async def _close(stepper: Stepper) -> None:
    with contextlib.suppress(errors.Error):  # the daemon is gone, or else the lease ends it
        await stepper.close()


def _kind_of(action: Action) -> str:
    given = {"call_tool": action.tool_name, "answer": action.answer}
    meant = [kind for kind, value in given.items() if value is not None]
    if action.type == "list_tools" and not meant:
        return "list_tools"
    if len(meant) != 1 or action.type not in (msgspec.UNSET, meant[0]):
        raise Refusal(
            Code.VALIDATION_ERROR,
            'An action is {"tool_name": NAME, "arguments": {...}}, {"answer": TEXT} or '
            '{"type": "list_tools"}.',
        )
    return meant[0]


def _data(seen: Observation, reward: float | None = None) -> dict[str, Any]:
    return {"observation": msgspec.to_builtins(seen), "reward": reward, "done": reward is not None}


def _result(result: ToolResult) -> Result:
    images = [
        {"type": "image", "data": base64.b64encode(one.data).decode(), "mimeType": one.media_type}
        for one in result.images
    ]
    return Result([{"type": "text", "text": result.text}, *images], result.text, result.is_error)


def _text_of(message: Message) -> str:
    content = message.get("content")
    if isinstance(content, list):
        return "\n".join(str(p["text"]) for p in content if isinstance(p, dict) and "text" in p)
    return str(content or "")
