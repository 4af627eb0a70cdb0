"""What binding arguments needs of a JSON Schema, with its references followed and its alternatives pooled."""

import re
from functools import cached_property
from typing import Any

from dagfuse.jsontext import Object, object_at, objects_at
from dagfuse.upstream.names import NameIndex
from dagfuse.upstream.schema.typescript import resolve

_JSON_TYPES: dict[type, tuple[str, ...]] = {
    str: ("string",),
    bool: ("boolean",),
    int: ("integer", "number"),
    float: ("number",),
    list: ("array",),
    dict: ("object",),
    type(None): ("null",),
}


class Parameters:
    """A value that may fit any of `nodes`. Its parts are read when first needed, since a schema may be endless."""

    def __init__(
        self, nodes: list[Any], root: Object, parts: "dict[tuple[int, ...], Parameters] | None" = None
    ) -> None:
        self.properties: dict[str, list[Any]] = {}
        """Each key's schemas: alternatives can describe one key differently."""
        self.required: list[str] = []
        self.types: list[Any] = []
        self.says_closed = False
        self._root = root
        self._parts = {} if parts is None else parts
        self._items: list[Any] = []
        self._says_open = False
        self._patterns: list[str] = []
        self._named_as_required: set[str] = set()
        seen: set[int] = set()
        for node in nodes:
            self._absorb(node, seen, certain=len(nodes) == 1)

    def member(self, key: str) -> "Parameters":
        return self._part(self.properties[key])

    @property
    def item(self) -> "Parameters | None":
        return self._part(self._items) if self._items else None

    @cached_property
    def names(self) -> NameIndex[str]:
        return NameIndex({name: name for name in self.properties})

    def admits(self, json_type: str) -> bool:
        return not self.types or json_type in self.types

    def fits(self, value: Any) -> bool:
        """By its type alone."""
        return any(map(self.admits, _JSON_TYPES.get(type(value), ())))

    def expressly_allows(self, key: str) -> bool:
        return self._says_open or key in self._named_as_required or any(_matches(each, key) for each in self._patterns)

    def _part(self, nodes: list[Any]) -> "Parameters":
        identity = tuple(map(id, nodes))
        if identity not in self._parts:
            self._parts[identity] = Parameters(nodes, self._root, self._parts)
        return self._parts[identity]

    def _absorb(self, node: Any, seen: set[int], *, certain: bool) -> None:
        if not isinstance(node, dict) or id(node) in seen:
            return
        seen.add(id(node))
        properties = object_at(node, "properties")
        for key, schema in properties.items():
            self.properties.setdefault(key, []).append(schema)
        self._patterns += object_at(node, "patternProperties")
        if isinstance(node.get("items"), dict):
            self._items.append(node["items"])
        if kind := node.get("type"):
            self.types += kind if isinstance(kind, list) else [kind]
        others = node.get("additionalProperties", node.get("unevaluatedProperties"))
        self._says_open |= others is True or isinstance(others, dict)
        self.says_closed |= others is False and certain
        if isinstance(required := node.get("required"), list):
            self._named_as_required.update(key for key in required if isinstance(key, str))
            self.required += [
                key for key in properties if certain and key in required and "default" not in object_at(properties, key)
            ]
        referenced = resolve(self._root, node["$ref"]) if isinstance(node.get("$ref"), str) else None
        for whole in (referenced, *objects_at(node, "allOf")):
            self._absorb(whole, seen, certain=certain)
        for alternative in objects_at(node, "anyOf") + objects_at(node, "oneOf"):
            self._absorb(alternative, seen, certain=False)


def _matches(pattern: str, key: str) -> bool:
    try:
        return re.search(pattern, key) is not None
    except re.error:  # Written for another dialect: the server can judge.
        return True
