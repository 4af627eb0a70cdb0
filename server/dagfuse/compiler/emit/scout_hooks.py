"""Hooks for the tests that a proxy cannot see: `typeof`, `switch`, and comparing with a literal."""

from dagfuse.compiler.build.program import Program
from dagfuse.compiler.emit.splice import Rank, Wrappers
from dagfuse.compiler.parse.syntax import Syntax, field, parse_javascript

_COMPARISONS = ("===", "!==", "==", "!=")
_COMPARED_LITERALS = ("string", "number", "true", "false")


def watch_tests(program: Program, wrappers: Wrappers) -> None:
    text, hook = program.origin.javascript, program.hook
    root, _ = parse_javascript(text)

    def wrap(node: Syntax, rank: Rank, before: str, after: str) -> None:
        wrappers.wrap(node.start_byte, node.end_byte, rank, f" {hook}.{before}", after)

    def typed(node: Syntax) -> str:
        return text[node.start_byte : node.end_byte]

    pending = [] if root.has_error else [root]
    while pending:
        node = pending.pop()
        pending += node.named_children
        if node.type == "switch_statement":
            wrap(field(node, "value").named_children[-1], Rank.OPERAND, "likeness((", "))")
        elif node.type == "unary_expression" and field(node, "operator").type == "typeof":
            operand = field(node, "argument")
            if (name := typed(operand).strip("() ")).isidentifier():  # it may be undeclared, which only typeof allows
                wrap(node, Rank.VALUE, "pass(", f'==="object"?typeof {hook}.likeness({name}):typeof {name})')
            else:
                wrap(operand, Rank.OPERAND, "likeness(", ")")
        elif node.type == "binary_expression" and field(node, "operator").type in _COMPARISONS:
            left, right = field(node, "left"), field(node, "right")
            for value, literal in ((left, right), (right, left)):
                if literal.type in _COMPARED_LITERALS and "\n" not in typed(literal):
                    wrap(value, Rank.OPERAND, "compared(", f",{typed(literal)})")
