"""A script, and the HTTP server that plays it. A step may be a function of the request."""

import itertools
import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

HANG = object()
KEY = "sk-very-secret"


class Reply:
    """Text, and calls: each a `Use`, or a provider's own item."""

    def __init__(self, *parts, thinking="Let me see.", stop=None):
        self.text = "".join(part for part in parts if isinstance(part, str))
        self.calls = [part for part in parts if not isinstance(part, str)]
        self.thinking = thinking
        self.stop = stop


@dataclass
class Use:
    """A function call. `arguments` is passed on however malformed it is."""

    name: str
    arguments: object = field(default_factory=dict)
    toolset: str | None = None


def shell(command):
    """A command, in whichever shell tool the request offers."""
    return Use("bash", {"command": command})


@dataclass
class Raw:
    status: int
    body: object
    headers: dict = field(default_factory=dict)


class Fails(Raw):
    def __init__(self, status, message, retry_after="0.01", **fields):
        headers = {"Retry-After": retry_after} if retry_after else {}
        super().__init__(status, {"error": {"message": message, **fields}}, headers)


class ScriptedServer(ThreadingHTTPServer):
    """The script's last step is repeated. Subclasses give `check` and `render`."""

    prefix = ""

    def __init__(self, script):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}{self.prefix}"
        self.agent_args = {"base_url": self.url, "api_key": KEY}
        self.script, self.requests, self.heads = script, [], []
        self.stopping = threading.Event()
        self.issued = {}
        self._numbers = itertools.count()
        threading.Thread(target=self.serve_forever, args=(0.01,)).start()

    def __exit__(self, *exc_info):
        self.stopping.set()
        self.shutdown()
        self.server_close()

    def new_id(self, prefix):
        return f"{prefix}_{next(self._numbers)}"

    def refusal(self, request, path, headers):
        """Why a real server would refuse the request, if it would."""
        try:
            self.check(request, path, headers)
        except (AssertionError, LookupError, TypeError, ValueError, OSError) as error:
            return f"malformed request: {error!r:.600}"
        return None

    def respond(self, request, path, headers):
        step = self.script[min(len(self.requests), len(self.script) - 1)]
        self.requests.append(request)
        self.heads.append((path, headers))
        if refusal := self.refusal(request, path, headers):
            return Fails(400, refusal)
        try:
            step = step(request) if callable(step) else step
        except Exception as error:
            return Fails(400, f"the script failed: {error!r}")
        return Raw(200, self.render(step, request)) if isinstance(step, Reply) else step


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        headers = {name.lower(): value for name, value in self.headers.items()}
        reply = self.server.respond(request, self.path, headers)
        if reply is HANG:
            self.server.stopping.wait()
            return
        data = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        self.send_response(reply.status)
        fixed = {"Content-Type": "application/json", "Content-Length": str(len(data))}
        for name, value in (fixed | reply.headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *args):
        pass
