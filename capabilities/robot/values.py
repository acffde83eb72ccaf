"""Arrays and plain Python data, to and from their messages. Nothing is pickled."""

import functools
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from capd.core import json_text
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


@functools.cache  # of a few dozen names, as it refuses all others
def dtype_named(name: str) -> np.dtype[Any]:
    if not _NUMERIC_DTYPE.fullmatch(name):
        raise TypeError('the dtype must be a numeric one, such as "<f4"')
    return np.dtype(name)


def read_array(wire: common_pb2.Array) -> NDArray[Any]:
    """An array that can be written to, as torch and in-place code expect."""
    try:
        return np.frombuffer(wire.data, dtype_named(wire.dtype)).reshape(wire.shape[:]).copy()
    except (TypeError, ValueError) as error:
        raise InvalidArgument(
            f"{len(wire.data)} bytes are no array of dtype {wire.dtype!r:.40} and shape "
            f"{tuple(wire.shape)!s:.80}: {error!s:.200}."
        ) from None


def write(wire: robot_pb2.RobotValue, value: object) -> None:
    if isinstance(value, np.ndarray):
        write_array(wire.array, value)
    elif isinstance(value, np.number | np.bool_):
        write_array(wire.scalar, value)
    elif isinstance(value, bytes):
        wire.data = value
    elif isinstance(value, bool):
        wire.flag = value
    elif isinstance(value, int) and -(1 << 63) <= value < 1 << 63:
        wire.integer = value
    elif isinstance(value, float):
        wire.number = value
    elif isinstance(value, str):
        wire.text = json_text.encodable(value)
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
        case "scalar":
            return read_array(wire.scalar)[()]
        case "list":
            return [read(item) for item in wire.list.items]
        case "tuple":
            return tuple(read(item) for item in wire.tuple.items)
        case "record":
            return read_record(wire.record)
        case None:
            return None
        case plain:
            return getattr(wire, plain)


def write_record(wire: robot_pb2.RobotRecord, record: Mapping[Any, Any]) -> None:
    for key, value in record.items():
        if isinstance(key, str):
            field = wire.fields.add(name=json_text.encodable(key))
        else:
            field = wire.fields.add()
            field.key.SetInParent()
            write(field.key, key)
        write(field.value, value)


def read_record(wire: robot_pb2.RobotRecord) -> dict[Any, Any]:
    record = {}
    try:
        for field in wire.fields[:]:  # a list, as protobuf ends an iteration with an exception
            record[read(field.key) if field.HasField("key") else field.name] = read(field.value)
    except TypeError as error:
        raise InvalidArgument(f"A record's key is text, a number or a tuple: {error}.") from None
    return record


def write_actions(wire: robot_pb2.RobotValue, value: object, what: str) -> None:
    """Numbers travel as one array, whatever holds them. The daemon knows which form is right."""
    if type(value) is np.ndarray and value.dtype.kind in NUMERIC_KINDS:
        write_array(wire.array, value)
    elif isinstance(value, Mapping):
        wire.record.SetInParent()
        for key, member in value.items():
            write_actions(wire.record.fields.add(name=str(key)).value, member, what)
    elif isinstance(value, tuple) or (isinstance(value, list) and not _is_regular(value)):
        sequence = wire.list if isinstance(value, list) else wire.tuple
        sequence.SetInParent()
        for item in value:
            write_actions(sequence.items.add(), item, what)
    elif value is None or isinstance(value, str):
        write(wire, value)
    else:
        write_array(wire.array, numbers(value, what))


def _is_regular(items: list[Any]) -> bool:
    if any(isinstance(item, tuple) for item in items):  # its members may differ in type
        return False
    try:
        return np.asarray(items).dtype.kind in NUMERIC_KINDS
    except (TypeError, ValueError, RuntimeError):
        return False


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
