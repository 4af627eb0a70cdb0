"""From an MCP result to what the program gets."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from dagfuse.jsontext import Object, dump, object_at, objects_at, parse
from dagfuse.redaction import Redactor
from dagfuse.surrogates import well_formed
from dagfuse.upstream.calls.warnings import error_warning, image_warning
from dagfuse.upstream.catalogue.tools import Target, Tool
from dagfuse.upstream.schema.data import parse_data
from dagfuse.upstream.schema.wrappers import is_wrapper

_OPENS_A_CONTAINER = re.compile(r"[ \t\r\n]*[\[{]")
# How a proxy built on the TypeScript SDK passes on that it lost, or gave up on, the server behind it.
_RELAYED_DOUBT = re.compile(r"\bMCP error -32(?:000|001|603)\b")
_ERROR_CHARS = 8_000
_SEARCHED_CHARS = 10_000


@dataclass(slots=True)
class ToolAnswer:
    outcome: Literal["done", "failed", "unknown"]
    """`failed`: the answer shows that nothing took effect. `unknown`: it was sent, and may or may not have."""
    json: str = "null"
    """What the program gets. Text that was JSON already is passed on as the server wrote it, line breaks included."""
    value: Any = None
    error: str | None = None
    """What the program's ToolError says. A call that is done has one too, if `.json` found no data in its answer."""
    code: Any = None
    data: Any = None
    sent: bool = True
    lost: bool = False
    """It failed because the connection went away, which need not be this call's doing."""
    warnings: tuple[str, ...] = ()
    session: str | None = None
    """Differs once the server has begun afresh. None if there was no result, or the server keeps nothing for us."""
    result: Object | None = field(default=None, repr=False)
    """The MCP result, if there was one."""
    late: Callable[[], Awaitable["ToolAnswer | None"]] | None = None
    """Of a write that timed out: waits, for a bounded time, for the answer that the server may yet give."""

    @property
    def error_fields(self) -> Object | None:
        """What the program's ToolError carries beside its message."""
        return {name: value for name, value in (("code", self.code), ("data", self.data)) if value is not None} or None

    @property
    def raw_json(self) -> str | None:
        return None if self.result is None else dump(self.result).decode()


class ResultReader:
    """Reads one server's results."""

    def __init__(self, error_pattern: str | None, redactor: Redactor) -> None:
        self._error_pattern = re.compile(error_pattern) if error_pattern else None
        self._redactor = redactor

    def read(self, target: Target, result: Object, *, is_write: bool) -> ToolAnswer:
        tool = target.tool
        is_error = result.get("isError") is True or self._matches_error_pattern(tool, result)
        if is_error:
            result = self._redactor.without_known(result)
        if target.raw:
            answer = _done(result)
        elif is_error:
            answer = _failure(tool, result)
        else:
            answer = _plain(tool, result)
            answer.warnings = self._warnings(tool, result, answer, is_write)
            if target.form == "json":
                answer = self._as_data(tool, result, answer)
        answer.result = result
        return answer

    def _matches_error_pattern(self, tool: Tool, result: Object) -> bool:
        if self._error_pattern is None or tool.reads_resource:
            return False
        return self._error_pattern.search(_message_of(result)[:_SEARCHED_CHARS]) is not None

    def _warnings(self, tool: Tool, result: Object, plain: ToolAnswer, is_write: bool) -> tuple[str, ...]:
        found = [image_warning(tool, result, plain.json)] if "structuredContent" in result else []
        if is_write and len(plain.json) < _SEARCHED_CHARS:
            shown = plain.value if isinstance(plain.value, str) else plain.json
            found.append(error_warning(tool, plain.value, self._redactor.without_known(shown)))
        return tuple(filter(None, found))

    def _as_data(self, tool: Tool, result: Object, plain: ToolAnswer) -> ToolAnswer:
        try:
            value = _data(tool, result, plain.value)
        except ValueError as error:
            start = self._redactor.without_known(plain.json[:_SEARCHED_CHARS])[:200]
            advice = f"Call it without .json, or with .raw, for the answer as it is. It starts: {start}"
            return replace(plain, error=error_text(f"{tool.id} was carried out, but its answer is {error}. {advice}"))
        return plain if value is plain.value else replace(plain, json=dump(value).decode(), value=value)


def _failure(tool: Tool, result: Object) -> ToolAnswer:
    message = error_text(_message_of(result) or f"{tool.id} failed")
    outcome: Literal["failed", "unknown"] = "unknown" if _RELAYED_DOUBT.search(message) else "failed"
    return ToolAnswer(outcome, error=message, data=result.get("structuredContent"))


def _plain(tool: Tool, result: Object) -> ToolAnswer:
    key = "contents" if tool.reads_resource else "content"
    blocks = objects_at(result, key)
    text = _joined_text(blocks)
    if result.get("structuredContent") is not None:
        return _done(_unwrapped(tool, result, text))
    if not blocks and (stray := result.get(key) or result.get("toolResult")):
        # Not the protocol's form, or that of its first draft. An empty string would pass for the answer.
        return _from_text(stray) if isinstance(stray, str) else _done(stray)
    return _done(blocks) if text is None else _from_text(text)


def _data(tool: Tool, result: Object, plain: Any) -> Any:
    """Raises ValueError. Python servers send a list as one block for each item, and an empty one as no block."""
    blocks = objects_at(result, "contents" if tool.reads_resource else "content")
    if result.get("structuredContent") is not None or (plain and not blocks):
        return parse_data(plain) if isinstance(plain, str) else plain
    texts: list[Any] = [block.get("text", object_at(block, "resource").get("text")) for block in blocks]
    if not all(isinstance(text, str) for text in texts):
        raise ValueError("not text")
    return parse_data(texts[0]) if len(texts) == 1 else [_item(text) for text in texts]


def _item(text: str) -> Any:
    try:
        return parse_data(text)
    except ValueError:  # An item that is a string comes without quotes.
        return text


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
