"""openpi's messages: msgpack maps, in which an array is a map with byte strings for keys.

The server sends its metadata first, and then answers each observation. A text message is an error.
"""

from typing import Any

import msgpack
import numpy as np

from capd.core.limits import MIB

MAX_MESSAGE_BYTES = 256 * MIB
KEY_VARIABLE = "CAPD_POLICY_KEY"
OURS = "capd"
"""The entry of a server's metadata that may hold `mapping`, `replan` and `parallel`."""


def pack(message: object) -> bytes:
    """Raises `TypeError` for what is neither plain data nor an array."""
    return bytes(msgpack.packb(message, default=_from_numpy))


def unpack(data: bytes) -> Any:
    """Raises `ValueError`. Its arrays can be written to."""
    try:
        return msgpack.unpackb(data, object_hook=_to_numpy)
    except (TypeError, ValueError, KeyError, OverflowError, msgpack.UnpackException) as error:
        raise ValueError(f"it is not openpi's msgpack ({error!r:.200})") from None


def authorization(key: str) -> str:
    return f"Api-Key {key}"


def _from_numpy(value: Any) -> dict[bytes, Any]:
    if not hasattr(value, "__array__"):
        raise TypeError(f"{value!r:.80} is neither plain data nor an array")
    array = np.asarray(value)
    dtype = _plain_dtype(array.dtype).str
    if isinstance(value, np.generic):
        return {b"__npgeneric__": True, b"data": value.item(), b"dtype": dtype}
    return {b"__ndarray__": True, b"data": array.tobytes(), b"dtype": dtype, b"shape": array.shape}


def _to_numpy(entry: dict[Any, Any]) -> Any:
    if b"__ndarray__" in entry:
        flat = np.frombuffer(entry[b"data"], _plain_dtype(entry[b"dtype"]))
        return flat.reshape(entry[b"shape"]).copy()
    if b"__npgeneric__" in entry:
        return _plain_dtype(entry[b"dtype"]).type(entry[b"data"])
    return entry


def _plain_dtype(name: Any) -> np.dtype[Any]:
    dtype: np.dtype[Any] = np.dtype(name)
    if dtype.kind in "VOc":
        raise TypeError(f"the protocol has no arrays of {dtype}")
    return dtype
