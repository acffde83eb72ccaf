"""Arguments drawn evenly from a JSON Schema, where it has bounds to draw between."""

import math
from collections.abc import Callable, Mapping
from fractions import Fraction
from random import Random
from typing import Any, TypeAlias

Draw: TypeAlias = Callable[[Random], Any]

_MOST_DEPTH = 12
_MOST_ITEMS = 1000


class Unbounded(Exception):
    """Says which value has no bounds."""


def sampler(schema: Mapping[str, Any]) -> Draw:
    """Raises `Unbounded` if a required value is. An optional one is left out."""
    return _Reader(schema).read(schema, "", 0)


class _Reader:
    def __init__(self, root: Mapping[str, Any]) -> None:
        self._root = root

    def read(self, schema: Any, name: str, depth: int) -> Draw:
        what = name or "its input"
        if depth > _MOST_DEPTH:
            raise Unbounded(f"{what.partition('.')[0]} nests without end")
        if not isinstance(schema, Mapping):
            raise Unbounded(f"{what} may be anything")
        if "$ref" in schema or len(schema.get("allOf", ())) == 1:
            inner = self._find(schema["$ref"]) if "$ref" in schema else schema["allOf"][0]
            beside = {key: value for key, value in schema.items() if key not in ("$ref", "allOf")}
            return self.read(inner and {**inner, **beside}, name, depth + 1)
        if values := [schema["const"]] if "const" in schema else schema.get("enum"):
            return lambda rng: rng.choice(values)
        kind = schema.get("type")
        if isinstance(kind, list):
            return self._any_of([{**schema, "type": one} for one in kind], name, depth)
        if options := schema.get("anyOf") or schema.get("oneOf"):
            return self._any_of(options, name, depth)
        if kind == "null":
            return lambda rng: None
        if kind == "boolean":
            return lambda rng: rng.random() < 0.5
        if kind in ("integer", "number"):
            return _number(schema, what)
        if kind == "array":
            return self._array(schema, what, depth)
        if kind == "object" or "properties" in schema:
            return self._object(schema, name, depth)
        raise Unbounded(f"{what} is free text" if kind == "string" else f"{what} may be anything")

    def _find(self, reference: str) -> Any:
        found: Any = self._root
        for key in reference.split("/")[1:]:
            key = key.replace("~1", "/").replace("~0", "~")
            found = found.get(key) if isinstance(found, Mapping) else None
        return found if reference.startswith("#") and isinstance(found, Mapping) else None

    def _any_of(self, options: list[Any], name: str, depth: int) -> Draw:
        draws, problems, playable = [], [], False
        for option in options:
            try:
                draws.append(self.read(option, name, depth + 1))
                playable |= option.get("type") != "null"
            except Unbounded as problem:
                problems.append(problem)
        if problems and not playable:  # always sending null would be no play at all
            raise problems[0]
        return lambda rng: rng.choice(draws)(rng)

    def _array(self, schema: Mapping[str, Any], what: str, depth: int) -> Draw:
        if fixed := schema.get("prefixItems"):
            draws = [self.read(item, what, depth + 1) for item in fixed]
            return lambda rng: [draw(rng) for draw in draws]
        item = self.read(schema.get("items"), f"an item of {what}", depth + 1)
        unique = schema.get("uniqueItems")
        least, most = schema.get("minItems", 0), schema.get("maxItems")
        if most is None and unique:
            most = len(schema["items"].get("enum", ())) or None
        if most is None or least > min(most, _MOST_ITEMS):
            raise Unbounded(f"{what} is a list of any length")

        def draw(rng: Random) -> list[Any]:
            count, items = rng.randint(least, min(most, _MOST_ITEMS)), list[Any]()
            for _ in range(20 * count):
                value = item(rng)
                if len(items) < count and not (unique and value in items):
                    items.append(value)
            return items

        return draw

    def _object(self, schema: Mapping[str, Any], name: str, depth: int) -> Draw:
        properties, required = schema.get("properties", {}), schema.get("required", ())
        if name and not properties and schema.get("additionalProperties", True):
            raise Unbounded(f"{name} is an object with any keys")
        draws = {}
        for key in dict.fromkeys([*properties, *required]):
            try:
                draws[key] = self.read(properties.get(key), f"{name}.{key}".lstrip("."), depth + 1)
            except Unbounded:
                if key in required:
                    raise
        return lambda rng: {key: draw(rng) for key, draw in draws.items()}


def _number(schema: Mapping[str, Any], what: str) -> Draw:
    low, high = schema.get("minimum", -math.inf), schema.get("maximum", math.inf)
    above = schema.get("exclusiveMinimum", -math.inf)
    below = schema.get("exclusiveMaximum", math.inf)
    if max(low, above) == -math.inf or min(high, below) == math.inf:
        raise Unbounded(f"{what} is a number without two bounds")
    if step := schema.get("multipleOf", 1 if schema["type"] == "integer" else None):

        def steps(bound: float) -> Fraction:
            return Fraction(str(bound)) / Fraction(str(step))

        first = math.floor(steps(above)) + 1 if above >= low else math.ceil(steps(low))
        last = math.ceil(steps(below)) - 1 if below <= high else math.floor(steps(high))
        if first > last:
            raise Unbounded(f"{what} has no value between its bounds")
        return lambda rng: rng.randint(first, last) * step
    low = max(low, math.nextafter(above, math.inf))
    high = min(high, math.nextafter(below, -math.inf))

    def draw(rng: Random) -> float:
        share = rng.random()  # `uniform` overflows on the widest bounds
        return float(min(max(low * (1 - share) + high * share, low), high))

    return draw
