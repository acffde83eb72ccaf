"""Arrays and plain Python data, to and from their messages. Nothing is pickled."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from capd.core.errors import InvalidArgument
from capd.protos import common_pb2, robot_pb2

NUMERIC_KINDS = "biuf"
_NUMERIC_DTYPE = re.compile(rf"[<>|=]?[{NUMERIC_KINDS}][1248]")


def write_array(wire: common_pb2.Array, array: NDArray[Any] | np.generic) -> None:
    if array.dtype.kind not in NUMERIC_KINDS:
        raise InvalidArgument(f"A robot's arrays hold numbers, not {array.dtype}.")
    wire.dtype = array.dtype.str
    wire.shape.extend(array.shape)
    wire.data = array.tobytes()


def read_array(wire: common_pb2.Array) -> NDArray[Any]:
    """An array that can be written to, as torch and in-place code expect."""
    try:
        if not _NUMERIC_DTYPE.fullmatch(wire.dtype):
            raise TypeError('the dtype must be a numeric one, such as "<f4"')
        return np.frombuffer(wire.data, wire.dtype).reshape(tuple(wire.shape)).copy()
    except (TypeError, ValueError) as error:
        raise InvalidArgument(
            f"{len(wire.data)} bytes are no array of dtype {wire.dtype!r:.40} and shape "
            f"{tuple(wire.shape)!s:.80}: {error!s:.200}."
        ) from None


def write(wire: robot_pb2.RobotValue, value: object) -> None:
    if isinstance(value, np.ndarray | np.number | np.bool_):
        write_array(wire.array, value)
    elif isinstance(value, bool):
        wire.flag = value
    elif isinstance(value, int) and -(1 << 63) <= value < 1 << 63:
        wire.integer = value
    elif isinstance(value, float):
        wire.number = value
    elif isinstance(value, str):
        wire.text = value
    elif isinstance(value, list | tuple):
        sequence = wire.list if isinstance(value, list) else wire.tuple
        sequence.SetInParent()
        for item in value:
            write(sequence.items.add(), item)
    elif isinstance(value, Mapping):
        wire.record.SetInParent()
        write_record(wire.record, value)
    elif value is not None:
        raise InvalidArgument(
            "A robot's data is made of arrays, 64-bit numbers, text, lists and dicts. "
            f"It cannot hold {value!r:.80}."
        )


def read(wire: robot_pb2.RobotValue) -> Any:
    match wire.WhichOneof("kind"):
        case "array":
            return read_array(wire.array)
        case "list":
            return [read(item) for item in wire.list.items]
        case "tuple":
            return tuple(read(item) for item in wire.tuple.items)
        case "record":
            return read_record(wire.record)
        case None:
            return None
        case scalar:
            return getattr(wire, scalar)


def write_record(wire: robot_pb2.RobotRecord, record: Mapping[str, Any]) -> None:
    for name, value in record.items():
        if not isinstance(name, str):
            raise InvalidArgument(f"The keys in a robot's data are text, not {name!r:.80}.")
        write(wire.fields.add(name=name).value, value)


def read_record(wire: robot_pb2.RobotRecord) -> dict[str, Any]:
    return {field.name: read(field.value) for field in wire.fields}


def numbers(value: object, what: str) -> NDArray[Any]:
    """`value` as a numeric array, from whatever NumPy can read."""
    try:
        array = np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InvalidArgument(
            f"{what} must be an array of numbers, with rows of one length: {error!s:.200}"
        ) from None
    if array.dtype.kind not in NUMERIC_KINDS:
        raise InvalidArgument(f"{what} must be an array of numbers, not {value!r:.80}.")
    return array
