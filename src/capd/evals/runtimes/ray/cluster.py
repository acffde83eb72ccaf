"""Joining a Ray cluster, or starting one, and checking its nodes."""

import asyncio
import contextlib
import logging
import os
import threading
from collections.abc import AsyncIterator
from concurrent.futures import Future
from typing import Any

import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from capd.core import errors
from capd.core.address import Address
from capd.core.version import __version__

_KNOCK_SECONDS = 10.0
_JOIN_SECONDS = 90.0
_CHECK_SECONDS = 120.0
_SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_DISABLE_FAILURE_SIGNAL_HANDLER": "1",  # or SIGTERM would end a run with a stack dump
    "RAY_worker_niceness": "0",  # as a local daemon has; this matters only where Ray is started
}
_REMEDY = (
    "Give the head's HOST:PORT (its port is 6379 unless it was changed), or leave out "
    "--ray-address to start Ray on this machine."
)


class _Membership(threading.Thread):
    """A thread for the whole stay, since what Ray starts dies with the thread that started it."""

    current: "_Membership | None" = None

    def __init__(self, address: str | None) -> None:
        super().__init__(name="capd-ray", daemon=True)
        self.address = address
        self.runs = 0
        self.joined: Future[None] = Future()
        self.leave = threading.Event()

    def run(self) -> None:
        os.environ.update(_SETTINGS)
        # Without a count of TPUs, Ray may ask a cloud's metadata server for it.
        own = {"address": "local", "include_dashboard": False, "resources": {"TPU": 0}}
        try:
            ray.init(
                **({"address": self.address} if self.address else own), logging_level=logging.ERROR
            )
        except Exception as error:
            self.joined.set_exception(error)
        else:
            self.joined.set_result(None)
            self.leave.wait()
        ray.shutdown()


@contextlib.asynccontextmanager
async def joined(address: str | None) -> AsyncIterator[None]:
    """A connection that the caller made with `ray.init` is used as it is, and left open."""
    if address is not None and not address.strip():
        raise errors.InvalidArgument(f"--ray-address is empty. {_REMEDY}")
    if ray.is_initialized() and not _Membership.current:
        if address not in (None, "auto", ray.get_runtime_context().gcs_address):
            raise errors.InvalidArgument(
                "This process has joined another Ray cluster. Leave out ray_address, or call "
                "ray.shutdown() first."
            )
        yield
        return
    address = address or os.environ.get("RAY_ADDRESS") or None
    address = None if address == "local" else address
    if address and address != "auto":
        await _knock(address)
    while (stay := _Membership.current) and stay.leave.is_set() and stay.is_alive():
        await asyncio.sleep(0.05)
    if not stay or not stay.is_alive():
        stay = _Membership.current = _Membership(address)
        stay.start()
    elif stay.address != address:
        raise errors.WrongState("Another run of this process is on another Ray cluster.")
    stay.runs += 1
    try:
        await _wait_for(stay)
        yield
    finally:
        stay.runs -= 1
        if not stay.runs:
            stay.leave.set()
            if stay.joined.done():
                await asyncio.to_thread(stay.join, _JOIN_SECONDS)
            if _Membership.current is stay and not stay.is_alive():
                _Membership.current = None


async def _knock(address: str) -> None:
    """Ray itself would try for many minutes."""
    if "://" in address:
        raise errors.InvalidArgument(
            f"capd joins a cluster as a driver, and {address} is for Ray's client or its jobs. "
            "Run `capd eval` on the head, by hand or with `ray job submit`, or give the head's "
            "HOST:PORT."
        )
    try:
        head = Address.parse(address)
        async with asyncio.timeout(_KNOCK_SECONDS):
            _, writer = await asyncio.open_connection(head.host.strip("[]"), head.port)
        writer.close()
    except errors.InvalidArgument:
        raise errors.InvalidArgument(f"{address!r} is no Ray address. {_REMEDY}") from None
    except OSError as error:
        known = error.errno and error.errno > 0 and os.strerror(error.errno)
        cause = known or error.strerror or "no answer"
        raise errors.Unavailable(
            f"No Ray cluster can be reached at {address} ({cause}). {_REMEDY}"
        ) from None


async def _wait_for(stay: _Membership) -> None:
    give_up = asyncio.get_running_loop().time() + _JOIN_SECONDS
    while not stay.joined.done() and asyncio.get_running_loop().time() < give_up:
        await asyncio.sleep(0.05)
    if stay.joined.done() and not stay.joined.exception():
        return
    cause = stay.joined.exception() if stay.joined.done() else f"no answer in {_JOIN_SECONDS:.0f} s"
    cause = " ".join(str(cause).split()).rstrip(".")
    if not stay.address:
        raise errors.Unsupported(f"Ray did not start on this machine: {cause}.")
    if "mismatch" in cause.lower():
        raise errors.Unsupported(f"{cause}. Use the cluster's versions of Ray and Python here.")
    raise errors.Unavailable(
        f"The Ray cluster at {stay.address} cannot be joined: {cause}. {_REMEDY}"
    )


async def checked_nodes() -> list[dict[str, Any]]:
    """The nodes that a daemon can be placed on. Raises unless all have this version of capd."""

    def version_here() -> str | None:  # nested, so that it travels as code and needs no capd
        try:
            import capd
        except ImportError:
            return None
        return getattr(capd, "__version__", None)

    async def fault_of(node: dict[str, Any]) -> str | None:
        there = NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
        try:
            async with asyncio.timeout(_CHECK_SECONDS):
                version = await probe.options(scheduling_strategy=there).remote()
        except (RayError, TimeoutError) as error:
            fault = f"did not answer ({type(error).__name__})"
        else:
            if version == __version__:
                return None
            fault = f"has capd {version}" if version else "has no capd"
        return f"{node['NodeManagerAddress']} (node {node['NodeID'][:8]}) {fault}"

    probe = ray.remote(num_cpus=0)(version_here)
    every = await asyncio.to_thread(ray.nodes)
    nodes = [node for node in every if node["Alive"] and node["Resources"].get("CPU", 0) >= 1]
    if faults := [fault for fault in await asyncio.gather(*map(fault_of, nodes)) if fault]:
        listed = "; ".join(faults[:5]) + (f"; {len(faults)} in all" if len(faults) > 5 else "")
        raise errors.Unsupported(
            f"Every Ray node that has CPUs needs capd {__version__}, as here, and {listed}. "
            "Install it in the Python that runs Ray there (from a checkout: pip install '.[ray]'), "
            "or start those nodes with --num-cpus=0."
        )
    return nodes
