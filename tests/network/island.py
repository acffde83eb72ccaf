"""A network with no way out, for daemons to run in: `island.py FOLDER`, in a new network namespace.

It makes a second namespace, "the outside", whose servers answer on documentation addresses. Then it
runs each command that it reads as a line of JSON, and answers with a line, until its input ends.
Every request that a server gets is a line of FOLDER/requests.
"""

import contextlib
import ctypes
import http.server
import json
import os
import select
import socket
import ssl
import subprocess
import sys
import threading
import urllib.parse
from pathlib import Path

OWN, OWN_SECOND, OWN_V6 = "198.51.100.1", "198.51.100.2", "2001:db8::1"
SITE, OTHER, SITE_V6 = "198.51.100.10", "198.51.100.200", "2001:db8::10"
LINK_LOCAL, SILENT = "169.254.7.7", "198.51.100.77"
UPSTREAM_PORT = 3128
_NEW_NETWORK = 0x40000000
_PR_CAP_AMBIENT, _CLEAR_ALL = 47, 4
_libc = ctypes.CDLL(None, use_errno=True)


class Handler(http.server.SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *arguments):
        pass

    def parse_request(self):
        if parsed := super().parse_request():
            at, port = self.connection.getsockname()[:2]
            seen = {"at": at.removeprefix("::ffff:"), "port": port, "path": self.path}
            with open("../requests", "a") as log:
                log.write(json.dumps({**seen, "headers": dict(self.headers)}) + "\n")
        return parsed

    def do_GET(self):
        url = urllib.parse.urlsplit(self.path)
        if url.path == "/redirect":
            self.answer(302, b"", Location=url.query)
        elif url.path == "/hang":
            self.rfile.read(1)
        elif url.path == "/garbage":
            self.wfile.write(b"no HTTP here\r\n\r\n")
        elif url.scheme:
            self.answer(200, b"from upstream")
        else:
            super().do_GET()

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        while "Transfer-Encoding" in self.headers:
            body += self.rfile.read(size := int(self.rfile.readline(), 16))
            self.rfile.readline()
            if not size:
                break
        self.answer(200, body)

    def do_CONNECT(self):
        self.close_connection = True
        if self.path.startswith("banned."):
            self.answer(403, b"")
            return
        with socket.create_connection((SITE, int(self.path.rpartition(":")[2]))) as site:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            other = {site: self.connection, self.connection: site}
            while data := (ready := select.select(list(other), [], [])[0][0]).recv(65536):
                other[ready].sendall(data)

    def answer(self, status, body, **headers):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)


class Server(http.server.ThreadingHTTPServer):
    address_family = socket.AF_INET6
    request_queue_size = 128

    def server_bind(self):  # HTTPServer's own asks a resolver for the host's name
        self.socket.bind(self.server_address)

    def handle_error(self, request, address):
        pass


def serve(port, tls=None):
    server = Server(("::", port), Handler)
    if tls:
        server.socket = tls.wrap_socket(server.socket, True, do_handshake_on_connect=False)
    threading.Thread(target=server.serve_forever, args=(60,), daemon=True).start()


def ip(*commands, **options):
    subprocess.run(
        ["ip", "-batch", "-"], input="\n".join(commands), text=True, check=True, **options
    )


def addresses(device, *listed):
    for one in listed:
        yield (
            f"addr add {one}/64 dev {device} nodad"
            if ":" in one
            else f"addr add {one}/24 dev {device}"
        )


def build(folder):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(folder / "cert.pem", folder / "key.pem")
    os.chdir(folder / "site")
    home = os.open("/proc/thread-self/ns/net", os.O_RDONLY)
    assert _libc.unshare(_NEW_NETWORK) == 0
    ip(f"link add far type veth peer name near netns /proc/self/fd/{home}", pass_fds=[home])
    ip("link set lo up", *addresses("far", SITE, OTHER, SITE_V6, LINK_LOCAL), "link set far up")
    for port in (80, 8080, UPSTREAM_PORT):
        serve(port)
    serve(443, tls)
    assert _libc.setns(home, _NEW_NETWORK) == 0
    ip("link set lo up", *addresses("near", OWN, OWN_SECOND, OWN_V6), "link set near up")
    ip(f"route add {LINK_LOCAL} dev near")
    serve(80)  # what must stay out of reach


def main(folder):
    if Path("/proc/net/route").read_text().splitlines()[1:]:
        sys.exit("This must run in a network namespace of its own.")
    build(Path(folder))
    _libc.prctl(_PR_CAP_AMBIENT, _CLEAR_ALL, 0, 0, 0)
    with contextlib.ExitStack() as running:
        for line in sys.stdin:
            argv, env, wait = json.loads(line)
            started = subprocess.Popen(argv, env=env, stdin=subprocess.DEVNULL, stdout=sys.stderr)
            running.callback(started.wait)
            running.callback(started.terminate)
            print(started.wait() if wait else started.pid, flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
