"""A daemon's open sessions. Only ListSessions and the Watch service are ever called."""

import asyncio
import re
from typing import Any

from capd.client.daemon import Daemon
from capd.client.trace import TraceEvent
from capd.client.transport import ServiceLink
from capd.core import errors
from capd.core.metadata import Envelope
from capd.evals.traces import method_of
from capd.protos import (  # noqa: F401 - a trace's calls are read by their services' descriptors
    app_pb2,
    browser_pb2,
    desktop_pb2,
    robot_pb2,
    shell_pb2,
    tools_pb2,
)
from capd.protos import watch_pb2 as pb
from capd.viewer import conversation, pictures, timeline
from capd.viewer.content import Content, Json, brief, without_escapes

_SECONDS = 10
_MOST_STEPS = 200
_COMMANDS = ("Run", "Exec", "Spawn")


class Watcher:
    def __init__(self, daemon: Daemon) -> None:
        self.url = daemon.url
        self._daemon = daemon
        self._link = ServiceLink(daemon._connection, "capd.v1.Watch", Envelope(daemon.token))

    async def sessions(self) -> list[Json]:
        try:
            async with asyncio.timeout(_SECONDS):
                listed = await self._daemon.sessions()
        except TimeoutError:
            raise errors.Unavailable(f"The daemon at {self.url} does not answer.") from None
        names = ("id", "state", "task", "steps", "max_steps", "limit_reached")
        return [
            {name: getattr(info, name) for name in names}
            | {"args": brief(info.args or {}), "prompt": _prompt(info.prompt)}
            for info in listed
        ]

    async def glance(self, session: str) -> Json:
        request = pb.GlanceRequest(session=session)
        seen = await self._link.call("Glance", request, pb.GlanceResponse, timeout=_SECONDS)
        return {"panes": await asyncio.to_thread(lambda: [_pane(pane) for pane in seen.panes])}

    async def follow(self, session: str, place: str) -> Json:
        """`place` is an earlier result's, or empty."""
        request = pb.FollowRequest(session=session)
        if match := re.fullmatch(r"([0-9]{1,15})-([0-9]{1,15})", place):
            request.place.CopyFrom(pb.TracePlace(batch=int(match[1]), event=int(match[2])))
        elif place:
            raise errors.InvalidArgument(f"{place!r:.80} is no place in a trace.")
        news = await self._link.call("Follow", request, pb.FollowResponse, timeout=_SECONDS)
        return await asyncio.to_thread(_news, news)


def _prompt(prompt: Any) -> str:
    messages = prompt if isinstance(prompt, list) else [prompt]
    said = [conversation.said(message, Content(None, 2000)) for message in messages]
    return "\n\n".join(block["text"] for message in said for block in message["blocks"])


def _pane(pane: pb.GlanceResponse.Pane) -> Json:
    shown = {"capability": pane.capability, "title": pane.title}
    if not pane.HasField("image"):
        return shown | {"text": without_escapes(pane.text)}
    width = pane.image.width if pane.image.format == "raw" else 0
    return shown | {"src": pictures.data_url(*pictures.servable(pane.image.data, width))}


def _news(news: pb.FollowResponse) -> Json:
    lines = [{"type": "call", **vars(TraceEvent._from_wire(event))} for event in news.events]
    content = Content(None, 8000)
    commands = [line for line in lines if method_of(line) in _COMMANDS]
    steps = [step for step in timeline.steps(lines, content) if not step.get("minor")]
    return {
        "place": f"{news.next.batch}-{news.next.event}",
        "skipped": news.skipped,
        "steps": steps[-_MOST_STEPS:],
        "commands": timeline.steps(commands[-_MOST_STEPS:], content),
    }
