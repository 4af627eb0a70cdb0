"""From the values that a program passed to a tool's arguments.

Servers ignore keys that they do not know, so `dry_run` for `dryRun` must be mended or refused here.
"""

import re
from dataclasses import dataclass, field
from typing import Any

from dagfuse.errors import RunError
from dagfuse.upstream.jsontext import Object, object_at, objects_at
from dagfuse.upstream.names import NameIndex
from dagfuse.upstream.signatures import signature
from dagfuse.upstream.tools import Tool

_MAX_DEPTH = 16
_JSON_TYPES: dict[type, tuple[str, ...]] = {
    str: ("string",),
    bool: ("boolean",),
    int: ("integer", "number"),
    float: ("number",),
    list: ("array",),
    dict: ("object",),
    type(None): ("null",),
}
_ABOUT_ARGUMENTS = re.compile(
    r"""validation\ (error|failed) | -32602 | invalid_(type|enum|union|value) | is\ a\ required | field\ required
      | \b(invalid|missing|required|unknown|unexpected|unrecognized|wrong|bad)\ (\w+\ ){0,2}
        (arg|argument|param|parameter|input|field|property)s?\b""",
    re.VERBOSE | re.IGNORECASE,
)


class _MismatchError(Exception):
    pass


def bind_arguments(tool: Tool, values: list[Any]) -> Object:
    schema = _Schema.read(tool.input_schema, tool.input_schema)
    try:
        arguments = _mend(schema, _name_values(schema, values))
        if missing := [key for key in schema.required if key not in arguments]:
            raise _MismatchError(f"needs the argument {', '.join(missing)}")
    except _MismatchError as mismatch:
        raise RunError("tool", with_signature(f"{tool.id} {mismatch}. Nothing was sent.", tool), tool=tool.id) from None
    return arguments


def blames_arguments(message: str, tool: Tool, arguments: Object) -> bool:
    """Whether a server's error is likely to be about how the tool was called, whatever words it uses."""
    schema = _Schema.read(tool.input_schema, tool.input_schema)
    if _ABOUT_ARGUMENTS.search(message):
        return True
    for key, node in schema.properties.items():
        name = re.escape(key)
        if re.search(rf"""(["'`]){name}\1(?!\s*:)|\b{name} (is (required|missing)|must be)""", message):
            return True
        if key in arguments and not schema.part(node).fits(arguments[key]):
            return True
    return False


def with_signature(message: str, tool: Tool) -> str:
    return f"{message}\n{tool.call}: {signature(tool)}"


@dataclass(slots=True)
class _Schema:
    """What binding needs of a JSON Schema, with its references followed and its alternatives pooled."""

    root: Object
    properties: Object = field(default_factory=dict)
    required: list[str] = field(default_factory=list)
    demanded: list[str] = field(default_factory=list)
    """Every key that any `required` names, even one that `properties` forgot."""
    patterns: list[str] = field(default_factory=list)
    types: list[Any] = field(default_factory=list)
    items: Any = None
    says_open: bool = False
    says_closed: bool = False

    @classmethod
    def read(cls, node: Any, root: Object) -> "_Schema":
        schema = cls(root)
        schema._absorb(node, set(), certain=True)
        return schema

    def part(self, node: Any) -> "_Schema":
        return _Schema.read(node, self.root)

    def admits(self, json_type: str) -> bool:
        return not self.types or json_type in self.types

    def fits(self, value: Any) -> bool:
        """By its type alone."""
        return any(map(self.admits, _JSON_TYPES.get(type(value), ())))

    def expressly_allows(self, key: str) -> bool:
        return self.says_open or key in self.demanded or any(_matches(pattern, key) for pattern in self.patterns)

    def _absorb(self, node: Any, seen: set[int], *, certain: bool) -> None:
        if not isinstance(node, dict) or id(node) in seen:
            return
        seen.add(id(node))
        properties = object_at(node, "properties")
        self.properties.update(properties)
        self.patterns += object_at(node, "patternProperties")
        self.items = node.get("items", self.items)
        if kind := node.get("type"):
            self.types += kind if isinstance(kind, list) else [kind]
        others = node.get("additionalProperties", node.get("unevaluatedProperties"))
        self.says_open |= others is True or isinstance(others, dict)
        self.says_closed |= others is False and certain
        required = node.get("required")
        required = [key for key in required if isinstance(key, str)] if isinstance(required, list) else []
        self.demanded += required
        if certain:
            self.required += [
                key for key in properties if key in required and "default" not in object_at(properties, key)
            ]
        for whole in (self._referenced(node.get("$ref")), *objects_at(node, "allOf")):
            self._absorb(whole, seen, certain=certain)
        for alternative in objects_at(node, "anyOf") + objects_at(node, "oneOf"):
            self._absorb(alternative, seen, certain=False)

    def _referenced(self, reference: Any) -> Object | None:
        if not isinstance(reference, str) or not reference.startswith("#"):
            return None
        node = self.root
        for step in reference.split("/")[1:]:
            node = object_at(node, step.replace("~1", "/").replace("~0", "~"))
        return node


def _matches(pattern: str, key: str) -> bool:
    try:
        return re.search(pattern, key) is not None
    except re.error:  # Written for another dialect: the server can judge.
        return True


def _name_values(schema: _Schema, values: list[Any]) -> Object:
    """Gives each positional value its property's name, and merges a trailing object of keys."""
    if len(values) == 1 and isinstance(values[0], dict):
        return values[0]
    keys = list(schema.properties)
    trailing: Object = {}
    if values and isinstance(values[-1], dict) and not _is_a_value(schema, values[-1], keys[len(values) - 1 :]):
        *values, trailing = values
    if any(value is not None for value in values[len(keys) :]):
        raise _MismatchError(f"takes one object, or at most {len(keys)} values in order, and was given {len(values)}")
    # `undefined` arrives as null, and is how a program skips an optional place.
    named = {
        key: value
        for key, value in zip(keys, values, strict=False)
        if value is not None or key in schema.required or "null" in schema.part(schema.properties[key]).types
    }
    if repeated := named.keys() & trailing.keys():
        raise _MismatchError(f"was given {', '.join(sorted(repeated))} twice")
    return named | trailing


def _is_a_value(schema: _Schema, last: Object, free_keys: list[str]) -> bool:
    """Whether a trailing object is the value of the next free property, rather than more arguments by name."""
    if not free_keys or not schema.part(schema.properties[free_keys[0]]).admits("object"):
        return False
    free = NameIndex({key: key for key in free_keys})
    named = [free.find(key) for key in last]
    if free_keys[0] in schema.required:
        return not (all(named) and free_keys[:1] in named)
    return not any(named)


def _mend(schema: _Schema, given: Object, place: str = "", depth: int = 0) -> Object:
    # Schemas often describe a nested object only in part, so there a strange key is refused only if they say so.
    refuses_others = schema.says_closed or (depth == 0 and bool(schema.properties))
    mended: Object = {}
    for typed, value in given.items():
        key = typed
        if key not in schema.properties and not (depth > 0 and schema.expressly_allows(key)):
            spellings = NameIndex({name: name for name in schema.properties}).respelt(key)
            if len(spellings) == 1 and spellings[0] not in given and spellings[0] not in mended:
                key = spellings[0]
            elif refuses_others and not schema.expressly_allows(key):
                twice = f"was given both {place}{key} and {place}{spellings[0]}" if len(spellings) == 1 else None
                raise _MismatchError(twice or f"has no argument {place}{key:.100}")
        if isinstance(value, dict | list) and key in schema.properties:
            value = _mend_within(schema.part(schema.properties[key]), value, place + key, depth + 1)
        mended[key] = value
    return mended


def _mend_within(schema: _Schema, value: Any, place: str, depth: int) -> Any:
    if depth < _MAX_DEPTH and isinstance(value, dict) and schema.properties:
        return _mend(schema, value, place + ".", depth)
    if depth < _MAX_DEPTH and isinstance(value, list) and schema.items:
        item_schema, item_place = schema.part(schema.items), place + "[]"
        return [_mend_within(item_schema, item, item_place, depth + 1) for item in value]
    return value
