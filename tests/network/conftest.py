"""Every daemon here runs on an island (see island.py), so no test can reach a real address."""

import contextlib
import itertools
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest

import capd
from tests.network import island as net
from tests.sandbox import machine
from tests.support import CAPD, eventually, is_listening, living, write_env

TOKEN = "a-token-for-the-island"
NAMES = {
    "site.test": [net.SITE],
    "www.site.test": [net.SITE],
    "six.site.test": [net.SITE_V6],
    "slow.site.test": [net.SILENT, net.SITE],
    "other.test": [net.OTHER],
    "evilsite.test": [net.OTHER],
    "ported.test": [net.SITE],
    "loop.site.test": ["127.0.0.1"],
    "own.site.test": [net.OWN],
    "link.site.test": [net.LINK_LOCAL],
    "mixed.site.test": ["127.0.0.1", net.SITE],
    "fickle.site.test": [net.SITE],
}
# The daemon's resolver is a table. A fickle name leads to loopback from its second lookup on.
RESOLVER = """
import socket

def resolve(name, *arguments, **options):
    with open({log!r}, "a+") as log:
        log.seek(0)
        again = name in log.read().split()
        log.write(name + "\\n")
    if name not in {names!r}:
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
    found = ["127.0.0.1"] if again and "fickle" in name else {names!r}[name]
    return [(0, 0, 0, "", (address, 0)) for address in found]

socket.getaddrinfo = resolve
"""


class Island:
    def __init__(self, folder, process, closing):
        self.folder = folder
        self.site = folder / "site"
        self.pids = {}
        self._process = process
        self._closing = closing
        self._numbers = itertools.count()

    def run(self, *argv, wait=True, **env):
        """Runs a command beside the daemons. Gives its exit code or, without `wait`, its pid."""
        kept = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
        print(json.dumps([list(map(str, argv)), kept | env, wait]), file=self._process.stdin)
        self._process.stdin.flush()
        return int(self._process.stdout.readline())

    async def serve(self, source, *, plain=False, **env):
        """`plain` is for a host that refuses namespaces."""
        folder = self.folder / str(next(self._numbers))
        for name in ("opt", "root", "tmp"):
            (folder / name).mkdir(parents=True)
        (folder / "tmp").chmod(0o1777)
        resolver = RESOLVER.format(
            log=os.devnull if plain else str(self.folder / "lookups"), names=NAMES
        )
        path, socket = write_env(folder / "opt", resolver + source), folder / "opt" / "s"
        command = [*CAPD, "serve", path, "--listen", f"unix:{socket}"]
        if plain:
            command = [*CAPD, "serve", "/opt/env.py", "--listen", "unix:/opt/s"]
            command = [sys.executable, machine.__file__, "plain", folder / "opt", *command]
        env["CAPD_CACHE"] = "/tmp/cache" if plain else str(folder / "cache")
        process = psutil.Process(self.run(*command, wait=False, CAPD_TOKEN=TOKEN, **env))
        await eventually(lambda: is_listening(socket) or not living([process]), timeout=90)
        daemon = await self._closing.enter_async_context(
            capd.connect(f"unix:{socket}", token=TOKEN)
        )
        self.pids[daemon] = process.pid
        return daemon

    def requests(self, marker):
        """Those that reached a server, and have `marker` in their path."""
        seen = map(json.loads, (self.folder / "requests").read_text().splitlines())
        return [request for request in seen if marker in request["path"]]

    def lookups(self):
        return (self.folder / "lookups").read_text().split()


@pytest.fixture(scope="module")
async def island():
    search = f"{os.environ['PATH']}:/usr/sbin:/sbin"
    if not all(shutil.which(name, path=search) for name in ("ip", "unshare", "openssl")):
        pytest.fail("These tests need: apt-get install iproute2 util-linux openssl")
    async with contextlib.AsyncExitStack() as closing:
        folder = Path(closing.enter_context(tempfile.TemporaryDirectory()))  # a short path
        (folder / "site").mkdir()
        (folder / "site" / "index.html").write_text("<title>Outside</title>hello")
        for log in ("requests", "lookups"):
            (folder / log).touch()
        certify = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
        certify += " -keyout key.pem -out cert.pem -subj /CN=site.test"
        certify += " -addext subjectAltName=DNS:site.test,DNS:*.site.test"
        subprocess.run(certify.split(), cwd=folder, check=True, capture_output=True)
        as_user = [] if os.geteuid() == 0 else ["--map-current-user", "--keep-caps"]
        process = subprocess.Popen(
            ["unshare", "--net", *as_user, sys.executable, "-P", net.__file__, folder],
            env={**os.environ, "PATH": search},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        closing.enter_context(process)
        yield Island(folder, process, closing)


@pytest.fixture
async def s(daemon, island):
    """A session that trusts the outside's certificate, as /workspace/cert.pem."""
    async with daemon.session() as session:
        await session.files.upload(island.folder / "cert.pem", "cert.pem")
        yield session
