"""The ways by which control can leave a statement early, but for a throw."""

from dagfuse.compiler.parse.syntax import LOOPS, Syntax, field, text_of

Jump = tuple[str, str | None]
"""`return`, `break` or `continue`, and its label."""

_HOLD_STATEMENTS = ("_statement", "_clause", "statement_block", "switch_body", "switch_case", "switch_default")


def jumps_out_of(node: Syntax, text: str) -> set[Jump]:
    kind = node.type
    if kind in ("return_statement", "break_statement", "continue_statement"):
        label = node.child_by_field_name("label")
        return {(kind.removesuffix("_statement"), label and text_of(label, text))}
    if not kind.endswith(_HOLD_STATEMENTS):
        return set()
    jumps = {jump for child in node.named_children for jump in jumps_out_of(child, text)}
    if kind == "labeled_statement":
        return {jump for jump in jumps if jump[1] != text_of(field(node, "label"), text)}
    if kind in LOOPS:
        return jumps - {("break", None), ("continue", None)}
    return jumps - {("break", None)} if kind == "switch_statement" else jumps
