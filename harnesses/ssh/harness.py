"""The shell's tools over SSH: on a session, or on any host."""

import contextlib
import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from capd.capabilities.shell.client import ShellClient
from capd.client.session import Session
from capd.core import errors
from capd.core.opening import Opening
from capd.core.sandbox import WORKSPACE
from capd.harnesses.base import Harness, Tool
from capd.harnesses.kit import Kit
from capd.harnesses.local_kit import LocalKit
from capd.harnesses.shell.harness import ShellTools

if TYPE_CHECKING:
    from asyncssh import SSHClientConnection

_OPTIONS = {"connect_timeout": 30, "keepalive_interval": 15}


class SshHarness(Harness):
    """Logs in to the session as any SSH client would."""

    kinds = ("shell",)
    in_daemon = False

    def __init__(self, session: Session, capability: str) -> None:
        super().__init__(session, capability)
        self._held = contextlib.AsyncExitStack()

    async def tools(self) -> Sequence[Tool]:
        from capd.harnesses.ssh.link import SshLink

        endpoint = await self._held.enter_async_context(
            self.session.forward(f"{self.capability}:ssh")
        )
        login = endpoint._require_login()
        ssh = await _log_in(
            f"root@{endpoint.host}",
            port=endpoint.port,
            config=None,
            agent_path=None,
            client_keys=[login.key_file],
            known_hosts=str(login.known_hosts_file),
            host_key_alias=login.alias,
        )
        await self._held.enter_async_context(ssh)
        return ShellTools(ShellClient(SshLink(ssh, ".", self._explain))).tools()

    async def close(self) -> None:
        await self._held.aclose()

    async def _explain(self) -> None:
        """SSH has no way to say that the agent's turn is over, so the daemon is asked."""
        limit = (await self.session.info()).limit_reached
        if limit == "max_steps":
            raise errors.OutOfSteps("The agent has used all of this task's steps (max_steps).")


class _HostKit(LocalKit):
    def __init__(self, ssh: "SSHClientConnection", folder: str) -> None:
        from capd.harnesses.ssh.link import SshLink

        super().__init__()
        self._ssh = ssh
        self._shell = ShellTools(ShellClient(SshLink(ssh, folder)))
        self.tools = [
            dataclasses.replace(tool, description=tool.description.replace(WORKSPACE, folder))
            for tool in self._shell.tools()
        ]

    async def close(self) -> None:
        async with self._ssh:
            with contextlib.suppress(errors.Error):
                await self._shell.close()


def connect(host: str, *, folder: str | None = None, **options: Any) -> Opening[Kit]:
    """The shell's tools on `[USER@]HOST`, which needs bash and the GNU utilities.

    They start in `folder`: by default /workspace if there is one, or else the user's home. Your ssh
    config, keys and known hosts are used, and `options` go to `asyncssh.connect`.
    """

    async def open_kit() -> Kit:
        from capd.harnesses.ssh.link import SshLink

        ssh = await _log_in(host, **options)
        try:
            shell = ShellClient(SshLink(ssh, folder or "."))
            found = await shell.run("pwd" if folder else f"cd {WORKSPACE} 2>/dev/null; pwd")
            if found.exit_code:
                raise errors.InvalidArgument(f"The tools cannot start on {host}: {found.stderr}")
            return _HostKit(ssh, found.stdout.splitlines()[-1])
        except BaseException:
            ssh.close()
            raise

    return Opening(open_kit())


async def _log_in(destination: str, **options: Any) -> "SSHClientConnection":
    from capd.harnesses.ssh.library import asyncssh

    user, _, host = destination.rpartition("@")
    try:
        return await asyncssh.connect(
            host, **{**_OPTIONS, **({"username": user} if user else {}), **options}
        )
    except (asyncssh.PermissionDenied, asyncssh.HostKeyNotVerifiable) as error:
        raise errors.Unauthenticated(
            f"Logging in to {destination} failed: {error}. Check that `ssh {destination}` works."
        ) from None
    except (asyncssh.Error, OSError) as error:
        raise errors.Unavailable(
            f"{destination} cannot be reached over SSH: {str(error) or 'it did not answer'}."
        ) from None
    except (TypeError, ValueError) as error:
        raise errors.InvalidArgument(f"Wrong SSH option: {error}.") from None
