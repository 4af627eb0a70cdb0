"""What both transports do to a request's bytes before the SDK parses them."""

import re

from dagfuse.config.sections import LimitsConfig

_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F]")
# An escaped backslash and a whole pair are matched first, so that the group is only ever a lone half.
_ESCAPES = re.compile(rb"\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(\\ud[89a-f][0-9a-f]{2})", re.IGNORECASE)


def max_request_bytes(limits: LimitsConfig) -> int:
    """Room for large `args`, and for code well past its limit, which deserves the engine's own refusal."""
    return 32 * 2**20 + 8 * limits.code_bytes


def without_lone_surrogates(body: bytes) -> bytes:
    """JavaScript clients send half an emoji when they cut a string, and the SDK would refuse the whole request."""
    if not _SURROGATE.search(body):
        return body
    return _ESCAPES.sub(lambda found: rb"\ufffd" if found[1] else found[0], body)
