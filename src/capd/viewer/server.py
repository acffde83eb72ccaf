"""The viewer's web server. A plain function here runs in a thread, since it reads files."""

import asyncio
import contextlib
from collections.abc import Callable
from typing import TYPE_CHECKING

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Route

from capd.core import errors
from capd.core.tokens import new_token
from capd.viewer import episodes, export, hosting, pictures
from capd.viewer.content import Content
from capd.viewer.filming import Studio
from capd.viewer.guard import Guard
from capd.viewer.runs import Shelf, ShownRun
from capd.viewer.stored import Blob

if TYPE_CHECKING:
    from capd.viewer.live import Watcher

_MEDIA_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_STATUSES = {errors.SessionClosed: 410, errors.NotFound: 404, errors.InvalidArgument: 400}
_BY_CONTENT = {"Cache-Control": "private, max-age=86400, immutable"}


async def serve(
    shelf: Shelf,
    url: str | None,
    daemon_token: str | None,
    port: int,
    announce: Callable[[str], None],
) -> None:
    """Until SIGINT or SIGTERM. `url` is a daemon's."""
    async with contextlib.AsyncExitStack() as stack:
        watcher = None
        if url:
            from capd.client.daemon import connect
            from capd.viewer.live import Watcher

            watcher = Watcher(await stack.enter_async_context(connect(url, token=daemon_token)))
            await watcher.sessions()  # an agent's token is refused here, not on the page
        remedy = "Choose another --port, or leave it out."
        listener = stack.enter_context(hosting.listen("127.0.0.1", port, remedy))
        token = new_token()
        address = f"http://127.0.0.1:{listener.getsockname()[1]}/{token}/"
        app = Guard(_Pages(shelf, watcher).app, token)
        await hosting.host(app, listener, lambda: announce(address), ws="none")


class _Pages:
    def __init__(self, shelf: Shelf, watcher: "Watcher | None") -> None:
        self._shelf = shelf
        self._watcher = watcher
        self._studio = Studio()
        self._static = {p.name: p for p in export.STATIC.iterdir() if p.suffix in _MEDIA_TYPES}
        run, episode = "/api/runs/{run}", "/api/runs/{run}/episodes/{episode}"
        routes = [
            Route("/", self.static),
            Route("/static/{name}", self.static),
            Route("/api/daemon", self.daemon),
            Route("/api/runs", self.runs),
            Route(run, self.run),
            Route(f"{run}/episodes", self.episodes),
            Route(episode, self.episode),
            Route(f"{episode}/video", self.video),
            Route(f"{episode}/film", self.film, methods=["POST"]),
            Route(f"{episode}/export", self.export),
            Route(f"{run}/blobs/{{blob}}", self.text),
            Route(f"{run}/blobs/{{blob}}/picture", self.picture),
            Route("/api/live", self.sessions),
            Route("/api/live/{session}/glance", self.glance),
            Route("/api/live/{session}/follow", self.follow),
        ]
        self.app = Starlette(routes=routes, exception_handlers={errors.Error: _refusal})

    def static(self, request: Request) -> Response:
        name = request.path_params.get("name", "index.html")
        if (path := self._static.get(name)) is None:
            raise errors.unknown("file", name, self._static)
        return Response(path.read_bytes(), media_type=_MEDIA_TYPES[path.suffix])

    def daemon(self, request: Request) -> Response:
        return _json({"url": self._watcher and self._watcher.url})

    def runs(self, request: Request) -> Response:
        summaries = [run.summary() for run in self._shelf.runs()]
        return _json({"runs": summaries, "daemon": self._watcher and self._watcher.url})

    def run(self, request: Request) -> Response:
        return _json(self._run(request).summary())

    def episodes(self, request: Request) -> Response:
        return _json(self._run(request).page(request.query_params))

    def episode(self, request: Request) -> Response:
        run = self._run(request)
        content = Content(f"{episodes.address_of(run)}/blobs")
        return _json(episodes.report(run, request.path_params["episode"], content))

    def video(self, request: Request) -> Response:
        run = self._run(request)
        path = episodes.video_of(run, run.episode(request.path_params["episode"]).id)
        return FileResponse(path, media_type="video/mp4")

    async def film(self, request: Request) -> Response:
        run, episode = await asyncio.to_thread(self._run, request), request.path_params["episode"]
        await self._studio.film(run, episode, request.query_params.get("robot"))
        return _json({})

    def export(self, request: Request) -> Response:
        run = self._run(request)
        id = run.episode(request.path_params["episode"]).id  # made of a file name's characters
        saved = {"Content-Disposition": f'attachment; filename="{id}.html"'}
        return Response(export.page(run, id), headers=saved, media_type="text/html")

    def text(self, request: Request) -> Response:
        return FileResponse(self._blob(request).path, media_type="text/plain")

    def picture(self, request: Request) -> Response:
        width = request.query_params.get("width", "")
        raw_width = int(width) if width.isdecimal() and len(width) < 9 else 0
        media_type, data = pictures.servable(self._blob(request).read(), raw_width)
        return Response(data, headers=_BY_CONTENT, media_type=media_type)

    async def sessions(self, request: Request) -> Response:
        watcher = self._watching()
        return _json({"daemon": watcher.url, "sessions": await watcher.sessions()})

    async def glance(self, request: Request) -> Response:
        return _json(await self._watching().glance(request.path_params["session"]))

    async def follow(self, request: Request) -> Response:
        place = request.query_params.get("place", "")
        return _json(await self._watching().follow(request.path_params["session"], place))

    def _run(self, request: Request) -> ShownRun:
        return self._shelf.get(request.path_params["run"])

    def _blob(self, request: Request) -> Blob:
        return Blob(self._run(request).folder, request.path_params["blob"])

    def _watching(self) -> "Watcher":
        if self._watcher is None:
            raise errors.NotFound("No daemon is watched. Start capd view with --url.")
        return self._watcher


def _json(value: object, status: int = 200) -> Response:
    return Response(episodes.encoded(value), status, media_type="application/json")


async def _refusal(request: Request, error: Exception) -> Response:
    status = next((code for kind, code in _STATUSES.items() if isinstance(error, kind)), 503)
    return _json({"error": str(error)}, status)
