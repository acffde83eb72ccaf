"""The faults. Each is aimed only at what its own trial has started."""

import contextlib
import errno
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import psutil

from tests.reliability.leftovers import require


@dataclass(frozen=True)
class Fault:
    name: str
    aim: Callable
    """Finds its target in a trial, and gives the function that strikes."""
    expected: str = "result"
    """A pattern for what the caller gets: "result", or an error's class and message."""
    where: str = "shell"
    """How the agent acts: see worlds/agent.py."""
    told: str = "agent"
    """Who is timed: the "agent", the "user" of `capd eval`, the daemon's "exit", or "nobody"."""
    mend: Callable = lambda trial: None
    served: bool = True
    """By `capd serve`. If not, the eval launches its daemon."""
    relayed: bool = False
    small_disk: bool = False
    harms_one: bool = False
    parallel: int = 3
    seconds: float = 5.0


def _found(trial, is_target):
    found = []
    for process in trial.processes():
        with contextlib.suppress(psutil.NoSuchProcess, FileNotFoundError, ProcessLookupError):
            if is_target(process):
                found.append(process)
    require(found, "the process to kill was not found")
    return found


def _browser(trial):
    found = _found(trial, lambda process: "chrom" in process.name())
    return next(process for process in found if process.parent() not in found).kill


def _x_server(trial):
    (server,) = _found(trial, lambda process: process.name() in ("Xvnc", "Xtigervnc"))
    return server.kill


def _simulator(trial):
    def simulates(process):
        return (
            not process.children() and "libmujoco" in Path(f"/proc/{process.pid}/maps").read_text()
        )

    (simulator,) = _found(trial, simulates)
    return simulator.kill


def _supervisor(trial):
    (victim,) = _found(trial, lambda process: process.cmdline()[:1] == ["victim"])
    return next(process for process in victim.parents() if process.name() == "capd-sandbox").kill


def _daemon(trial):
    (daemon,) = [trial.daemon] if trial.daemon else psutil.Process(trial.eval.pid).children()
    return daemon.kill


def _disk(trial):
    def fill():
        try:
            with (trial.out.parent / "ballast").open("wb", buffering=0) as ballast:
                for _ in range(8 << 10):
                    ballast.write(bytes(4096))
        except OSError as error:
            require(error.errno == errno.ENOSPC, str(error))

    return fill


def _free_the_disk(trial):
    (trial.out.parent / "ballast").unlink()


def _connection_faults(where, what):
    relayed = {"where": where, "relayed": True}
    return [
        Fault(f"cut-{what}", lambda trial: trial.relay.cut, **relayed),
        Fault(f"mute-{what}", lambda trial: trial.relay.mute, **relayed),
        Fault(
            f"stall-{what}",
            lambda trial: trial.relay.stall,
            "Unavailable: The (daemon|tunnel)",
            mend=lambda trial: trial.relay.flow(),
            **relayed,
        ),
    ]


_ALONE = {"parallel": 1, "harms_one": True}  # so that the one that runs is the victim's
_ALL = [
    Fault("kill-browser", _browser, "Restarting: The browser", "browser", **_ALONE),
    Fault("kill-x-server", _x_server, "Restarting: .*X server", "desktop", **_ALONE),
    Fault("kill-simulator", _simulator, "Crashed: .*simulator", "robot", **_ALONE),
    Fault("kill-supervisor", _supervisor, "Crashed: .*sandbox", harms_one=True),
    Fault("kill-client", lambda trial: trial.eval.kill, told="nobody"),
    Fault("kill-launcher", lambda trial: trial.eval.kill, told="nobody", served=False),
    Fault("kill-daemon", _daemon, "Unavailable: The daemon at"),
    Fault("kill-launched-daemon", _daemon, "Unavailable: The daemon .*killed", served=False),
    Fault(
        "drain-daemon",
        lambda trial: trial.daemon.terminate,
        "SessionClosed: .*daemon was stopped|Unavailable: The daemon at",
        "both",
        told="exit",
        parallel=1,
        seconds=10,
    ),
    *_connection_faults("shell", "call"),
    *_connection_faults("stream", "stream"),
    *_connection_faults("tunnel", "tunnel"),
    Fault(
        "fill-disk",
        _disk,
        "The run stopped: The run folder .* No space left",
        told="user",
        mend=_free_the_disk,
        small_disk=True,
    ),
]
FAULTS = {fault.name: fault for fault in _ALL}
