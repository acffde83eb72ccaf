"""A session's only way out: a proxy that listens in its sandbox and is served by the daemon."""

import contextlib
import functools
import os

from capd.core import errors
from capd.core.network import NetworkPolicy
from capd.daemon.sandbox import SessionSandbox
from capd.daemon.sandbox.inside.plan import HOSTNAME
from capd.environment.loading import LoadedEnvironment

_PORT = 23128  # below the ephemeral ports, and no well-known server's
_INSIDE = f"localhost,127.0.0.1,::1,0.0.0.0,.localhost,{HOSTNAME}"
_APT_SETTINGS = "/etc/apt/apt.conf.d"
# A session has no other user for apt to download as, and the host's own proxy is out of its reach.
_FOR_APT = b"""APT::Sandbox::User "root";
#clear Acquire::http::Proxy;
#clear Acquire::https::Proxy;
"""


def check_network(loaded: LoadedEnvironment, isolation: str) -> None:
    """Raises unless sessions at that level can be held to the environment's policies."""
    policy = loaded.environment.network
    preparing = (task.prepare_network for task in loaded.tasks.values() if task.prepares)
    if policy.mode == "listed" and isolation == "none":
        raise errors.Unsupported(
            "Without isolation, sessions have the host's whole network, and cannot be held to a "
            'list of hosts. Drop --unisolated, or say network="open".'
        )
    all_closed = policy.closed and all(one.closed for one in preparing)
    if not all_closed and isolation not in ("none", "unneeded"):
        from capd.daemon.network.dialing import upstreams

        upstreams()


async def open_network(sandbox: SessionSandbox, policy: NetworkPolicy, isolation: str) -> None:
    """Holds the sandbox to `policy` until it closes, or is given another."""
    fence = sandbox.fence
    if fence.proxy and not policy.closed:
        fence.proxy.switch_to(policy)
        return
    if fence.proxy:
        fence.proxy.close()
        fence.proxy = None
        fence.variables.clear()
    if policy.closed or isolation == "none":
        return
    from capd.daemon.network.proxy import Proxy

    # A port that is the same everywhere stays right in files that a checkpoint or `prepare` keeps.
    listener = await sandbox.listen_on_port(_PORT if isolation == "namespaces" else 0)
    url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    tell = functools.partial(fence.tell, "network")
    fence.proxy = Proxy(listener, policy, fence.limits.connections, tell)
    variables = {"http_proxy": url, "https_proxy": url, "no_proxy": _INSIDE}
    fence.variables |= variables | {name.upper(): value for name, value in variables.items()}
    if isolation == "namespaces":
        await _settle_apt(sandbox)


async def _settle_apt(sandbox: SessionSandbox) -> None:
    with contextlib.suppress(errors.FileError, OSError):  # it has no apt, or no room
        await sandbox.stat(_APT_SETTINGS)
        pending = await sandbox.open_write(f"{_APT_SETTINGS}/zz-capd")
        try:
            os.write(pending.fd, _FOR_APT)
            await pending.commit()
        finally:
            await pending.close()
