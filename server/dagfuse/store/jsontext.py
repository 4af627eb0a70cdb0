"""JSON and text as PostgreSQL takes them: it refuses NUL, lone surrogates and NaN."""

import json
import math
import re
from typing import Any

from dagfuse.gc_pause import gc_paused

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_DEEPEST = 100
_LONGEST_INTEGER = 4000  # Python refuses to convert much more.
_HUGE = 10**_LONGEST_INTEGER


def storable_text(text: str) -> str:
    """Of the same length, so that positions in it hold."""
    return text if text.isascii() and "\0" not in text else _UNSTORABLE.sub("\ufffd", text)


def storable(value: Any, depth: int = 0) -> Any:
    match value:
        case str():
            return storable_text(value)
        case None | bool():
            return value
        case int():
            return value if abs(value) < _HUGE else f"[an integer of {value.bit_length()} bits]"
        case float():
            return value if math.isfinite(value) else None
        case dict() | list() | tuple() if depth >= _DEEPEST:
            return "[nested too deeply]"
        case dict():
            return {storable_text(str(key)): storable(item, depth + 1) for key, item in value.items()}
        case list() | tuple():
            return [storable(item, depth + 1) for item in value]
        case _:
            return storable_text(str(value))


def dump_json(value: Any) -> str:
    return json.dumps(storable(value), ensure_ascii=False, separators=(",", ":"))


def _integer(digits: str) -> int | str:
    return int(digits) if len(digits) <= _LONGEST_INTEGER else digits


@gc_paused()
def load_json(text: str) -> Any:
    """Large integers keep their digits."""
    try:
        return json.loads(text)
    except ValueError:
        return json.loads(text, parse_int=_integer)
