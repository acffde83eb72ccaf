"""Checks that the servers share. Each fails an assertion."""

import base64
import collections.abc
import functools
import io
import json
import re
import types
import typing

import jsonschema
import PIL.Image
from typing_extensions import get_type_hints, is_typeddict

_SEQUENCES = (list, collections.abc.Iterable, collections.abc.Sequence)


@functools.cache
def _fields(kind):
    return get_type_hints(kind, include_extras=True)


def _is_required(hint):
    return getattr(typing.get_origin(hint), "_name", "") == "Required"


def conforms(value, kind, at="request"):
    """Holds JSON to one of an SDK's parameter types. A field that the type lacks is refused."""
    origin, args = typing.get_origin(kind), typing.get_args(kind)
    if origin is typing.Annotated or _is_required(kind):
        conforms(value, args[0], at)
    elif origin in (typing.Union, types.UnionType):
        problems = []
        for option in args:
            try:
                return conforms(value, option, at)
            except AssertionError as problem:
                problems.append(str(problem))
        # The option whose tag matched has the most to say.
        raise AssertionError(min(problems, key=lambda problem: " is not " in problem))
    elif origin is typing.Literal:
        assert value in args, f"{at} is not one of {args[:5]}"
    elif is_typeddict(kind):
        assert isinstance(value, dict), f"{at} is not an object"
        fields = _fields(kind)
        for name in sorted(value, key=lambda name: name not in ("type", "role")):
            assert name in fields, f"{at} has the unknown field {name}"
            conforms(value[name], fields[name], f"{at}.{name}")
        for name, hint in fields.items():
            assert name in value or not _is_required(hint), f"{at} lacks {name}"
    elif origin in _SEQUENCES or getattr(origin, "__name__", "") == "SequenceNotStr":
        assert isinstance(value, list), f"{at} is not a list"
        for index, item in enumerate(value):
            conforms(item, args[0], f"{at}[{index}]")
    else:
        plain = origin or {float: (int, float), typing.Any: object}.get(kind, kind)
        assert isinstance(value, plain), f"{at} is not {kind}"
    return None


def check_image(media_type, data):
    picture = PIL.Image.open(io.BytesIO(base64.b64decode(data, validate=True)))
    picture.load()
    assert media_type == PIL.Image.MIME[picture.format], "an image is mislabelled"
    assert len(data) <= 5 << 20, "an image is too large"
    return picture.size


def check_data_url(url):
    check_image(*re.fullmatch(r"data:(.*?);base64,(.*)", url).groups())


def check_name(name):
    assert re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", name), f"the name {name!r} is not allowed"


def subschemas(schema):
    if isinstance(schema, dict):
        yield schema
        children = [*schema.get("properties", {}).values(), *schema.get("$defs", {}).values()]
        children += [schema.get("items"), schema.get("additionalProperties")]
        for keyword in ("anyOf", "oneOf", "allOf", "prefixItems"):
            children += schema.get(keyword, ())
        for child in children:
            yield from subschemas(child)


@functools.cache
def _check_against_the_draft(schema_text):
    problems = jsonschema.Draft202012Validator(jsonschema.Draft202012Validator.META_SCHEMA)
    assert problems.is_valid(json.loads(schema_text)), "a schema is not of draft 2020-12"


def check_function(name, schema):
    check_name(name)
    _check_against_the_draft(json.dumps(schema))
    assert schema["type"] == "object"
    assert not schema.keys() & {"anyOf", "oneOf", "allOf", "enum", "not"}, "not a plain object"
    for part in subschemas(schema):
        assert part.get("type") != "array" or "items" in part, "an array lacks items"
        if "$ref" in part:
            assert part["$ref"].removeprefix("#/$defs/") in schema.get("$defs", ()), "dangling"


def check_unique(names):
    assert len(set(names)) == len(names), f"repeated: {names}"
