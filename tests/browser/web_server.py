"""A web server for a session: /workspace's files, and some answers that files cannot give."""

import time
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote


class Handler(SimpleHTTPRequestHandler):
    def do_GET(self):
        path, _, query = self.path.partition("?")
        if path == "/attachment":
            self.answer(
                b"a,b\n", {"Content-Disposition": f'attachment; filename="{unquote(query)}"'}
            )
        elif path == "/cookies":
            self.answer(self.headers.get("Cookie", "none").encode())
        elif path == "/slow":
            time.sleep(0.4)
            self.answer(b"<title>Slow</title>at last")
        elif path == "/never":
            time.sleep(600)
        elif path == "/half":
            self.answer(b"<title>Half</title>" + b" " * 4096, {"Content-Length": "100000"})
            time.sleep(600)
        else:
            super().do_GET()

    def answer(self, body, headers=None):
        self.send_response(200)
        usual = {"Content-Type": "text/html", "Content-Length": str(len(body))}
        for name, value in (usual | (headers or {})).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


ThreadingHTTPServer(("127.0.0.1", 8000), Handler).serve_forever()
