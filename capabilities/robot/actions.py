"""What stands between a caller's actions and a backend: refusal, then clamping."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from capd.capabilities.robot.spaces import Box
from capd.core import errors

MAX_CHUNK = 10_000


def check_action(space: Box, action: NDArray[Any]) -> None:
    if action.shape != space.shape:
        raise errors.InvalidArgument(
            f"An action has shape {_expected(space)}, but this one has shape {action.shape}. "
            "Nothing moved."
        )
    _check_numbers(space, action[np.newaxis], "The action")


def check_chunk(space: Box, chunk: NDArray[Any]) -> None:
    if not chunk.ndim or not len(chunk) or chunk.shape[1:] != space.shape:
        raise errors.InvalidArgument(
            f"A chunk is a list of one or more actions of shape {_expected(space)}, but this one "
            f"has shape {chunk.shape}. Nothing moved."
        )
    if len(chunk) > MAX_CHUNK:
        raise errors.LimitExceeded(
            f"A chunk holds at most {MAX_CHUNK} actions, not {len(chunk)}. Play it in parts."
        )
    _check_numbers(space, chunk, "Action {} of the chunk")


def clamp(space: Box, action: NDArray[Any]) -> tuple[NDArray[Any], dict[str, Any]]:
    """The action within bounds, and the new value of each element that was outside them."""
    low, high = space.low, space.high
    if space.dtype.kind == "f" and action.itemsize > space.dtype.itemsize:
        # Where there are no bounds, a finite float64 could still become an infinite float32.
        most = np.finfo(space.dtype).max
        low, high = np.maximum(low, -most), np.minimum(high, most)
    below, above = action < low, action > high
    outside = below | above
    if not outside.any():
        return action.astype(space.dtype), {}
    sent = np.where(outside, 0, action).astype(space.dtype)
    np.copyto(sent, low, where=below)
    np.copyto(sent, high, where=above)
    return sent, {_element(space, at): sent.item(at) for at in np.flatnonzero(outside).tolist()}


def _check_numbers(space: Box, chunk: NDArray[Any], subject: str) -> None:
    if chunk.dtype.kind != "f":
        return
    usable, wanted = np.isfinite(chunk), "finite"
    if space.dtype.kind != "f":
        usable, wanted = usable & (chunk == np.rint(chunk)), "whole"
    if not usable.all():
        first = int(usable.argmin())
        row, at = divmod(first, chunk[0].size)
        value = "NaN" if np.isnan(chunk.item(first)) else chunk.item(first)
        raise errors.InvalidArgument(
            f"{subject.format(row)} holds {value} for {_element(space, at)}, and every value must "
            f"be a {wanted} number. Nothing moved."
        )


def _element(space: Box, at: int) -> str:
    return space.names[at] if space.names else f"action[{at}]"


def _expected(space: Box) -> str:
    return f"{space.shape} ({', '.join(space.names)})" if space.names else str(space.shape)
