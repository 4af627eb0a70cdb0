"""JavaScript peers send half an emoji when they cut a string, and the MCP SDK would refuse the whole message."""

import re

_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F]")
# An escaped backslash and a whole pair are matched first, so that the group is only ever a lone half.
_ESCAPES = re.compile(rb"\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(\\ud[89a-f][0-9a-f]{2})", re.IGNORECASE)


def without_lone_surrogates(body: bytes) -> bytes:
    """JSON text, with U+FFFD in place of each."""
    if not _SURROGATE.search(body):
        return body
    return _ESCAPES.sub(lambda found: rb"\ufffd" if found[1] else found[0], body)
