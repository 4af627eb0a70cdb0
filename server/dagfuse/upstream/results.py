"""From an MCP result to what the program gets."""

import re
from dataclasses import dataclass
from typing import Any, Literal

from dagfuse.upstream.jsontext import Object, dump, object_at, objects_at, parse, well_formed
from dagfuse.upstream.signatures import marks_wrapper
from dagfuse.upstream.tools import Target, Tool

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
    blocks = objects_at(result, "contents" if target.tool.reads_resource else "content")
    text = _joined_text(blocks)
    if result.get("structuredContent") is not None:
        return _done(_unwrapped(target.tool, result, text))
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
        marked = marks_wrapper(tool.output_schema) or object_at(object_at(result, "_meta"), "fastmcp").get(
            "wrap_result"
        )
        if (marked and key == "result") or (isinstance(value, str) and value == text):
            return value
    return structured


def _message_of(result: Object) -> str:
    texts = [block["text"] for block in objects_at(result, "content") if isinstance(block.get("text"), str)]
    structured = result.get("structuredContent")
    return "\n".join(texts) or (dump(structured).decode() if structured else "")
