"""Serves one MiniWoB++ episode, in the package's `html` folder, and keeps its first result.

The task's setup writes episode.html. The page reports how it ended to /result, and the grader
reads result.json.
"""

import contextlib
import os
import secrets
from http import HTTPStatus
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

PORT = int(os.environ["PORT"])
OVER = "<!doctype html><title>Finished</title>The task is over."


class Episode(SimpleHTTPRequestHandler):
    def do_GET(self):
        if self.path == "/":
            self.send_page(
                OVER if Path("result.json").exists() else Path("episode.html").read_text()
            )
        elif self.is_asset():
            super().do_GET()
        else:
            self.send_error(HTTPStatus.NOT_FOUND)

    def do_POST(self):
        # An agent can open a page of its own making, but not one with this origin.
        if self.path != "/result" or self.headers["Origin"] != f"http://localhost:{PORT}":
            self.send_error(HTTPStatus.FORBIDDEN)
            return
        result = self.rfile.read(int(self.headers["Content-Length"]))
        draft = Path(secrets.token_hex())
        draft.write_bytes(result)
        with contextlib.suppress(FileExistsError):  # it appears whole, and only once
            os.link(draft, "result.json")
        self.send_response(HTTPStatus.NO_CONTENT)
        self.end_headers()

    def is_asset(self):
        path = Path(self.translate_path(self.path))
        return path.is_file() and path.relative_to(Path.cwd()).parts[0] in ("core", "common")

    def send_page(self, html):
        # Some pages show typed text as HTML. No script may get in that way.
        nonce = secrets.token_hex()
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", "text/html; charset=utf-8")
        self.send_header("Content-Security-Policy", f"script-src 'nonce-{nonce}'")
        self.send_header("Cache-Control", "no-store")
        self.end_headers()
        self.wfile.write(html.replace("<script", f'<script nonce="{nonce}"').encode())


ThreadingHTTPServer(("127.0.0.1", PORT), Episode).serve_forever()
