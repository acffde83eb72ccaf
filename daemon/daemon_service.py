"""capd.v1.Daemon. `Calls` and `Stream` are ways to carry calls, and live in `wire`."""

import dataclasses
import inspect
import json
from pathlib import Path

from capd.core import errors
from capd.core.limits import require_positive
from capd.core.role import Role
from capd.core.version import OLDEST_WIRE, WIRE, __version__
from capd.core.wire_errors import to_wire
from capd.daemon.call import Call
from capd.daemon.host import Facilities
from capd.daemon.play import checked_task
from capd.daemon.sessions import Sessions
from capd.environment.definition import TaskDefinition
from capd.environment.task import arguments_of
from capd.protos import daemon_pb2 as pb

_MAX_AGENT_RENEWALS = 1024  # a client lists a session once for each time it attached


class DaemonService:
    descriptor = pb.DESCRIPTOR.services_by_name["Daemon"]

    def __init__(self, facilities: Facilities, sessions: Sessions) -> None:
        self._facilities = facilities
        self._sessions = sessions
        loaded = facilities.loaded
        self._tasks = [_task_info(definition) for definition in loaded.tasks.values()]
        self._taskset = [
            pb.TaskRow(task=task, args_json=json.dumps(args)) for task, args in loaded.taskset
        ]

    async def get_manifest(self, request: pb.GetManifestRequest, call: Call) -> pb.Manifest:
        facilities = self._facilities
        is_controller = call.role is Role.CONTROLLER
        names = facilities.capabilities if is_controller else call.session.granted
        network = facilities.loaded.environment.network
        return pb.Manifest(
            name=facilities.loaded.environment.name,
            version=__version__,
            isolation=facilities.isolation,
            capabilities=[facilities.capabilities[name] for name in names],
            tasks=self._tasks if is_controller else (),
            taskset=self._taskset if is_controller else (),
            limits=dataclasses.asdict(facilities.limits),
            network="unrestricted" if facilities.isolation == "none" else network.mode,
            allowed_hosts=network.hosts,
            memory_cap=facilities.sandboxes.fences.memory_cap if facilities.sandboxes else "",
        )

    async def check_tasks(self, request: pb.CheckTasksRequest, call: Call) -> pb.CheckTasksResponse:
        response, library = pb.CheckTasksResponse(), self._facilities.library
        keys = await library.keys() if library else set()

        async def has_prepared(task: TaskDefinition, args: dict[str, object]) -> bool:
            return library is not None and await library.key(task, args) in keys

        for row in request.rows:
            try:
                task, args = checked_task(self._facilities.loaded, row.task, row.args_json)
                prepared = task.prepares and await has_prepared(task, args)
                response.outcomes.add(args_json=json.dumps(args), prepared=prepared)
            except errors.Error as error:
                response.outcomes.add(error=to_wire(error))
        return response

    async def open_session(self, request: pb.OpenSessionRequest, call: Call) -> pb.SessionInfo:
        lease = request.lease if request.HasField("lease") else self._facilities.limits.lease
        require_positive("A lease", lease)
        session = self._sessions.open(request.seed, lease)
        if request.without_physical:
            physical = self._facilities.physical
            session.capabilities = tuple(c for c in session.capabilities if c not in physical)
        return session.info(call.role)

    async def list_sessions(
        self, request: pb.ListSessionsRequest, call: Call
    ) -> pb.ListSessionsResponse:
        infos = (session.info(call.role) for session in self._sessions.listed())
        return pb.ListSessionsResponse(sessions=infos)

    async def renew(self, request: pb.RenewRequest, call: Call) -> pb.RenewResponse:
        if call.owner and len(request.session_ids) > _MAX_AGENT_RENEWALS:
            raise errors.InvalidArgument("An agent token renews only its own session.")
        response = pb.RenewResponse(wire=WIRE, oldest_wire=OLDEST_WIRE, version=__version__)
        for id in request.session_ids:
            session = self._sessions.get(id)
            if session and not session.ended and call.owner in (None, session):
                session.renew()
            else:
                response.closed.append(id)
        return response

    async def hide(self, request: pb.HideRequest, call: Call) -> pb.HideResponse:
        paths = [Path(path) for path in request.paths]
        for path in paths:
            if not path.is_absolute() or "\0" in str(path):
                raise errors.InvalidArgument(f"A path to hide must be absolute, not {str(path)!r}.")
        if self._facilities.sandboxes:
            await self._facilities.sandboxes.hide(paths)
        return pb.HideResponse()


def _task_info(definition: TaskDefinition) -> pb.TaskInfo:
    return pb.TaskInfo(
        name=definition.name,
        description=inspect.cleandoc(definition.cls.__doc__ or ""),
        schema_json=json.dumps(arguments_of(definition.cls).schema),
        timeout=definition.timeout,
        max_steps=definition.max_steps,
        capabilities=definition.capabilities,
        solvable=definition.solvable,
        prepares=definition.prepares,
    )
