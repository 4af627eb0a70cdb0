"""How large a request may be, on either transport."""

from dagfuse.config.sections import LimitsConfig


def max_request_bytes(limits: LimitsConfig) -> int:
    """Room for large `args`, and for code well past its limit, which deserves the engine's own refusal."""
    return 32 * 2**20 + 8 * limits.code_bytes
