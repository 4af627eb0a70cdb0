"""An allowance in plain words. No I/O."""

from collections.abc import Sequence
from typing import Any

from dagfuse.models.rule import AllowanceRule
from dagfuse.policy.globs import has_wildcard
from dagfuse.questions import printable, shown


def allowance_text(allowance: Sequence[AllowanceRule]) -> list[str]:
    """A sentence for each rule, to follow "Each run may"."""
    return [_rule_text(rule) for rule in allowance] or ["make only the calls that your own rules allow."]


def _rule_text(rule: AllowanceRule) -> str:
    tool = f"any tool that matches {rule.tool}" if has_wildcard(rule.tool) else rule.tool
    times = {None: "any number of times", 1: "once"}.get(rule.per_run) or f"up to {rule.per_run:,} times"
    if not rule.args:
        return printable(f"call {tool} {times}, with any arguments.")
    conditions = " and ".join(f"{name} {_pattern_text(pattern)}" for name, pattern in rule.args.items())
    return printable(f"call {tool} {times}, if {conditions}. Any other argument may be anything.")


def _pattern_text(pattern: Any) -> str:
    match pattern:
        case [only]:
            return _pattern_text(only)
        case list() if all(isinstance(choice, str) and not has_wildcard(choice) for choice in pattern):
            return f"is one of {', '.join(shown(choice, whole=True) for choice in pattern)}"
        case list():
            return f"({' or '.join(map(_pattern_text, pattern))})"
        case str() if has_wildcard(pattern):
            return f"matches {shown(pattern, whole=True)}"
        case {"under": folder}:
            return f"is in the folder {shown(folder, whole=True)}"
        case {"equals": value}:
            return f"is {shown(value, whole=True)}"
        case {"min": low, "max": high}:
            return f"is from {low} to {high}"
        case {"min": low}:
            return f"is at least {low}"
        case {"max": high}:
            return f"is at most {high}"
    return f"is {shown(pattern, whole=True)}"
