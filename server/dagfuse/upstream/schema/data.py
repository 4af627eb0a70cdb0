"""Data from text that holds some: JSON, or a Python literal such as `str(rows)` gives."""

import ast
import base64
import math
import re
import warnings
from typing import Any

from dagfuse.jsontext import parse

# Python's parser holds up the event loop, and needs some hundred times the text's size.
_LONGEST_LITERAL = 1_000_000
_LONGEST_SAMPLE = 20_000
_RECORD_START = re.compile(r"""[\[\s]{0,100}\{\s{0,100}["']""")
_BLOCK_END = re.compile(r"(?<=[\]}])\n(?=[\[{])")
_LITERAL_START = re.compile(r"""[\[{('"]|(?:None|True|False)$""")


def parse_data(text: str) -> Any:
    """Raises ValueError, whose message says what the text is."""
    text = text.removeprefix("\ufeff").strip()
    try:
        return parse(text.encode(errors="replace"))
    except ValueError:
        if not _LITERAL_START.match(text):
            raise ValueError("neither JSON nor a Python literal") from None
    if len(text) > _LONGEST_LITERAL:
        raise ValueError(f"not JSON, and a Python literal is read only up to {_LONGEST_LITERAL:,} characters")
    try:
        with warnings.catch_warnings(action="ignore"):  # about its escapes
            return _as_json(ast.literal_eval(text))
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        raise ValueError("neither JSON nor a Python literal") from None


def _as_json(value: object) -> Any:
    match value:
        case dict():
            return {key if isinstance(key, str) else str(key): _as_json(item) for key, item in value.items()}
        case list() | tuple() | set():
            return [_as_json(item) for item in value]
        case bytes():
            return base64.b64encode(value).decode()
        case float():
            return value if math.isfinite(value) else None
        case str() | int() | None:
            return value
        case _:
            raise TypeError


def holds_data(text: str) -> bool:
    """Whether it is one or more objects or lists in text. Of a long one only the ends are looked at."""
    text = text.removeprefix("\ufeff").strip()
    if not text.startswith(("{", "[")) or not text.endswith(("}", "]")):
        return False
    if len(text) > _LONGEST_SAMPLE:
        return _RECORD_START.match(text) is not None
    try:
        parse_data(_BLOCK_END.split(text, maxsplit=1)[0])
    except ValueError:
        return False
    return True
