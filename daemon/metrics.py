"""Prometheus metrics. Only `--metrics` imports this. Every label's values come from the code or
the environment file, so a caller cannot add series."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from google.protobuf.message import Message

from capd.core import errors
from capd.core.address import Address
from capd.core.version import __version__
from capd.daemon.call import Call
from capd.daemon.host import Facilities
from capd.daemon.listener import cannot_listen
from capd.daemon.sessions import Sessions
from capd.daemon.watching import Watcher, episode_outcome
from capd.protos.daemon_pb2 import GradeResponse, SessionInfo

try:
    import prometheus_client as prometheus
    from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
    from prometheus_client.registry import Collector
except ImportError:
    raise errors.missing_extra("metrics", "--metrics") from None

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 60, 300)
_LOOP_SECONDS = 5


class Metrics(Watcher, Collector):
    def __init__(self, facilities: Facilities, sessions: Sessions) -> None:
        self._facilities = facilities
        self._sessions = sessions
        self._loop = asyncio.get_running_loop()
        registry = self._registry = prometheus.CollectorRegistry()
        registry.register(self)
        prometheus.ProcessCollector(registry=registry)
        prometheus.disable_created_metrics()  # type: ignore[no-untyped-call]
        about = {"version": __version__, "environment": facilities.loaded.environment.name}
        prometheus.Info("capd", "The daemon.", registry=registry).info(
            {**about, "isolation": facilities.isolation}
        )
        self._calls = prometheus.Histogram(
            "capd_call_seconds",
            "Calls that ended.",
            ["method"],
            registry=registry,
            buckets=_SECONDS,
        )
        self._errors = prometheus.Counter(
            "capd_errors", "Calls that failed.", ["method", "kind"], registry=registry
        )
        self._episodes = prometheus.Counter(
            "capd_episodes", "Setups and gradings.", ["task", "outcome"], registry=registry
        )
        self._rewards = prometheus.Summary(
            "capd_reward", "The rewards given.", ["task"], registry=registry
        )

    @contextlib.asynccontextmanager
    async def serve(self, where: str) -> AsyncIterator[str]:
        """Gives its URL."""
        address = Address.parse(where)
        if address.path or address.secure:
            raise errors.InvalidArgument(f"--metrics takes HOST:PORT, not {where!r}.")
        try:
            server, _ = prometheus.start_http_server(
                address.port, address.host.strip("[]"), self._registry
            )
        except OSError as error:
            raise cannot_listen(address, error, "--metrics") from None
        server.RequestHandlerClass.timeout = 10  # type: ignore[attr-defined]
        server.handle_error = lambda *_: None  # type: ignore[method-assign]
        try:
            yield f"http://{address.host}:{server.server_port}/metrics"
        finally:
            await asyncio.to_thread(server.shutdown)
            server.server_close()

    def refused(self, method: str, error: errors.Error) -> None:
        super().refused(method, error)
        self._errors.labels(method, errors.kind_of(error)).inc()

    def ended(
        self, call: Call, seconds: float, response: Message | None, error: errors.Error | None
    ) -> None:
        super().ended(call, seconds, response, error)
        self._calls.labels(call.route.name).observe(seconds)
        if error and type(error) is not errors.Error:  # which says only that it was given up
            self._errors.labels(call.route.name, errors.kind_of(error)).inc()
        if outcome := episode_outcome(call, error):
            task = call.session.require_play().definition.name
            self._episodes.labels(task, outcome).inc()
            if isinstance(response, GradeResponse):
                self._rewards.labels(task).observe(response.reward)

    def collect(self) -> list[Metric]:
        """Runs in the server's thread, and the sessions belong to the loop."""
        return asyncio.run_coroutine_threadsafe(self._present(), self._loop).result(_LOOP_SECONDS)

    async def _present(self) -> list[Metric]:
        sessions = self._sessions
        listed = sessions.listed()
        states: list[int] = [
            one.play.state if one.play else SessionInfo.STATE_OPEN for one in listed
        ]
        by_state = GaugeMetricFamily("capd_sessions", "Open sessions.", labels=["state"])
        for name, state in SessionInfo.State.items():
            by_state.add_metric([name.removeprefix("STATE_").lower()], states.count(state))
        running = sum(len(session.running_calls()) for session in listed)
        limit = self._facilities.limits.sessions
        return [
            by_state,
            GaugeMetricFamily("capd_sessions_limit", "Sessions that may be open at once.", limit),
            CounterMetricFamily("capd_sessions_opened", "Sessions opened.", sessions.opened),
            CounterMetricFamily("capd_sessions_expired", "Leases that ran out.", sessions.expired),
            GaugeMetricFamily("capd_calls_running", "Sessions' calls in progress.", running),
            GaugeMetricFamily("capd_draining", "1 after SIGTERM.", sessions.draining),
        ]
