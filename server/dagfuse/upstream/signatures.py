"""A tool as a TypeScript function type: what a program passes, and what it really receives."""

from collections.abc import Mapping
from typing import Any, Protocol

from dagfuse.upstream.shapes import Shape
from dagfuse.upstream.typescript import type_of

_VAGUE = {"unknown", "unknown[]", "Record<string, unknown>", "Record<string, unknown>[]"}


class Described(Protocol):
    @property
    def input_schema(self) -> Mapping[str, Any]: ...
    @property
    def output_schema(self) -> Mapping[str, Any] | None: ...


def signature(tool: Described, learned: Shape | None = None) -> str:
    """Such as `(args: { sql: string }) => Promise<{ id: number }[]>`."""
    return f"({_parameter(tool.input_schema)}) => Promise<{_result(tool.output_schema, learned)}>"


def type_text(shape: Shape) -> str:
    return type_of(shape, "output")


def marks_wrapper(output_schema: Mapping[str, Any] | None) -> bool:
    """Whether the server says that `{result: …}` only wraps a value that is not an object."""
    if not output_schema or _only_property(output_schema) != "result":
        return False
    # FastMCP has a key for it. Version 1 of the official Python SDK titles its wrappers "<function>Output".
    if output_schema.get("x-fastmcp-wrap-result") or str(output_schema.get("title")).endswith("Output"):
        return True
    # In version 2 they are the only untitled models. Pydantic's sorted keys tell them from a hand-written schema.
    return [key for key in output_schema if key != "$defs"] == ["properties", "required", "type"]


def _parameter(schema: Mapping[str, Any]) -> str:
    text = type_of(schema, "input")
    if text == "{}":
        return ""
    may_be_left_out = not any(schema.get(key) for key in ("required", "$ref", "allOf", "anyOf", "oneOf"))
    return f"args{'?' if may_be_left_out else ''}: {text}"


def _result(schema: Mapping[str, Any] | None, learned: Shape | None) -> str:
    seen = type_text(learned) if learned else None
    if not schema:
        return seen or "unknown"
    if marks_wrapper(schema):
        declared = type_of(schema["properties"]["result"], "output", root=schema)
    else:
        declared = type_of(schema, "output")
        key = _only_property(schema)
        if key is not None and type_of(schema["properties"][key], "output", root=schema) == "string":
            # A lone string is unwrapped if it repeats the result's text, which only a call can show.
            return seen or f"string | {declared}"
    return seen if seen and declared in _VAGUE else declared


def _only_property(schema: Mapping[str, Any]) -> str | None:
    properties = schema.get("properties")
    return next(iter(properties)) if isinstance(properties, Mapping) and len(properties) == 1 else None
