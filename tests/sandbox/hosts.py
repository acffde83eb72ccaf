"""A host with planted secrets, and a daemon on it."""

import asyncio
import contextlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import capd
from tests.sandbox.machine import USER_ID
from tests.support import CAPD

# Only root can stand in for root.
KINDS = ("root", "container", "user") if os.geteuid() == 0 else ("user",)
SECRET = "planted-secret"
TOKEN = f"token-{SECRET}-0123456789abcdef"

ENV = f"""
import capd
from capd.capabilities import Shell

env = capd.Environment("planted", [Shell(workspace="seed")])  # {SECRET}
"""


class Host:
    def __init__(self, kind):
        self.kind = kind
        self.folder = Path(tempfile.mkdtemp(prefix="planted-"))
        self.folder.chmod(0o755)
        self.cache = Path(tempfile.mkdtemp(dir="/dev/shm"))  # many folders, quick to remove there
        self.cache.chmod(0o777)
        self.plant("opt/env/env.py", ENV)
        self.plant("opt/env/seed/src/main.py", "seeded\n")
        self.plant("opt/env/seed/notes.txt", "notes\n", 0o600)
        self.plant("opt/tools/readme", "public\n")
        self.plant("opt/volume/readme", "mounted\n")
        for number in range(130):
            self.plant(f"opt/drivers/{number}.so", "driver\n")
        self.plant("tmp/left-by-someone", SECRET)
        self.plant("opt/home/.ssh/id", SECRET)
        self.variables = {"TMPDIR": str(self.folder / "tmp")}
        self.root = self.folder / "root"
        if kind in ("plain", "wired"):
            self.root.mkdir()
            (self.folder / "tmp").chmod(0o1777)
            self.variables = {}

    def plant(self, name, text, mode=0o644):
        """Makes a file that belongs to the daemon's user. `opt/` is the daemon's /opt."""
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(mode)
        for made in (path, *path.parents):
            if made.is_relative_to(self.folder) and self.kind in ("user", "refusing"):
                os.chown(made, USER_ID, USER_ID if os.geteuid() == 0 else -1)
        return path

    async def start(self, *options):
        return await self.run("serve", "/opt/env/env.py", "--listen", "127.0.0.1:0", *options)

    async def run(self, *arguments):
        """Starts a command of capd's."""
        machine = [sys.executable, Path(__file__).with_name("machine.py"), self.kind]
        command = [*CAPD, *arguments]
        env = {
            "PATH": os.environ["PATH"],
            "HOME": "/opt/home",
            "XDG_CACHE_HOME": str(self.cache),
            "CAPD_TOKEN": TOKEN,
            "API_KEY": SECRET,
            **{name: os.environ[name] for name in ("PYTHONPATH",) if name in os.environ},
            **self.variables,
        }
        pipe = asyncio.subprocess.PIPE
        return await asyncio.create_subprocess_exec(
            *machine, self.folder / "opt", *command, env=env, cwd="/", stdout=pipe, stderr=pipe
        )

    @contextlib.asynccontextmanager
    async def daemon(self, *options):
        process = await self.start(*options)
        try:
            url = re.search(r" at (\S+)", (await process.stdout.readline()).decode())
            assert url, (await process.stderr.read()).decode()
            self.process = process
            url = url[1].replace("unix:/tmp", f"unix:{self.folder}/tmp")
            async with capd.connect(url, token=TOKEN) as daemon:
                yield daemon
        finally:
            with contextlib.suppress(ProcessLookupError):
                process.terminate()
            self.said = (await process.communicate())[1].decode()

    def __enter__(self):
        return self

    def __exit__(self, *exc_info):
        shutil.rmtree(self.folder)
        # Prepared files keep their modes, which may be 0.
        subprocess.run(["chmod", "-R", "u+rwX", self.cache], check=True)
        shutil.rmtree(self.cache)


async def output(session, command, **options):
    """The stdout of a command that must succeed."""
    result = await session.shell.run(command, **options)
    assert result.exit_code == 0, result
    return result.stdout


async def fails(session, command):
    """Whether a command ran, and was refused."""
    result = await session.shell.run(command)
    assert result.exit_code != 127, result
    return result.exit_code != 0


async def commands(session):
    """The command line of every process in a session."""
    listed = await output(session, "for p in /proc/[0-9]*; do tr '\\0' ' ' <$p/cmdline; echo; done")
    return [line.strip() for line in listed.splitlines()]
