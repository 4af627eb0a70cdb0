"""Tools and capabilities as `discover` shows them: enough to write the call, and little more."""

import json
from collections import Counter
from collections.abc import Sequence

from dagfuse.compiler.saved import offered_parameters
from dagfuse.models.capability import Capability, Parameter
from dagfuse.models.discovery import FoundCapability, FoundTool
from dagfuse.upstream import Tool, call_text
from dagfuse.upstream.schema.shapes import Shape
from dagfuse.upstream.schema.signatures import signature

_DESCRIPTION_CHARS = 400
_DEFAULT_CHARS = 60


def found_tool(tool: Tool, learned: Shape | None, read_only: bool, *, whole: bool) -> FoundTool:
    return FoundTool(
        id=tool.id,
        call=tool.call,
        signature=signature(tool, learned),
        description=tool.description if whole else _brief(tool.description, _DESCRIPTION_CHARS),
        read_only=read_only,
    )


def found_capability(saved: Capability) -> FoundCapability:
    fields = "; ".join(map(_field, offered_parameters(saved)))
    optional = "" if any(parameter.required for parameter in saved.parameters) else "?"
    return FoundCapability(
        name=saved.name,
        call=call_text(saved.namespace, saved.action),
        signature=f"({fields and f'args{optional}: {{ {fields} }}'}) => Promise<unknown>",
        intent=_brief(saved.intent, _DESCRIPTION_CHARS),
        executed_path=saved.executed_path,
    )


def in_turns(tools: Sequence[Tool]) -> list[Tool]:
    """Each server's first tool, then each one's second, so that the head of a long listing shows them all."""
    taken: Counter[str] = Counter()
    turns = {}
    for tool in tools:
        taken[tool.server] += 1
        turns[tool.id] = taken[tool.server]
    return sorted(tools, key=lambda tool: turns[tool.id])


def _field(parameter: Parameter) -> str:
    name = parameter.name if parameter.name.isidentifier() else json.dumps(parameter.name)
    if parameter.required or not parameter.constant:
        return f"{name}{'' if parameter.required else '?'}: {parameter.type}"
    # Whoever leaves a constant out must know what will be sent in its place.
    default = _brief(json.dumps(parameter.default, ensure_ascii=False), _DEFAULT_CHARS).replace("*/", "*\\/")
    return f"{name}?: {parameter.type} /* = {default} */"


def _brief(text: str, limit: int) -> str:
    line = " ".join(text[: limit * 10].split())
    return line if len(line) <= limit else line[: limit - 1].rstrip() + "…"
