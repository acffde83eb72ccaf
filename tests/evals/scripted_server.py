"""A Chat Completions server that replies from a script, and is as strict as real ones."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

HANG = object()


def says(content, finish_reason="stop", **fields):
    message = {"role": "assistant", "content": content, **fields}
    choice = {"index": 0, "message": message, "finish_reason": finish_reason}
    return 200, {"choices": [choice], "usage": {"prompt_tokens": 10, "completion_tokens": 2}}


def calls(*named_arguments, **fields):
    tool_calls = [
        {"id": f"c{index}", "type": "function", "function": {"name": name, "arguments": arguments}}
        for index, (name, arguments) in enumerate(named_arguments)
    ]
    return says(None, "tool_calls", tool_calls=tool_calls, **fields)


def bash(command):
    return "bash", json.dumps({"command": command})


def fails(status, message, **fields):
    return status, {"error": {"message": message, **fields}}


def check_history(messages):
    """Raises unless each call is well formed and is followed by its result, as text."""
    waiting = []
    for message in messages:
        if message["role"] == "tool":
            assert message["tool_call_id"] == waiting.pop(0)
            assert isinstance(message["content"], str)
            continue
        assert not waiting
        for call in message.get("tool_calls", ()):
            assert isinstance(json.loads(call["function"]["arguments"]), dict)
            waiting.append(call["id"])
        assert len(set(waiting)) == len(waiting)
    assert not waiting


class ScriptedServer(ThreadingHTTPServer):
    """The script's last reply is repeated."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.script, self.requests, self.keys = [], [], []
        self.retry_after = "0.01"
        self.stopping = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,)).start()

    def __exit__(self, *exc_info):
        self.stopping.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        reply = server.script[min(len(server.requests), len(server.script) - 1)]
        server.requests.append(request)
        server.keys.append(self.headers["Authorization"])
        try:
            assert self.path == "/v1/chat/completions"
            check_history(request["messages"])
        except (AssertionError, ValueError, IndexError) as error:
            reply = fails(400, f"malformed request: {error!r}")
        if reply is HANG:
            server.stopping.wait()
            return
        status, body = reply
        data = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.send_header("Retry-After", server.retry_after)
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *args):
        pass
