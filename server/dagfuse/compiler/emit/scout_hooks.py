"""Hooks for what a proxy cannot see: `typeof`, `switch`, conditions, comparing, arithmetic, and taking a list apart."""

from dagfuse.compiler.build.program import Program
from dagfuse.compiler.emit.splice import Rank, Wrappers
from dagfuse.compiler.parse.syntax import Syntax, field, parse_javascript

_COMPARISONS = ("===", "!==", "==", "!=", "<", "<=", ">", ">=")
_ARITHMETIC = ("+", "-", "*", "/")
_BRANCHES = ("if_statement", "while_statement", "do_statement", "for_statement", "ternary_expression")
_VALUES = ("identifier", "member_expression", "subscript_expression", "call_expression", "await_expression")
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

    def watch_truth(condition: Syntax | None) -> None:
        parts = [condition] if condition else []
        while parts:
            part = parts.pop()
            if part.type in _VALUES:
                wrap(part, Rank.OPERAND, "truth(", ")")
            elif part.type == "parenthesized_expression" or _operator(part) in ("&&", "||"):
                parts += part.named_children

    pending = [] if root.has_error else [(root, 0)]
    while pending:
        node, depth = pending.pop()
        pending += ((child, depth + (node.type == "binary_expression")) for child in node.named_children)
        if node.type == "switch_statement":
            wrap(field(node, "value").named_children[-1], Rank.OPERAND, "likeness((", "))")
        elif node.type in _BRANCHES:
            watch_truth(node.child_by_field_name("condition"))
            if node.type == "if_statement" and _throws(field(node, "consequence")):
                condition = field(node, "condition")
                wrappers.wrap(condition.start_byte, condition.end_byte, Rank.RESULT, f"({hook}.throws(", "))")
        elif _operator(node) == "!":
            watch_truth(field(node, "argument"))
        elif _operator(node) == "typeof":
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


def _operator(node: Syntax) -> str | None:
    return field(node, "operator").type if node.type in ("unary_expression", "binary_expression") else None


def _throws(statement: Syntax) -> bool:
    return any(one.type == "throw_statement" for one in (statement, *statement.named_children))
