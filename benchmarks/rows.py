"""The rows that are measured, and their targets."""

from dataclasses import KW_ONLY, dataclass

from benchmarks.results import (
    AFTER_USE,
    EMPTY,
    FLOOR,
    LOCAL,
    ONE_SESSION,
    SINGLE_STEPS,
    TCP_ALONE,
    TENTH,
    WHOLE_CLIENT,
)
from benchmarks.targets import (
    BEST_PEER,
    Target,
    at_least,
    at_most,
    at_most_above,
    at_most_plus_physics,
    own,
    peer,
    within,
)
from benchmarks.units import A_SECOND, MIB, MS, Unit


@dataclass(frozen=True)
class Row:
    """The function `key` in workloads/`adapter`.py, given each products/*/`adapter`.py."""

    adapter: str
    key: str
    title: str
    target: Target
    unit: Unit = MS
    _: KW_ONLY
    floor: str = ""
    """What its floor is, if it has one."""
    also: str = ""
    """A setting of capd's that is not judged, but that the summary must not leave out."""

    @property
    def needs_root(self) -> bool:
        """Only root may read the memory of capd's sandboxes."""
        return self.unit is MIB


_HUD, _SWE_REX, _DM_ENV_RPC = peer("hud"), peer("swe-rex"), peer("dm-env-rpc")
_CONSTANT = at_most_above(10, own(TENTH, "that"))
_LINEAR = at_most(1.2, own(TENTH, "as much"))

BESIDE_PEERS = (
    Row(
        "sessions",
        "new_session",
        "New session to first result",
        at_most(1 / 100, _HUD),
        floor="bubblewrap",
    ),
    Row("episodes", "episodes", "Episodes, one at a time", at_least(50, _HUD), A_SECOND),
    Row("episodes", "parallel_episodes", "Episodes, four at once", at_least(50, _HUD), A_SECOND),
    Row("shell", "true", "Run `true`", at_most(1, _SWE_REX), floor="unary call and spawn"),
    Row("files", "upload", "100 MiB up", at_most(1 / 2, _SWE_REX), floor="gRPC stream"),
    Row("files", "download", "100 MiB down", at_most(1 / 2, _SWE_REX), floor="gRPC stream"),
    Row("desktop", "desktop_png", "Desktop PNG", at_most(1 / 10, _HUD), floor="grab and encode"),
    Row("robot", "step", "Robot step, state only", at_most(1, _DM_ENV_RPC), floor="open stream"),
    Row(
        "robot",
        "step_with_frames",
        "Robot step, two frames",
        at_most(1 / 3, BEST_PEER),
        floor="open stream",
        also=TCP_ALONE,
    ),
    Row(
        "client",
        "import_client",
        "Import",
        at_most(1.3, peer(FLOOR, "the floor")),
        floor="`import grpc.aio`",
        also=WHOLE_CLIENT,
    ),
    Row(
        "startup",
        "cold_start",
        "Cold start to first result",
        at_most(1, _SWE_REX),
        floor="bare gRPC server",
    ),
    Row(
        "startup",
        "idle_server",
        "Idle server",
        at_most(1, _SWE_REX),
        MIB,
        floor="bare gRPC server",
        also=AFTER_USE,
    ),
    Row("sessions", "idle_session", "Idle session", within(2, MIB), MIB),
)

GROWTH = (
    Row("growth", "upload_memory", "Peak memory added by 1,000 MiB up", _CONSTANT, MIB),
    Row("growth", "download_memory", "Peak memory added by 1,000 MiB down", _CONSTANT, MIB),
    Row("growth", "many_sessions", "A new session, with 300 open", _LINEAR),
    Row("growth", "many_idle_sessions", "An idle session, of 300", _LINEAR, MIB),
    Row("growth", "many_episodes", "An episode, of 600", _LINEAR),
    Row("growth", "much_output", "A MiB of a command's output, of 200", _LINEAR),
    Row("growth", "many_files", "A file up and down, of 3,000", _LINEAR),
)

OTHERS = (
    Row("prepared", "prepared_session", "New session on 1 GB prepared", at_most(1.5, own(EMPTY))),
    Row("prepared", "fork", "Fork of it, 1 MB changed in 100 files", at_most(2, own(EMPTY))),
    Row(
        "runtimes", "ray_episodes", "Episodes on one Ray node", at_least(0.8, own(LOCAL)), A_SECOND
    ),
    Row("browser", "page_png", "Page PNG", at_most(1, peer("playwright"))),
    Row(
        "desktop_start",
        "first_desktop",
        "First desktop screenshot",
        at_most(3, peer(FLOOR, "the floor")),
        floor="Xvnc and Openbox",
    ),
    Row(
        "arm",
        "arm_step",
        "Simulated SO-101 step, no cameras",
        at_most_plus_physics(2, _DM_ENV_RPC, echo_row="step"),
    ),
    Row(
        "arm",
        "chunked_steps",
        "SO-101 steps with cameras, in chunks of 16",
        at_least(8, own(SINGLE_STEPS)),
        A_SECOND,
    ),
    Row(
        "arm",
        "parallel_steps",
        "SO-101 steps with cameras, in two sessions",
        at_least(1.6, own(ONE_SESSION)),
        A_SECOND,
    ),
    Row("hardware", "stop_to_hold", "Emulated arm: stop to hold", within(40)),
    Row("hardware", "kill_to_hold", "Emulated arm: killed client to hold", within(540)),
    Row("hardware", "tick_error", "Emulated arm: tick error under load", within(5, share=0.99)),
    Row("viewer", "open_run", "`capd view`: open 10,000 episodes", within(2000)),
)

ROWS = {row.key: row for row in (*BESIDE_PEERS, *GROWTH, *OTHERS)}
