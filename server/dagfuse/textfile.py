"""Text files as people save them."""

import json

import chardet

_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")


def decode_text(data: bytes) -> str:
    """The text without its byte order mark. Never fails: bytes that mean nothing become U+FFFD."""
    return data.decode(encoding_of(data), errors="replace")


def encoding_of(data: bytes) -> str:
    """chardet names none for a few characters of UTF-16 with no mark, such as `{}`, which JSON's own rule reads."""
    found = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS, compat_names=False)
    return found["encoding"] or json.detect_encoding(data)
