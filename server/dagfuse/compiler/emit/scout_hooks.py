"""Hooks for what a proxy cannot see: `typeof`, `switch`, comparing, arithmetic, and taking a list apart."""

from dagfuse.compiler.build.program import Program
from dagfuse.compiler.emit.splice import Rank, Wrappers
from dagfuse.compiler.parse.syntax import Syntax, field, parse_javascript

_COMPARISONS = ("===", "!==", "==", "!=")
_ARITHMETIC = ("+", "-", "*", "/")
_TEXTS = ("string", "template_string")
# V8's parser recurses on nested calls, and not on a chain of operators.
_DEEPEST = 100


def watch_tests(program: Program, wrappers: Wrappers) -> None:
    text, hook = program.origin.javascript, program.hook
    root, _ = parse_javascript(text)

    def wrap(node: Syntax, rank: Rank, before: str, after: str) -> None:
        wrappers.wrap(node.start_byte, node.end_byte, rank, f" {hook}.{before}", after)

    def typed(node: Syntax) -> str:
        return text[node.start_byte : node.end_byte]

    pending = [] if root.has_error else [(root, 0)]
    while pending:
        node, depth = pending.pop()
        pending += ((child, depth + (node.type == "binary_expression")) for child in node.named_children)
        if node.type == "switch_statement":
            wrap(field(node, "value").named_children[-1], Rank.OPERAND, "likeness((", "))")
        elif node.type == "unary_expression" and field(node, "operator").type == "typeof":
            operand = field(node, "argument")
            if (name := typed(operand).strip("() ")).isidentifier():  # it may be undeclared, which only typeof allows
                wrap(node, Rank.VALUE, "pass(", f'==="object"?typeof {hook}.likeness({name}):typeof {name})')
            else:
                wrap(operand, Rank.OPERAND, "likeness(", ")")
        elif node.type == "unary_expression" and field(node, "operator").type == "+":
            operand = field(node, "argument")
            wrap(node, Rank.VALUE, 'operators["unary +"](', ")")
            wrappers.wrap(operand.start_byte, operand.end_byte, Rank.OPERAND, "0,", "")
        elif node.type == "variable_declarator" and (value := node.child_by_field_name("value")):
            pattern = field(node, "name")
            types = [child.type for child in pattern.children]
            if pattern.type == "array_pattern" and "rest_pattern" not in types:
                wrap(value, Rank.MARK, "firstItems(", f",{types.count(',') + 1})")
        elif node.type == "binary_expression" and depth < _DEEPEST:
            left, operator, right = field(node, "left"), field(node, "operator").type, field(node, "right")
            if operator in _COMPARISONS or (operator in _ARITHMETIC and {left.type, right.type}.isdisjoint(_TEXTS)):
                # Nothing can be taken out of a program, so `a + b` becomes `operators["+"](a, 0 + 0, b)`.
                wrap(node, Rank.VALUE, f'operators["{operator}"](', ")")
                wrappers.wrap(left.start_byte, left.end_byte, Rank.OPERAND, "", ",0")
                wrappers.wrap(right.start_byte, right.end_byte, Rank.OPERAND, "0,", "")
