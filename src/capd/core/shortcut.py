"""What both ends of a shortcut agree on.

A shortcut is `Daemon.Calls` without gRPC, whose threads are most of what a small call costs. The
same Call and Reply messages travel as frames, one call at a time on each connection, or lane.
"""

BEAT_SECONDS = 0.5
"""How often the daemon shows that it is still at work on a lane's call."""
MAX_PUBLIC_BYTES = 1 << 16
"""Of a call at the public port. So a lane is never long without a beat, even on a slow link."""


def private_lanes(name: str) -> str:
    """Where a daemon takes lanes from its launcher and its workers."""
    return f"\0{name}-lanes"


def private_grpc(name: str) -> str:
    """Where it takes their other calls."""
    return f"unix-abstract:{name}"
