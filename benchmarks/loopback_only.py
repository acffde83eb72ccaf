"""Runs a command where it can reach only its own loopback: `python loopback_only.py COMMAND...`.

Ray asks clouds' metadata servers about its host, so the tests and the benchmarks start it only
here. The command also gets its own processes, which all end with it, and an empty home.
"""

import ctypes
import fcntl
import os
import shutil
import signal
import socket
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

INSIDE = "CAPD_LOOPBACK_ONLY"
NO_TPU = {"TPU": 0}
"""A node's resources. Without a count, Ray asks a cloud for it."""

_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1
_PR_SET_PDEATHSIG, _PR_CAP_AMBIENT, _PR_CAP_AMBIENT_CLEAR_ALL = 1, 47, 4
_KEPT = ("PATH", "LANG", "PYTHONPATH")
_ON_A_BUSY_MACHINE = {
    "RAY_worker_niceness": "0",
    "RAY_worker_register_timeout_seconds": "300",
}


def command(*argv: object) -> list[str]:
    return [sys.executable, "-P", __file__, *map(str, argv)]


def require_inside() -> None:
    routes = Path("/proc/net/route").read_text().splitlines()[1:]
    if not os.environ.get(INSIDE) or routes:
        raise RuntimeError(f"This starts Ray. Run it through {__file__}.")


def _outside(argv: list[str]) -> int:
    if not (unshare := shutil.which("unshare")):
        sys.exit("This needs unshare. Install it: sudo apt-get install util-linux")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the home is removed
    as_user = [] if os.geteuid() == 0 else ["--map-current-user", "--keep-caps"]
    spaces = [unshare, *as_user, "--net", "--pid", "--mount-proc", "--kill-child"]
    # Ray's sockets are in it, and their paths must be short.
    with tempfile.TemporaryDirectory(prefix="ray", dir="/tmp", ignore_cleanup_errors=True) as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}\n")
        variables = {
            **{name: os.environ[name] for name in _KEPT if name in os.environ},
            INSIDE: "1",
            "HOME": home,
            "TMPDIR": home,
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            **_ON_A_BUSY_MACHINE,
        }
        return subprocess.call(
            [*spaces, *command("--inside", *argv)],
            env=variables,
            preexec_fn=lambda: ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0),
        )


def _inside(argv: list[str]) -> int:
    """As process 1, which reaps orphans."""
    with socket.socket() as control:
        fcntl.ioctl(control, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
    ctypes.CDLL(None).prctl(_PR_CAP_AMBIENT, _PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0)
    require_inside()
    child = os.posix_spawnp(argv[0], argv, os.environ)
    while (ended := os.wait())[0] != child:
        pass
    return os.waitstatus_to_exitcode(ended[1])


if __name__ == "__main__":
    inside = sys.argv[1] == "--inside" and os.getpid() == 1
    sys.exit(_inside(sys.argv[2:]) if inside else _outside(sys.argv[1:]))
