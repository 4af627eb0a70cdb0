"""What a question puts to a person: the calls that they see, and the grants that a yes gives."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from dagfuse.engine.calls.checking import CheckedCall
from dagfuse.engine.journal.call import Call
from dagfuse.engine.journal.entries import Readings
from dagfuse.engine.journal.grants import Grant
from dagfuse.models.approval import AskedCall, ForetoldFailure
from dagfuse.upstream import Target, argument_warnings


@dataclass(slots=True)
class Proposal:
    calls: list[AskedCall]
    grants: list[Grant]
    notes: list[str] = field(default_factory=list)
    layer: int | None = None
    complete: bool = False
    failure: ForetoldFailure | None = None
    leftover: Sequence[Call] = ()
    """The writes that are left over when the first new one of these would leave."""
    pinned: Sequence[tuple[str, Readings]] = ()


def exact_grant(one: CheckedCall) -> Grant:
    return Grant("again" if one.repeats else "call", *one.key)


def asked_call(one: CheckedCall, args: dict[str, Any], unknown_args: Sequence[str] = ()) -> AskedCall:
    assert isinstance(one.found, Target)
    known = {name: value for name, value in args.items() if name not in unknown_args or not _is_placeholder(value)}
    warnings = argument_warnings(one.found.tool, known, is_write=one.kind == "write")
    if one.decision.message:
        warnings.append(one.decision.message)
    earlier = one.repeats
    return AskedCall(
        tool=one.found.tool.id,
        args=args,
        unknown_args=list(unknown_args) or None,
        in_doubt=(earlier is not None and earlier.outcome == "unknown") or None,
        again=(earlier is not None and earlier.outcome != "unknown") or None,
        warnings=warnings or None,
    )


def leftover_call(call: Call) -> AskedCall:
    """Arguments that were too many to hold in memory are shown as their preview."""
    args = call.made.args if isinstance(call.made.args, dict) else call.args_preview
    return AskedCall(tool=call.tool, args=args, in_doubt=call.outcome == "unknown" or None)


def _is_placeholder(value: Any) -> bool:
    """Its type is not known yet. In a longer text, the rest can still be checked."""
    return not isinstance(value, str) or (value.startswith("‹") and value.endswith("›"))
