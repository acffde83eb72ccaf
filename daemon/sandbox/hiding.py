"""Which host paths no session sees, beyond the files that the kernel keeps from strangers."""

import contextlib
import glob
import logging
import os
import pwd
import re
from collections.abc import Iterable
from pathlib import Path

from capd import core
from capd.daemon.sandbox.host import SYSTEM_FOLDERS

logger = logging.getLogger(__name__)

EMPTIED = {
    "/var/tmp": 0o1777,
    **dict.fromkeys(("/var/log", "/var/mail", "/var/spool", "/var/backups"), 0o755),
}
"""Folders that a session has afresh, with their modes."""

_HOST_RECORDS = (
    "/etc/environment",
    "/etc/machine-id",
    "/etc/apt/auth.conf",
    "/etc/apt/auth.conf.d",
    "/etc/kubernetes",
    "/etc/secrets",
    "/etc/ssl/private",
    "/var/crash",
    "/var/secrets",
    *(f"/var/lib/{name}" for name in ("cloud", "containerd", "containers", "docker", "kubelet")),
)
# Only root may open these. With them out of the way, the package tools make their own.
_PACKAGE_LOCKS = (
    "/etc/.pwd.lock",
    "/var/cache/apt/archives/lock",
    "/var/cache/apt/archives/partial",
    "/var/cache/debconf/passwords.dat",
    "/var/cache/ldconfig",
    "/var/lib/apt/lists/lock",
    "/var/lib/apt/lists/partial",
    "/var/lib/dpkg/lock",
    "/var/lib/dpkg/lock-frontend",
    "/var/lib/dpkg/triggers/Lock",
)
_TOOL_SETTINGS = (
    "/etc/apt/apt.conf",
    "/etc/apt/apt.conf.d/*",
    "/etc/apt/sources.list",
    "/etc/apt/sources.list.d/*",
    "/etc/conda/*condarc",
    "/etc/gitconfig",
    "/etc/npmrc",
    "/etc/pip.conf",
    "/etc/profile.d/*",
    "/etc/uv/uv.toml",
    "/etc/xdg/pip/pip.conf",
    "/usr/etc/npmrc",
    "/usr/local/etc/npmrc",
)
_CREDENTIAL = re.compile(rb"://[^/\s]+@|(?:_auth|token|password|secret|api_key)\w* *=", re.I)
_ESSENTIAL = frozenset(
    {"/", *SYSTEM_FOLDERS, "/usr/local", "/usr/libexec"} - {"/opt", "/var"}
    | {
        f"{top}/{name}"
        for top in ("/usr", "/usr/local")
        for name in ("bin", "sbin", "lib", "share")
    }
    | {"/usr/lib64"}
)


def always_hidden() -> list[str]:
    homes = [os.path.expanduser("~")]
    with contextlib.suppress(KeyError):
        homes.append(pwd.getpwuid(os.geteuid()).pw_dir)
    package = os.path.dirname(core.__path__[0])
    settings = (path for pattern in _TOOL_SETTINGS for path in glob.glob(pattern))
    paths = [
        *homes,
        package,
        *glob.glob(f"{glob.escape(package)}/*/"),  # in a checkout, some are links
        *EMPTIED,
        *_HOST_RECORDS,
        *_PACKAGE_LOCKS,
        *filter(_holds_credential, settings),
    ]
    return [real for path in paths if (real := os.path.realpath(path)) not in _ESSENTIAL]


def resolve(paths: Iterable[Path]) -> list[str]:
    """Where the paths really are. One that sessions cannot do without is reported, and left."""
    resolved = []
    for path in paths:
        real = os.path.realpath(path)
        if real not in _ESSENTIAL:
            resolved.append(real)
        elif real != "/":  # the root's own files are never shown
            logger.warning(
                "Sessions need %s, so it is not hidden from them. Keep environments, task files "
                "and runs in a folder of their own.",
                path,
            )
    return resolved


def _holds_credential(path: str) -> bool:
    try:
        return os.path.isfile(path) and _CREDENTIAL.search(Path(path).read_bytes()) is not None
    except OSError:
        return False
