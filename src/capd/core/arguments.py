"""Typed keyword arguments, for tasks and tools: their JSON Schema, and their checking."""

import functools
import json
from collections.abc import Mapping
from typing import Any

import msgspec

from capd.core.errors import InvalidArgument
from capd.core.wording import capitalised


class Arguments:
    def __init__(self, owner: str, types: Mapping[str, Any], defaults: Mapping[str, Any]) -> None:
        """`owner`, such as "the task count_lines", is for error messages."""
        self._owner = owner
        self._names = list(types)
        try:
            self._defaults = {name: as_json(value) for name, value in defaults.items()}
            self._struct = msgspec.defstruct("Arguments", list(types.items()))
            self.schema = self._build_schema()
            given = msgspec.defstruct("Defaults", [(name, types[name]) for name in defaults])
            msgspec.convert(self._defaults, given, dec_hook=_to_model)
        except (TypeError, ValueError, msgspec.ValidationError) as error:
            raise InvalidArgument(
                f"The arguments of {owner} need types that JSON can hold, and defaults of those "
                f"types: {error}"
            ) from None

    def check(self, given: Mapping[str, Any], *, strict: bool = True) -> dict[str, Any]:
        """Every argument, as its type. Unless `strict`, "5" passes for a number, and so on."""
        takes = f"It takes: {', '.join(self._names) or 'none'}."
        owner = capitalised(self._owner)
        for name in given:
            if name not in self._names:
                raise InvalidArgument(f"{owner} has no argument {name!r:.80}. {takes}")
        values = {**self._defaults, **given}
        for name in self._names:
            if name not in values:
                raise InvalidArgument(f"{owner} needs the argument {name!r}. {takes}")
        try:
            checked = self._convert(as_json(values), strict)
        except (TypeError, ValueError, RecursionError, msgspec.ValidationError) as error:
            problem = str(error).replace(" - at `$.", " for `")
            raise InvalidArgument(f"Wrong argument for {self._owner}: {problem}.") from None
        return msgspec.structs.asdict(checked)

    def check_from_model(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Lenient, since models often write null for an argument that they mean to leave out."""
        meant = {k: v for k, v in given.items() if v is not None or self._means_null(k)}
        return self.check(meant, strict=False)

    def _means_null(self, name: str) -> bool:
        if name not in self._defaults:
            return True
        return {"type": "null"} in self.schema["properties"][name].get("anyOf", ())

    def _convert(self, values: dict[str, Any], strict: bool) -> msgspec.Struct:
        convert = functools.partial(
            msgspec.convert, type=self._struct, strict=strict, str_keys=True, dec_hook=_to_model
        )
        try:
            checked: msgspec.Struct = convert(values)
        except msgspec.ValidationError:  # in JSON 5.0 is an integer, and pandas writes them so
            checked = convert(json.loads(json.dumps(values), parse_float=_whole_if_exact))
        return checked

    def _build_schema(self) -> dict[str, Any]:
        nested: dict[str, Any] = {}

        def of_model(model: Any) -> dict[str, Any]:
            if not hasattr(model, "model_json_schema"):
                raise TypeError(f"{model.__name__} is not one.")
            prefix = f"{model.__name__}."
            schema: dict[str, Any] = model.model_json_schema(
                ref_template=f"#/$defs/{prefix}{{model}}"
            )
            nested.update({prefix + name: one for name, one in schema.pop("$defs", {}).items()})
            return schema

        (reference,), definitions = msgspec.json.schema_components(
            [self._struct], schema_hook=of_model
        )
        definitions |= nested
        properties = definitions.pop(reference["$ref"].rpartition("/")[2])["properties"]
        for name, value in self._defaults.items():
            properties[name]["default"] = value
        for described in properties.values():  # providers look for it beside an anyOf, not inside
            for option in described.get("anyOf", ()):
                if "description" in option:
                    described["description"] = option.pop("description")
        schema = {
            "type": "object",
            "properties": properties,
            "required": [name for name in self._names if name not in self._defaults],
            "additionalProperties": False,
        }
        return {**schema, "$defs": definitions} if definitions else schema


def as_json(value: Any) -> Any:
    """Checked arguments as plain JSON values again."""
    return msgspec.to_builtins(value, enc_hook=_from_model)


def _from_model(value: Any) -> Any:
    """Pydantic's models are known by their methods, so that capd does not depend on it."""
    if not hasattr(value, "model_dump"):
        raise TypeError(f"JSON cannot hold a {type(value).__name__}")
    return value.model_dump(mode="json", by_alias=True, round_trip=True)


def _to_model(model: Any, value: Any) -> Any:
    return model.model_validate_json(json.dumps(value))


def _whole_if_exact(text: str) -> float | int:
    number = float(text)
    return int(number) if number.is_integer() and abs(number) < 2**53 else number
