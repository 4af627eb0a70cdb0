"""JSON as servers write it. What orjson cannot keep (long integers, lone surrogates) the standard library does."""

import json
import math
from typing import Any

import orjson

Object = dict[str, Any]

# orjson turns an integer past 64 bits into a float. Blanking the digits finds one far sooner than a regex does.
_BLANK_DIGITS = bytes.maketrans(b"123456789", b"000000000")
_PAST_64_BITS = (b"0" * 20, b"-" + b"0" * 19)


def parse(data: bytes, *, lenient: bool = False) -> Any:
    """Raises ValueError. `lenient` also takes bytes that are not UTF-8, and NaN and Infinity, which become null."""
    blanked = data.translate(_BLANK_DIGITS)
    if not any(digits in blanked for digits in _PAST_64_BITS):
        try:
            return orjson.loads(data)
        except orjson.JSONDecodeError:
            pass
    try:
        return json.loads(
            data.decode(errors="replace" if lenient else "strict"),
            parse_float=_finite,
            parse_constant=_finite if lenient else int,
        )
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def dump(value: Any) -> bytes:
    try:
        return orjson.dumps(value)
    except orjson.JSONEncodeError:
        return json.dumps(value, separators=(",", ":")).encode()


def object_at(parent: Object, key: str) -> Object:
    """The object under `key`, or an empty one if the server put anything else there."""
    value = parent.get(key)
    return value if isinstance(value, dict) else {}


def objects_at(parent: Object, key: str) -> list[Object]:
    value = parent.get(key)
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def well_formed(text: str) -> str:
    return text.encode(errors="replace").decode()


def _finite(literal: str) -> float | None:
    number = float(literal)
    return number if math.isfinite(number) else None
