"""What stands between a caller's actions and a backend: refusal, then clamping."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from capd.capabilities.robot import spaces, values
from capd.capabilities.robot.spaces import Box, Space
from capd.core import errors

MAX_CHUNK = 10_000
_ROUNDING = 1e-9


def checked(space: Space, value: Any, subject: str = "The action") -> Any:
    """`value` in the form that `space` gives it. Only its bounds are left to `clamp`."""
    match space, value:
        case Box(), _:
            array = values.numbers(value, subject)
            if array.shape != space.shape:
                raise errors.InvalidArgument(
                    f"{subject} must have shape {_expected(space)}, but it has shape "
                    f"{array.shape}. Nothing moved."
                )
            _check_numbers(space, array[np.newaxis], subject)
            return array
        case spaces.Text(most, least, charset), str() if least <= len(value) <= most and set(
            value
        ) <= set(charset):
            return value
        case spaces.Dict(members), Mapping() if value.keys() == members.keys():
            return {
                key: checked(members[key], value[key], f"{subject}[{key!r}]") for key in members
            }
        case spaces.Tuple(members), _ if _length(value) == len(members):
            return tuple(checked(m, value[at], f"{subject}[{at}]") for at, m in enumerate(members))
        case spaces.OneOf(members), _ if _length(value) == 2:
            index = int(checked(spaces.Discrete(len(members)), value[0], f"{subject}[0]"))
            return index, checked(members[index], value[1], f"{subject}[1]")
        case spaces.Sequence(member, True), _:
            return _checked_stack(member, value, subject)
        case spaces.Sequence(member), _ if _length(value) is not None:
            return tuple(checked(member, v, f"{subject}[{at}]") for at, v in enumerate(value))
        case spaces.Graph(), _ if _length(value) == 3:
            return _checked_graph(space, value, subject)
    raise errors.InvalidArgument(
        f"{subject} must be a value of {_outline(space)}, not {value!r:.80}. Nothing moved."
    )


def checked_chunk(space: Space, chunk: Any) -> Sequence[Any]:
    length = _length(chunk)
    if not length:
        raise errors.InvalidArgument(
            f"A chunk is a list of one or more actions, not {chunk!r:.80}. Nothing moved."
        )
    if length > MAX_CHUNK:
        raise errors.LimitExceeded(
            f"A chunk holds at most {MAX_CHUNK} actions, not {length}. Play it in parts."
        )
    if not isinstance(space, Box):
        return [checked(space, one, f"Action {at} of the chunk") for at, one in enumerate(chunk)]
    array = values.numbers(chunk, "A chunk of actions")
    if array.shape[1:] != space.shape:
        raise errors.InvalidArgument(
            f"A chunk is a list of one or more actions of shape {_expected(space)}, but this one "
            f"has shape {array.shape}. Nothing moved."
        )
    _check_numbers(space, array, "Action {} of the chunk")
    return [array[at, ...] for at in range(length)]


def clamp(
    space: Space, action: Any, clamped: dict[str, Any], keep_floats: bool, path: str = "action"
) -> Any:
    """A checked action within bounds. `clamped` gets each new value, by its element's name.

    It takes the space's types, unless `keep_floats` leaves floats as precise as they came.
    """

    if isinstance(space, Box):
        return _clamp_array(space, action, clamped, keep_floats, path)

    def within(member: Space, value: Any, key: object) -> Any:
        return clamp(member, value, clamped, keep_floats, f"{path}[{key!r}]")

    match space:
        case spaces.Dict(members):
            return {key: within(member, action[key], key) for key, member in members.items()}
        case spaces.Tuple(members):
            return tuple(within(member, action[at], at) for at, member in enumerate(members))
        case spaces.OneOf(members):
            return action[0], within(members[action[0]], action[1], 1)
        case spaces.Sequence(member, True):
            return clamp(member, action, clamped, keep_floats, path)  # its bounds broadcast
        case spaces.Sequence(member):
            return tuple(within(member, value, at) for at, value in enumerate(action))
        case spaces.Graph(node, edge):
            nodes, edges, links = action
            if edge and edges is not None:
                edges = within(edge, edges, 1)
            return within(node, nodes, 0), edges, links
    return action


def replace(space: Space, action: Any, sent: NDArray[Any], clamped: dict[str, Any]) -> NDArray[Any]:
    """Gives `sent`, and adds to `clamped` where it differs from `action`."""
    assert isinstance(space, Box)
    for at in np.flatnonzero(np.abs(sent - action) > _ROUNDING).tolist():
        clamped[_element(space, at, "action")] = sent.item(at)
    return sent


def _clamp_array(
    space: Box, action: NDArray[Any], clamped: dict[str, Any], keep_floats: bool, path: str
) -> NDArray[Any]:
    low, high, dtype = space.low, space.high, space.dtype
    if keep_floats and dtype.kind == action.dtype.kind == "f":
        dtype = action.dtype
    if dtype.kind == "f" and action.itemsize > dtype.itemsize:
        # Where there are no bounds, a finite float64 could still become an infinite float32.
        most = np.finfo(dtype).max
        low, high = np.maximum(low, -most), np.minimum(high, most)
    below, above = action < low, action > high
    outside = below | above
    if not np.count_nonzero(outside):  # far quicker than `any` on a few elements
        return action.astype(dtype)
    sent = np.where(outside, 0, action).astype(dtype)
    np.copyto(sent, low, where=below)
    np.copyto(sent, high, where=above)
    for at in np.flatnonzero(outside).tolist():
        clamped[_element(space, at, path)] = sent.item(at)
    return sent


def _checked_stack(space: Space, value: Any, subject: str) -> Any:
    """Values of `space`, whose arrays are stacked along a new first axis."""
    match space, value:
        case Box(), _ if (array := values.numbers(value, subject)).shape[1:] == space.shape:
            if array.ndim:
                _check_numbers(space, array, f"{subject}[{{}}]")
                return array
        case spaces.Dict(members), Mapping() if value.keys() == members.keys():
            return {k: _checked_stack(members[k], value[k], f"{subject}[{k!r}]") for k in members}
        case spaces.Tuple(members), _ if _length(value) == len(members):
            return tuple(_checked_stack(m, v, subject) for m, v in zip(members, value, strict=True))
        case spaces.Text(), _:
            return checked(spaces.Sequence(space), value, subject)
    raise errors.InvalidArgument(
        f"{subject} must be a stack of values of {_outline(space)}, not {value!r:.80}. "
        "Nothing moved."
    )


def _checked_graph(space: spaces.Graph, value: Any, subject: str) -> tuple[Any, Any, Any]:
    nodes, edges, links = value
    nodes = _checked_stack(space.node_space, nodes, f"{subject}'s nodes")
    if edges is None and links is None:
        return nodes, None, None
    if space.edge_space is None:
        raise errors.InvalidArgument(f"{subject} is a graph without edges. Nothing moved.")
    edges = _checked_stack(space.edge_space, edges, f"{subject}'s edges")
    ends = spaces.MultiDiscrete([max(_length(nodes) or 0, 1)] * 2)
    return nodes, edges, _checked_stack(ends, links, f"{subject}'s edge links")


def _check_numbers(space: Box, chunk: NDArray[Any], subject: str) -> None:
    if isinstance(space, spaces.Choices):
        usable = (space.low <= chunk) & (chunk <= space.high) & (chunk == np.rint(chunk))
    elif chunk.dtype.kind != "f":
        return
    elif space.dtype.kind != "f":
        usable = np.isfinite(chunk) & (chunk == np.rint(chunk))
    else:
        usable = np.isfinite(chunk)
    if np.count_nonzero(usable) == usable.size:
        return
    first = int(usable.argmin())
    row, at = divmod(first, chunk[0].size)
    value = "NaN" if np.isnan(chunk.item(first)) else chunk.item(first)
    wanted = "a finite number" if space.dtype.kind == "f" else "a whole number"
    if isinstance(space, spaces.Choices):
        wanted += f" from {space.low.item(at)} to {space.high.item(at)}"
    where = f" for {_element(space, at, 'element ')}" if space.shape or space.names else ""
    raise errors.InvalidArgument(
        f"{subject.replace('{}', str(row))} holds {value}{where}, which must be {wanted}. "
        "Nothing moved."
    )


def _length(value: object) -> int | None:
    if isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim):
        return len(value)
    return None


def _element(space: Box, at: int, path: str) -> str:
    return space.names[at % len(space.names)] if space.names else f"{path}[{at}]"


def _expected(space: Box) -> str:
    return f"{space.shape} ({', '.join(space.names)})" if space.names else str(space.shape)


def _outline(space: Space) -> str:
    match space:
        case Box():
            return f"a {type(space).__name__} of shape {space.shape}"
        case spaces.Dict(members):
            return f"a Dict with the keys {', '.join(members)}"
        case spaces.Tuple(members) | spaces.OneOf(members):
            return f"a {type(space).__name__} of {len(members)} spaces"
        case spaces.Text():
            return f"{space!r:.200}"
    return f"a {type(space).__name__}"
