"""What a policy expects, as its user or its server declares it. docs/policies.md has the fields."""

import codecs
import json
import math
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin

import msgspec
from msgspec import Meta, Struct

from capd.core import errors, json_text
from capd.core.limits import MIB

_Struct = TypeVar("_Struct", bound=Struct)
_Count = Annotated[int, Meta(ge=1)]
_Side = Annotated[int, Meta(ge=1, le=4096)]
_Names = Annotated[list[str], Meta(min_length=1)]


class ImageInput(Struct, forbid_unknown_fields=True):
    camera: str | None = None
    size: tuple[_Side, _Side] | None = None
    fit: Literal["pad", "crop", "stretch"] = "pad"
    flip: Literal["none", "vertical", "horizontal", "both"] = "none"
    layout: Literal["hwc", "chw"] = "hwc"
    dtype: Literal["uint8", "float32"] = "uint8"
    blank: bool = False
    within: str | None = None


class StateInput(Struct, forbid_unknown_fields=True):
    parts: _Names | None = None
    size: _Count | None = None
    within: str | None = None


class ActionOutput(Struct, forbid_unknown_fields=True):
    key: str = "actions"
    order: _Names | None = None
    size: _Count | None = None


class Gripper(Struct, forbid_unknown_fields=True):
    closed: float
    open: float
    robot_closed: float | None = None
    robot_open: float | None = None
    names: _Names | None = None

    def __post_init__(self) -> None:
        if (self.robot_closed is None) != (self.robot_open is None):
            raise ValueError("Give both robot_closed and robot_open, or neither")
        for closed, opened in (self.closed, self.open), (self.robot_closed, self.robot_open):
            if (
                closed is not None
                and opened is not None
                and not 0 < abs(opened - closed) < math.inf
            ):
                raise ValueError("Closed and open must be two different finite numbers")


class PolicyMapping(Struct, forbid_unknown_fields=True):
    images: dict[str, ImageInput] | None = None
    state: dict[str, StateInput] | None = None
    action: ActionOutput = msgspec.field(default_factory=ActionOutput)
    gripper: Gripper | None = None
    angles: Literal["rad", "deg"] | None = None
    lengths: Literal["m", "cm", "mm"] | None = None
    control_hz: Annotated[float, Meta(gt=0)] | None = None
    prompt: str = "prompt"


def read(declared: str | Path | Mapping[str, Any]) -> dict[str, Any]:
    """A user's mapping, checked: a dict, a TOML or JSON file, or JSON text."""
    where = "The mapping"
    try:
        if file := file_of(declared):
            where = f"The mapping file {declared}"
            declared = _parse(_text(file))
        elif isinstance(declared, str):
            declared = _parse(declared)
        fields = _spelled_out(declared)
        _convert(fields, PolicyMapping)
    except OSError as error:
        raise errors.NotFound(f"{where} cannot be read: {error.strerror}.") from None
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise errors.InvalidArgument(f"{where} is wrong: {error}. See docs/policies.md.") from None
    return fields


def file_of(declared: object) -> Path | None:
    if isinstance(declared, str) and declared.lstrip().startswith("{"):
        return None
    return Path(declared).expanduser() if isinstance(declared, str | Path) else None


def combine(from_server: object, from_user: dict[str, Any]) -> PolicyMapping:
    """The user's fields replace the server's, one by one."""
    try:
        return _convert(_merged(_spelled_out(from_server), from_user), PolicyMapping)
    except (ValueError, msgspec.ValidationError) as error:
        raise errors.InvalidArgument(f"The policy server's mapping is wrong: {error}.") from None


def _convert(fields: dict[str, Any], kind: type[_Struct]) -> _Struct:
    for field in msgspec.structs.fields(kind):  # msgspec would not say what the choices are
        forms = (field.type, *get_args(field.type))
        choices = [word for form in forms if get_origin(form) is Literal for word in get_args(form)]
        if choices and (value := fields.get(field.name)) not in (None, *choices):
            raise ValueError(f"{field.name} is {' or '.join(choices)}, not {value!r:.80}")
    return msgspec.convert(fields, kind, strict=False)


def _text(file: Path) -> str:
    with file.open("rb") as opened:
        data = opened.read(MIB + 1)
    if len(data) > MIB:
        raise ValueError("it is over 1 MiB")
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = data.decode("utf-16" if wide else "utf-8-sig")
    if not text.strip():
        raise ValueError("it is empty")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _parse(text: str) -> Any:
    if text.lstrip().startswith("{"):
        return json.loads(text, object_pairs_hook=json_text.without_repeats)
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise ValueError(f"it is neither a JSON object nor TOML: {error}") from None


def _spelled_out(declared: object) -> dict[str, Any]:
    """An image may be just its camera, and a state just its parts."""
    if not isinstance(declared, Mapping):
        raise ValueError(f"it must be a table of fields, not {declared!r:.80}")
    fields = dict(declared)
    for section, short in ("images", "camera"), ("state", "parts"):
        if isinstance(inputs := fields.get(section), Mapping):
            fields[section] = {key: _input(key, value, short) for key, value in inputs.items()}
    return fields


def _input(key: str, value: object, short: str) -> dict[str, Any]:
    fields = dict(value) if isinstance(value, Mapping) else {short: value}
    if isinstance(fields.get("parts"), str):
        fields["parts"] = [fields["parts"]]
    kind: type[Struct] = ImageInput if short == "camera" else StateInput
    try:
        _convert(fields, kind)
    except (ValueError, msgspec.ValidationError) as error:  # msgspec's own path leaves the key out
        raise ValueError(
            f"{key!r}: {error}. Its fields are {', '.join(kind.__struct_fields__)}, "
            "and in TOML a key with a dot or a slash needs quotes"
        ) from None
    return fields


def _merged(under: Any, over: Any) -> Any:
    if not (isinstance(under, dict) and isinstance(over, Mapping)):
        return over
    return under | {key: _merged(under.get(key), value) for key, value in over.items()}
