"""From an MCP result to what the program gets."""

import re
from dataclasses import dataclass
from typing import Any, Literal

from dagfuse.jsontext import Object, dump, objects_at, parse
from dagfuse.surrogates import well_formed
from dagfuse.upstream.catalogue.tools import Target, Tool
from dagfuse.upstream.schema.wrappers import is_wrapper

_OPENS_A_CONTAINER = re.compile(r"[ \t\r\n]*[\[{]")
_ERROR_CHARS = 8_000


@dataclass(frozen=True, slots=True)
class ToolAnswer:
    outcome: Literal["done", "failed", "unknown"]
    """`unknown`: it was sent and no answer came, so it may or may not have taken effect."""
    json: str = "null"
    """What the program gets. Text that was JSON already is passed on as the server wrote it, line breaks included."""
    value: Any = None
    error: str | None = None
    sent: bool = True


def read_answer(target: Target, result: Object) -> ToolAnswer:
    if target.raw:
        return _done(result)
    if result.get("isError") is True:
        return ToolAnswer("failed", error=error_text(_message_of(result) or f"{target.tool.id} failed"))
    key = "contents" if target.tool.reads_resource else "content"
    blocks = objects_at(result, key)
    text = _joined_text(blocks)
    if result.get("structuredContent") is not None:
        return _done(_unwrapped(target.tool, result, text))
    if not blocks and (stray := result.get(key) or result.get("toolResult")):
        # Not the protocol's form, or that of its first draft. An empty string would pass for the answer.
        return _from_text(stray) if isinstance(stray, str) else _done(stray)
    return _done(blocks) if text is None else _from_text(text)


def error_text(message: str) -> str:
    return well_formed(message if len(message) <= _ERROR_CHARS else message[:_ERROR_CHARS] + "…")


def _done(value: Any) -> ToolAnswer:
    return ToolAnswer("done", dump(value).decode(), value)


def _joined_text(blocks: list[Object]) -> str | None:
    """None if any block is not text."""
    texts = [block["text"] for block in blocks if isinstance(block.get("text"), str)]
    return "\n".join(texts) if len(texts) == len(blocks) else None


def _from_text(text: str) -> ToolAnswer:
    if _OPENS_A_CONTAINER.match(text):
        try:
            return ToolAnswer("done", text, parse(text.encode()))
        except ValueError:
            pass
    return _done(text)


def _unwrapped(tool: Tool, result: Object, text: str | None) -> Any:
    structured = result["structuredContent"]
    if isinstance(structured, dict) and len(structured) == 1:
        ((key, value),) = structured.items()
        repeats_text = isinstance(value, str) and value == text
        if repeats_text or (key == "result" and is_wrapper(tool.name, tool.output_schema, result)):
            return value
    return structured


def _message_of(result: Object) -> str:
    texts = [block["text"] for block in objects_at(result, "content") if isinstance(block.get("text"), str)]
    structured = result.get("structuredContent")
    return "\n".join(texts) or (dump(structured).decode() if structured else "")
