"""A daemon, from the caller's side."""

import asyncio
import dataclasses
import json
import numbers
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from capd.client.connection import Connection
from capd.client.dialling import Dial, checked_patience
from capd.client.leases import LeaseKeeper
from capd.client.session import Session
from capd.client.transport import ServiceLink
from capd.core import errors, json_text
from capd.core.address import Address
from capd.core.limits import require_positive
from capd.core.metadata import Envelope
from capd.core.opening import Opening
from capd.core.tls import TLS
from capd.core.tokens import TOKEN_FILE_VARIABLE, TOKEN_VARIABLE, checked_token, given_token
from capd.core.version import OLDEST_WIRE, WIRE, __version__
from capd.core.wire_errors import from_wire
from capd.protos import daemon_pb2 as pb

if TYPE_CHECKING:
    from capd.client.container import DaemonContainer
    from capd.client.process import DaemonProcess
    from capd.client.records import Manifest, SessionInfo, TaskRow

_ROWS_PER_CALL = 200  # so that a long task file does not hold the daemon's loop


class Daemon:
    """A connection to a daemon. `capd.launch` and `capd.connect` make one."""

    def __init__(
        self,
        url: str,
        token: str,
        process: "DaemonProcess | DaemonContainer | None" = None,
        *,
        tls: TLS | None = None,
        patience: float | None = None,
    ) -> None:
        address = Address.parse(url)
        if process and process.private_name:
            dial = Dial(address.target, private=process.private_name)
        else:
            dial = Dial.to(address, tls, checked_patience(patience))
        self.url = dataclasses.replace(address, secure=dial.tls is not None).url
        self.token = token
        self._process = process
        self._connection = Connection(dial, process.obituary) if process else Connection(dial)
        self._leases = LeaseKeeper(dial, token)
        self._link = ServiceLink(self._connection, "capd.v1.Daemon", Envelope(token))

    @property
    def pid(self) -> int | None:
        """The daemon's process id, if it was launched from here and not in a container."""
        return self._process.pid if self._process else None

    def __repr__(self) -> str:
        return f"<capd.Daemon {self.url}>"

    async def manifest(self) -> "Manifest":
        """The environment's capabilities, tasks, isolation level and limits."""
        from capd.client.records import Manifest

        manifest = await self._link.call("GetManifest", pb.GetManifestRequest(), pb.Manifest)
        return Manifest._from_wire(manifest)

    async def check_tasks(self, rows: "Sequence[TaskRow]") -> list[dict[str, Any] | errors.Error]:
        """For each row, its arguments with their defaults filled in, or what is wrong with it."""
        return [
            from_wire(outcome.error) if outcome.HasField("error") else json.loads(outcome.args_json)
            for outcome in await self._outcomes(rows)
        ]

    async def _outcomes(self, rows: "Sequence[TaskRow]") -> list[pb.CheckTasksResponse.Outcome]:
        checked: list[pb.CheckTasksResponse.Outcome] = []
        for start in range(0, len(rows), _ROWS_PER_CALL):
            request = pb.CheckTasksRequest()
            for row in rows[start : start + _ROWS_PER_CALL]:
                args = json_text.dumps(row.args, "A task's arguments", allow_nan=True)
                request.rows.add(task=json_text.encodable(row.task), args_json=args)
            response = await self._link.call("CheckTasks", request, pb.CheckTasksResponse)
            checked += response.outcomes
        return checked

    def session(
        self, seed: int = 0, *, lease: float | None = None, physical: bool = True
    ) -> Opening[Session]:
        """Opens a session. Raises `DaemonFull` at once when the daemon is at its limit.

        With `physical=False` it has no physical arm, so not even a task's setup can move one.
        """

        async def open_session() -> Session:
            if not isinstance(seed, numbers.Integral) or not 0 <= seed < 1 << 64:
                raise errors.InvalidArgument(
                    f"A seed is a whole number from 0 to 2**64 - 1, not {seed!r:.80}."
                )
            if lease is not None:
                require_positive("A lease", lease)
            request = pb.OpenSessionRequest(seed=int(seed), lease=lease)
            request.without_physical = not physical
            info = await self._link.call("OpenSession", request, pb.SessionInfo)
            return Session(self._connection, self.token, info, self._leases)

        return Opening(open_session())

    def attach(self, id: str = "") -> Opening[Session]:
        """A session that exists; an agent token needs no `id`. Leaving the block only detaches."""

        async def find() -> Session:
            link = ServiceLink(self._connection, "capd.v1.Session", Envelope(self.token, str(id)))
            info = await link.call("GetSession", pb.GetSessionRequest(), pb.SessionInfo)
            return Session(self._connection, self.token, info, self._leases)

        return Opening(find(), Session.detach)

    async def sessions(self) -> "list[SessionInfo]":
        """The open sessions, oldest first."""
        from capd.client.records import SessionInfo

        request = pb.ListSessionsRequest()
        response = await self._link.call("ListSessions", request, pb.ListSessionsResponse)
        return [SessionInfo._from_wire(info) for info in response.sessions]

    async def hide(self, *paths: str | os.PathLike[str]) -> None:
        """Keeps these paths of the daemon's machine out of the sandboxes that start from now on."""
        request = pb.HideRequest(paths=[str(Path(path).absolute()) for path in paths])
        await self._link.call("Hide", request, pb.HideResponse)

    async def close(self) -> None:
        """Disconnects, and stops the daemon if it was launched from here."""
        self._leases.close()
        try:
            await self._connection.close()
        finally:
            if self._process:
                await self._process.stop()

    async def _greet(self) -> None:
        """The first call, which checks the address, TLS, the token and the daemon's version."""
        try:
            hello = await self._link.call("Renew", pb.RenewRequest(), pb.RenewResponse, timeout=20)
        except errors.Unavailable as error:
            from capd.client.diagnosis import diagnose

            tls = self._connection.dial.tls
            raise await asyncio.to_thread(diagnose, Address.parse(self.url), tls) or error from None
        except errors.Unsupported:
            raise errors.Unsupported(
                f"The server at {self.url} does not serve capd.v1. Check the address. If it is a "
                f"daemon, install the same release of capd there and here ({__version__})."
            ) from None
        theirs = f"The daemon at {self.url} runs capd {hello.version or 'from before 0.1.0'}"
        if hello.wire < OLDEST_WIRE:
            raise errors.Unsupported(
                f"{theirs}, which is too old for this client ({__version__}). Upgrade the daemon "
                f"to {__version__}, or rebuild its image."
            )
        if hello.oldest_wire > WIRE:
            raise errors.Unsupported(
                f"{theirs}, which no longer serves this client ({__version__}). Upgrade the "
                f"client to {hello.version}."
            )


def connect(
    url: str,
    *,
    token: str | None = None,
    token_file: str | os.PathLike[str] | None = None,
    tls: TLS | None = None,
    patience: float | None = None,
) -> Opening[Daemon]:
    """Connects to a daemon that is running.

    The token defaults to $CAPD_TOKEN or $CAPD_TOKEN_FILE, and for a grpcs:// URL `tls` defaults to
    the $CAPD_TLS_ variables. A call fails once the daemon has been out of reach for `patience`
    seconds: $CAPD_PATIENCE, or 3.
    """

    async def reach() -> Daemon:
        if token and token_file:
            raise errors.InvalidArgument("Give either token= or token_file=.")
        given = token or given_token(token_file)
        if not given:
            raise errors.Unauthenticated(
                f"The daemon needs its token. Set {TOKEN_VARIABLE} or {TOKEN_FILE_VARIABLE}, or "
                "pass token= to capd.connect."
            )
        daemon = Daemon(url, checked_token(given), tls=tls, patience=patience)
        try:
            await daemon._greet()
        except BaseException:
            await daemon.close()
            raise
        return daemon

    return Opening(reach())
