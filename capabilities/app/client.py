"""`session.app`."""

from capd.capabilities.shell.client import Runner
from capd.capabilities.shell.files_client import Files
from capd.core.capability import Link
from capd.protos import app_pb2 as pb


class AppClient(Runner):
    """A session's app, for the controller. `run` and `files` work where the app does."""

    def __init__(self, link: Link) -> None:
        super().__init__(link, terminal="")
        self.files = Files(link)

    async def ready(self) -> None:
        """Starts the app if nothing has yet. Raises, with its last output, unless it is running."""
        # The daemon bounds the wait by the app's own ready_timeout.
        await self._link.call("CheckReady", pb.CheckReadyRequest(), pb.AppDone, timeout=None)

    async def restart(self) -> None:
        """Kills it, starts it again on its files as they are, and returns when it is ready."""
        await self._link.call("Restart", pb.RestartRequest(), pb.AppDone, timeout=None)

    async def logs(self) -> str:
        """What it has printed, on stdout and stderr, whether or not it is still running."""
        logs = await self._link.call("ReadLogs", pb.ReadLogsRequest(), pb.AppLogs, timeout=None)
        return logs.output.decode(errors="replace")
