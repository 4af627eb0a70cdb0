"""A call of a capability, as a line to paste into a program."""

from dagfuse.compiler.saved.literals import write_literal
from dagfuse.models.capability import Capability, Parameter
from dagfuse.upstream import call_text

_LONGEST_DEFAULT = 200


def call_to_paste(capability: Capability) -> str:
    """It runs as it stands: a parameter has its default, or else comes from the caller's `args`."""
    members = ", ".join(filter(None, map(_member, capability.parameters)))
    return f"await {call_text(capability.namespace, capability.action)}({members and f'{{ {members} }}'})"


def _member(parameter: Parameter) -> str | None:
    """A long default is left out, which comes to the same."""
    name = parameter.name
    if name.isascii() and name.isidentifier() and name != "__proto__":
        key, value = name, f"args.{name}"
    else:
        key = f"[{write_literal(name)}]"
        value = f"args{key}"
    if parameter.constant and not parameter.required:
        value = write_literal(parameter.default)
        if len(value) > _LONGEST_DEFAULT:
            return None
    return f"{key}: {value}"
