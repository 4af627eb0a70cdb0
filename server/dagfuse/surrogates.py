"""Lone surrogates: JavaScript leaves half an emoji when it cuts a string, and UTF-8 cannot carry that."""

import re

_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F]")
# An escaped backslash and a whole pair are matched first, so that the group is only ever a lone half.
_ESCAPES = re.compile(rb"\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(\\ud[89a-f][0-9a-f]{2})", re.IGNORECASE)


def well_formed(text: str) -> str:
    """With U+FFFD in place of each."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def well_formed_json(body: bytes) -> bytes:
    """The same for JSON that is yet to be parsed, where they are escapes. The MCP SDK would refuse all of it."""
    if not _SURROGATE.search(body):
        return body
    return _ESCAPES.sub(lambda found: rb"\ufffd" if found[1] else found[0], body)
