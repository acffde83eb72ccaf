"""Any JSON Schema, cut down to what providers accept. The tool itself still checks it all."""

import copy
import json
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import unquote

Schema = dict[str, Any]

_BY_NAME = ("properties", "patternProperties", "dependentSchemas")
_LISTED = ("anyOf", "oneOf", "allOf", "prefixItems")
_SINGLE = (
    *("items", "additionalProperties", "propertyNames", "contains", "not", "if", "then", "else"),
    *("unevaluatedItems", "unevaluatedProperties", "additionalItems"),
)
_FOR_REFERENCES = ("definitions", "discriminator")
_GEMINI_KEYWORDS = {
    *("type", "title", "description", "enum", "anyOf", "minimum", "maximum"),
    *("items", "minItems", "maxItems", "properties", "required", "additionalProperties"),
}
_MOST_REFERENCES = 500  # definitions that each use the next twice would double at every level
_MOST_DEPTH = 12


def self_contained(schema: Mapping[str, Any]) -> Schema:
    """With every reference written out, and a plain object at the top."""
    top = _Inliner(schema).inline(schema, ("#",))
    options = [*top.pop("anyOf", ()), *top.pop("oneOf", ())]
    if options:
        needed = set.intersection(*(set(option.get("required", ())) for option in options))
        properties = _either([option.get("properties", {}) for option in options])
        top = _both({"properties": properties, "required": sorted(needed)}, top)
    for keyword in ("not", "enum", "const"):
        top.pop(keyword, None)
    return {"properties": {}, **top, "type": "object"}


def for_gemini(schema: Mapping[str, Any]) -> Schema:
    """Keywords that Gemini lacks move to the description, where the model still reads them."""
    return _narrowed(self_contained(schema))


class _Inliner:
    def __init__(self, root: Mapping[str, Any]) -> None:
        self._root = root
        self._references_left = _MOST_REFERENCES

    def inline(self, schema: object, within: tuple[str, ...]) -> Schema:
        if not isinstance(schema, Mapping):
            return {}
        own = {k: v for k, v in schema.items() if k[:1] != "$" and k not in _FOR_REFERENCES}
        _modernise(own)
        own = _with_children(own, lambda child: self.inline(child, within))
        for part in own.pop("allOf", ()):
            own = _both(part, own)
        if isinstance(reference := schema.get("$ref"), str):
            own = _both(self._follow(reference, within), own)
        if isinstance(choices := own.get("enum"), list) and {*map(type, choices)} == {str}:
            own.setdefault("type", "string")  # chat templates and Gemini look for it
        kinds = own.get("type")
        if kinds == "array" or (isinstance(kinds, list) and "array" in kinds):
            own["items"] = own.get("items") or {}  # OpenAI refuses an array without it
        return own

    def _follow(self, reference: str, within: tuple[str, ...]) -> Schema:
        target = self._find(reference)
        self._references_left -= 1
        if within.count(reference) > 1 or len(within) > _MOST_DEPTH or self._references_left < 0:
            # A type that holds itself is shown twice, and then only named.
            outline = {key: target[key] for key in ("type", "title") if key in target}
            return self.inline(outline, within)
        return self.inline(target, (*within, reference))

    def _find(self, reference: str) -> Mapping[str, Any]:
        """Anything passes for what is not in this document."""
        place: Any = self._root
        document, *path = unquote(reference).split("/")
        try:
            for step in path:
                name = step.replace("~1", "/").replace("~0", "~")
                place = place[int(name) if isinstance(place, list) else name]
        except (LookupError, TypeError, ValueError):
            return {}
        return place if document == "#" and isinstance(place, Mapping) else {}


def _modernise(schema: Schema) -> None:
    """Older drafts' forms, which MCP servers still send."""
    if isinstance(schema.get("items"), list):
        schema["prefixItems"] = schema.pop("items")
    if not isinstance(schema.get("required", []), list):
        del schema["required"]
    for strict, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(schema.get(strict), bool) and schema.pop(strict) and bound in schema:
            schema[strict] = schema.pop(bound)


def _with_children(schema: Schema, change: Callable[[Any], Schema]) -> Schema:
    """A copy. Only schemas change: a property that is called "$ref" or "title" is no keyword."""
    changed: Schema = {}
    for keyword, value in schema.items():
        if keyword in _BY_NAME:
            if isinstance(value, Mapping):
                changed[keyword] = {name: change(child) for name, child in value.items()}
        elif keyword in _LISTED:
            if isinstance(value, list) and value:
                changed[keyword] = [change(child) for child in value]
        elif keyword in _SINGLE and isinstance(value, Mapping):
            changed[keyword] = change(value)
        else:
            changed[keyword] = copy.deepcopy(value)
    return changed


def _both(first: Schema, second: Schema) -> Schema:
    merged = {**first, **second}
    if "properties" in first and "properties" in second:
        ours, theirs = first["properties"], second["properties"]
        merged["properties"] = {
            name: _both(ours.get(name, {}), theirs.get(name, {})) for name in ours | theirs
        }
    if "required" in first and "required" in second:
        merged["required"] = list(dict.fromkeys([*first["required"], *second["required"]]))
    return merged


def _either(options: list[dict[str, Schema]]) -> dict[str, Schema]:
    forms: dict[str, list[Schema]] = {}
    for properties in options:
        for name, form in properties.items():
            if form not in forms.setdefault(name, []):
                forms[name].append(form)
    return {name: some[0] if len(some) == 1 else {"anyOf": some} for name, some in forms.items()}


def _narrowed(schema: Schema) -> Schema:
    schema = _with_children(schema, _narrowed)
    if "oneOf" in schema:
        schema["anyOf"] = schema.pop("oneOf")
    if "const" in schema:
        schema["enum"] = [schema.pop("const")]
    if "prefixItems" in schema and not schema.get("items"):
        schema["items"] = _either([{"": item} for item in schema.pop("prefixItems")])[""]
    if "required" in schema:
        schema["required"] = [n for n in schema["required"] if n in schema.get("properties", ())]
    lacking = [keyword for keyword in schema if keyword not in _GEMINI_KEYWORDS]
    if not all(type(value) in (str, int, float) for value in schema.get("enum", ())):
        lacking.append("enum")
    if lacking:
        said = ", ".join(f"{keyword}: {json.dumps(schema.pop(keyword))}" for keyword in lacking)
        schema["description"] = f"{schema.get('description', '')} ({said})".lstrip()
    return schema
