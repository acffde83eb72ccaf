"""One fault: strikes in the middle of a real `capd eval`, resumes it, and looks for leftovers."""

import asyncio
import collections
import contextlib
import json
import os
import re
import socket
import time
from pathlib import Path

import capd
from tests.daemon.relay import Relay
from tests.reliability import leftovers
from tests.reliability.leftovers import Miss, family, names, require, until_none
from tests.support import CAPD

WORLDS = Path(__file__).with_name("worlds")
_TOKEN = "for-the-fault-suite"
_LEASE_SECONDS = 20
_HANG_SECONDS = 180
_IDLE_SECONDS = 120  # a daemon keeps idle workers for up to a minute
# libuv opens one with its first stream, and the shell one that all sessions share.
_SPARE = collections.Counter({"descriptor /dev/null": 2})


class Trial:
    """It must be a subreaper, and this process's only one: every descendant counts as its own."""

    def __init__(self, fault, folder):
        self.fault = fault
        self.folder = folder
        self.temporary = folder / "tmp"
        self.out = folder / "run"
        self.eval = self.daemon = self.relay = self.holder = None
        self.outcome, self.seconds = "", None
        self.cgroups = set()
        self._parallel = fault.parallel
        self._episodes = 3 * fault.parallel
        self._address = "127.0.0.1:0"
        self._variables = {k: v for k, v in os.environ.items() if not k.startswith("CAPD_T")} | {
            "CAPD_TOKEN": _TOKEN,
            "TMPDIR": str(self.temporary),
            "TALLY_FOLDER": str(folder),
            "TALLY_IN": fault.where,
        }

    async def run(self, on_quiet):
        """Raises a `Miss`. Calls `on_quiet` once there is nothing more to do but wait."""
        self.temporary.mkdir()
        async with contextlib.AsyncExitStack() as stack:
            stack.push_async_callback(self._stop)
            if self.fault.served:
                await self._serve()
            if self.fault.relayed:
                self.relay = await stack.enter_async_context(Relay(self._address))
            if self.fault.small_disk:
                await self._mount_small_disk()
            await self._strike()
            before = await self._first_sitting_ends()
            if self.daemon and self.daemon.returncode is not None:
                await self._nothing_is_left()
                await self._serve()  # on the same port
            await self._resume(before)
            on_quiet()
            if self.daemon:
                await self._daemon_is_as_it_was()
                self.daemon.terminate()
                require(await _exit(self.daemon) == 0, "the daemon failed when it was stopped")
        await self._nothing_is_left()
        for log in self.folder.glob("*.log"):
            require("Traceback" not in log.read_text(), f"{log.name} has a traceback")

    async def _stop(self):
        """Gently, so that after a miss the daemon still removes what is its own."""
        for process in (self.eval, self.daemon, self.holder):
            if process and process.returncode is None:
                process.terminate()
                await _exit(process)

    def processes(self):
        return [p for p in family(os.getpid()) if not self.holder or p.pid != self.holder.pid]

    def journal(self, *events):
        path = self.folder / "journal"
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        return [entry for entry in map(json.loads, lines) if entry["event"] in events]

    async def _start(self, log, *arguments, stdout=None, **variables):
        with (self.folder / log).open("a") as file:
            return await asyncio.create_subprocess_exec(
                *CAPD,
                *map(str, arguments),
                stdin=asyncio.subprocess.DEVNULL,
                stdout=stdout or file,
                stderr=file,
                env=self._variables | variables,
            )

    async def _serve(self):
        flags = "--listen", self._address, "--lease", _LEASE_SECONDS
        self.daemon = await self._start(
            "daemon.log", "serve", WORLDS / "tally.py", *flags, stdout=asyncio.subprocess.PIPE
        )
        line = await asyncio.wait_for(self.daemon.stdout.readline(), _HANG_SECONDS)
        require(line, f"the daemon did not start on {self._address}")
        self._address = re.search(r"127\.0\.0\.1:\d+", line.decode())[0]
        self._held = leftovers.holdings(self.daemon.pid, self.temporary)

    async def _mount_small_disk(self):
        """In a mount namespace of its own, which is reached through the process that holds it."""
        disk = self.folder / "disk"
        disk.mkdir()
        self.holder = await asyncio.create_subprocess_exec(
            *("unshare", "--mount", *(["--map-root-user"] if os.geteuid() else [])),
            *("sh", "-c", 'mount -t tmpfs -o size=4m small "$0" && echo && exec cat', disk),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
        )
        require(await self.holder.stdout.readline(), "this user cannot make a mount namespace")
        self.out = Path(f"/proc/{self.holder.pid}/root{disk}/run")

    async def _evaluate(self, log, **variables):
        target = WORLDS / "tally.py"
        if self.daemon:
            target = f"grpc://{self.relay.url if self.relay else self._address}"
        self.eval = await self._start(
            log,
            *("eval", target, "--agent", f"{WORLDS}/agent.py:play", "--out", self.out),
            *("--seeds", f"0:{self._episodes}", "--parallel", self._parallel),
            **variables,
        )

    async def _strike(self):
        # An episode that waited for a seat, so that there are some before, beside and after it.
        await self._evaluate("first.log", TALLY_VICTIM=str(self._parallel))
        await self._await(lambda: self.journal("ready"))
        require(self.journal("ready"), "the eval ended before the fault")
        self.cgroups.update(leftovers.cgroup_folders(self.temporary))
        await asyncio.sleep(0.1)  # into the victim's next call
        strike = self.fault.aim(self)
        struck = time.monotonic()
        strike()
        if self.fault.told == "exit":
            await _exit(self.daemon)
            self.outcome, self.seconds = "the daemon exits", time.monotonic() - struck
            require(self.daemon.returncode == 0, "the daemon failed")
            with socket.create_server(("127.0.0.1", int(self._address.partition(":")[2]))):
                return
        (self.folder / "struck").touch()
        if self.fault.told == "agent":
            await self._await(lambda: self.journal("result", "error", "cancelled"))
            require(ends := self.journal("result", "error", "cancelled"), "the agent never knew")
            self.seconds = ends[0]["time"] - struck
        elif self.fault.told == "user":
            await _exit(self.eval)
            self.seconds = time.monotonic() - struck
        self.fault.mend(self)

    async def _await(self, condition):
        deadline = time.monotonic() + _HANG_SECONDS
        while not condition() and self.eval.returncode is None:
            require(time.monotonic() < deadline, f"nothing happened for {_HANG_SECONDS} s")
            await asyncio.sleep(0.05)

    async def _first_sitting_ends(self):
        """Judges what the caller was told. Gives the episodes that have a grade."""
        status = await _exit(self.eval)
        episodes, log = self._stored(), (self.folder / "first.log").read_text()
        graded = [episode for episode in episodes if episode["status"] == "graded"]
        if self.fault.told == "nobody":
            self.outcome = "no caller is left"
        else:
            complete = len(graded) == self._episodes
            require(status == int(not complete), f"the eval ended with status {status}")
            told = self._what_was_told(episodes, log)
            self.outcome = self.outcome or told.partition(":")[0]
            require(re.match(self.fault.expected, told), f"the caller got {told!r}")
            require(told != "result" or complete, "an episode beside the victim was lost")
        require(len(graded) >= 1, "an episode that ended before the fault was lost")
        if self.fault.harms_one:
            require(len(graded) == self._episodes - 1, "it harmed other episodes than its own")
        if self.fault.where == "tunnel" and self.journal("error"):
            require("The tunnel to 8000 closed: The daemon" in log, "no reason was logged")
        if not self.daemon:
            await self._nothing_is_left()
        return graded

    def _what_was_told(self, episodes, log):
        if self.fault.told == "user":
            stopped = re.search(r"The run stopped: .*", log)
            return stopped[0] if stopped else log
        (end,) = self.journal("result", "error", "cancelled")
        if end["event"] == "error":
            return f"{end['kind']}: {end['message']}"
        if end["event"] == "result":
            return "result"
        (victim,) = self.journal("ready")  # the runner knew first, and stopped the agent
        return next((str(e["error"]) for e in episodes if e["seed"] == victim["seed"]), "nothing")

    async def _resume(self, before):
        (self.folder / "journal").unlink()
        await self._evaluate("resumed.log")
        require(await _exit(self.eval) == 0, "the resumed eval failed")
        episodes, seeds = self._stored(), range(self._episodes)
        stored = sorted(episode["seed"] for episode in episodes)
        require(stored == list(seeds), f"the run has the seeds {stored}")
        wrong = [episode for episode in episodes if episode["reward"] != 1]
        require(not wrong, f"the fault changed a reward: {wrong}")
        require(all(episode in episodes for episode in before), "a graded episode has changed")
        played = [entry["seed"] for entry in self.journal("began")]
        once = sorted(played + [episode["seed"] for episode in before])
        require(once == list(seeds), f"resuming played the seeds {played}")
        for episode in episodes:
            last = (self.out / episode["trace"]).read_text().splitlines()[-1]
            require(json.loads(last)["type"] == "grade", f"{episode['trace']} is not whole")

    def _stored(self):
        return [json.loads(line) for line in (self.out / "episodes.jsonl").read_text().splitlines()]

    async def _daemon_is_as_it_was(self):
        self.cgroups.update(leftovers.cgroup_folders(self.temporary))
        async with capd.connect(self._address, token=_TOKEN, patience=_HANG_SECONDS) as daemon:
            await until_none(daemon.sessions, 2 * _LEASE_SECONDS, "sessions outlive their lease")
        if self.relay:
            self.relay.cut()

        async def gained():
            now = leftovers.holdings(self.daemon.pid, self.temporary)
            return dict(now - self._held - _SPARE)

        await until_none(gained, _IDLE_SECONDS, "the idle daemon has gained")

    async def _nothing_is_left(self):
        async def running():
            return names(self.processes())

        await until_none(running, 30, "processes are left")
        left = [*self.temporary.iterdir(), *leftovers.mounts_in(self.folder)]
        left += [folder for folder in self.cgroups if folder.exists()]
        require(not left, f"left behind: {', '.join(map(str, left))}")


async def _exit(process):
    """Not `wait`, which also waits for all who have inherited its pipes."""
    deadline = time.monotonic() + _HANG_SECONDS
    while process.returncode is None:
        if time.monotonic() > deadline:
            raise Miss(f"process {process.pid} did not end in {_HANG_SECONDS} s")
        await asyncio.sleep(0.02)
    return process.returncode
