"""Replies in the form that MCP clients take: structured, the same JSON as text, and within their output limit."""

import json
from collections import Counter
from collections.abc import Sequence
from typing import Any

from mcp_types import CallToolResult, ContentBlock, ImageContent, TextContent

from dagfuse.models.reply import Image, Reply

OUTPUT_CHARS = 60_000
"""About 20,000 tokens of JSON. Claude Code refuses a reply of more than 25,000."""

# (characters of one value, items of one list), from gentle to harsh.
_CUTS = ((4000, 1000), (1000, 400), (200, 200), (100, 100), (100, 40), (60, 16), (40, 4))
_USERS_DATA = frozenset({"args", "result"})
_CODE_SHARE = 20

_to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def tool_result(data: dict[str, Any], *, is_error: bool = False, images: Sequence[Image] = ()) -> CallToolResult:
    content: list[ContentBlock] = [TextContent(text=_to_json(data))]
    content += [ImageContent(data=image.data, mime_type=image.mime_type) for image in images]
    return CallToolResult(content=content, structured_content=data, is_error=is_error)


def reply_result(reply: Reply) -> CallToolResult:
    return tool_result(reply.camel(), is_error=reply.status == "error", images=reply.images)


def within_output_limit(record: dict[str, Any]) -> dict[str, Any]:
    """`record`, with long values and the middles of long lists cut as little as will do. `omitted` counts the items."""
    fitted = record
    for chars, items in _CUTS:
        if len(_to_json(fitted)) <= OUTPUT_CHARS:
            break
        cutter = _Cutter(chars, items)
        fitted = cutter.cut("", record)
        fitted["omitted"] = dict(cutter.omitted)
        fitted["next"] = "This reply was cut to fit. `dagfuse traces` and the dashboard show all of it."
    return fitted


class _Cutter:
    def __init__(self, chars: int, items: int) -> None:
        self._chars = chars
        self._items = items
        self.omitted: Counter[str] = Counter()

    def cut(self, key: str, value: Any) -> Any:
        if isinstance(value, str):
            return _shortened(value, self._chars * (_CODE_SHARE if key == "code" else 1))
        if key in _USERS_DATA:
            text = _to_json(value)
            return value if len(text) <= self._chars else _shortened(text, self._chars)
        if isinstance(value, dict):
            return {name: self.cut(name, item) for name, item in value.items()}
        if isinstance(value, list):
            if len(value) > self._items:
                self.omitted[key] += len(value) - self._items
                value = value[: self._items // 2] + value[-self._items // 2 :]
            return [self.cut(key, item) for item in value]
        return value


def _shortened(text: str, chars: int) -> str:
    return text if len(text) <= chars else text[:chars] + "…"
