"""The table's rows."""

from dataclasses import dataclass

from benchmarks.targets import (
    EMPTY,
    LOCAL,
    ONE_SESSION,
    SINGLE_STEPS,
    Target,
    at_least,
    at_least_own,
    at_most,
    at_most_mib,
    at_most_of_fastest,
    at_most_own,
    at_most_plus_physics,
    within_ms,
)


@dataclass(frozen=True)
class Unit:
    symbol: str
    size: float
    higher_is_better: bool = False


MS = Unit("ms", 1e-3)
MIB = Unit("MiB", 2**20)
A_SECOND = Unit("a second", 1, higher_is_better=True)


@dataclass(frozen=True)
class Row:
    """The function `key` in workloads/`adapter`.py, given each products/*/`adapter`.py."""

    adapter: str
    key: str
    title: str
    unit: Unit = MS
    target: Target | None = None


_ROWS = (
    Row("client", "import_client", "Import the client"),
    Row("shell", "cold_start", "Cold start to first result"),
    Row("sessions", "new_session", "New session to first result", MS, at_most(1 / 50, "hud")),
    Row("sessions", "episodes", "Episodes, one at a time", A_SECOND, at_least(25, "hud")),
    Row("sessions", "parallel_episodes", "Episodes, four at once", A_SECOND, at_least(25, "hud")),
    Row(
        "prepared", "prepared_session", "New session on 1 GB prepared", MS, at_most_own(1.5, EMPTY)
    ),
    Row("prepared", "fork", "Fork of it, 1 MB changed in 100 files", MS, at_most_own(2, EMPTY)),
    Row("runtimes", "ray_episodes", "Episodes on one Ray node", A_SECOND, at_least_own(0.8, LOCAL)),
    Row("shell", "true", "`true`", MS, at_most(1 / 4, "hud")),
    Row("shell", "upload", "100 MiB up"),
    Row("shell", "download", "100 MiB down"),
    Row("robot", "step", "Robot step, state only", MS, at_most(2, "dm-env-rpc")),
    Row(
        "arm",
        "arm_step",
        "Simulated SO-101 step, no cameras",
        MS,
        at_most_plus_physics(2, "dm-env-rpc", peer_row="step"),
    ),
    Row("robot", "step_with_frames", "Robot step, two frames", MS, at_most_of_fastest(1 / 2)),
    Row(
        "arm",
        "chunked_steps",
        "SO-101 steps with two cameras, in chunks of 16",
        A_SECOND,
        at_least_own(8, SINGLE_STEPS),
    ),
    Row(
        "arm",
        "parallel_steps",
        "SO-101 steps with two cameras, in two sessions",
        A_SECOND,
        at_least_own(1.6, ONE_SESSION),
    ),
    Row("hardware", "stop_to_hold", "Emulated arm: stop to hold", MS, within_ms(40)),
    Row("hardware", "kill_to_hold", "Emulated arm: killed client to hold", MS, within_ms(540)),
    Row("hardware", "tick_error", "Emulated arm: tick error under load", MS, within_ms(5, 0.99)),
    Row("browser", "page_png", "Page PNG, 1280 x 800", MS, at_most(1, "playwright")),
    Row("desktop", "desktop_png", "Desktop PNG, 1280 x 800", MS, at_most(1 / 8, "hud")),
    Row("desktop_start", "first_desktop", "First desktop screenshot", MS, at_most(3, "bare-x")),
    Row("viewer", "open_run", "`capd view`: open a run of 10,000 episodes", MS, within_ms(2000)),
    Row("shell", "idle_server", "Idle server", MIB),
    Row("sessions", "idle_session", "Idle session", MIB, at_most_mib(5)),
)

ROWS = {row.key: row for row in _ROWS}
