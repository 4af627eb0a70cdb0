"""Words what a yes can save for later runs."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from dagfuse.models.rule import LikelyRead, Offer
from dagfuse.questions.values import printable, shown


def word_rule(tool: str, patterns: Mapping[str, Any], free: Sequence[str]) -> str:
    """Never cut: a person must see all that they allow."""
    if not patterns:
        return f"{printable(tool)} with ANY arguments"
    terms = [f"{printable(name)} {_word_pattern(pattern)}" for name, pattern in patterns.items()]
    return f"{printable(tool)} with {', '.join([*terms, *(f'ANY {printable(name)}' for name in free)])}"


def word_read(read: LikelyRead) -> str:
    return printable(f"A guess: {read.reason}. {read.description}".strip())


def word_saved(saved: Offer) -> Iterator[str]:
    yield from (f"Saved: allow {rule.text}." for rule in saved.rules)
    yield from (f"Saved: {printable(read.tool)} only reads." for read in saved.reads)


def _word_pattern(pattern: Any) -> str:
    match pattern:
        case list():
            return " or ".join(map(_word_pattern, pattern))
        case {"under": folder}:
            return f"under {shown(folder, whole=True)}"
        case {"min": low, "max": high}:
            return f"from {low} to {high}"
        case {"equals": value}:
            return f"exactly {shown(value, whole=True)}"
    return shown(pattern, whole=True)
