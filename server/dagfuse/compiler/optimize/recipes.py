"""Recipes: JavaScript that works out a later call's arguments early, and cannot run any of the user's code.

A recipe is the arguments' own text, with each step that could reach a getter, a proxy or a `toString` put through a
guard (sandbox/hooks/guards.ts) that throws instead. A recipe that throws only means that the read is not sent early.
"""

import json
from bisect import bisect_left
from collections.abc import Callable, Mapping

from dagfuse.compiler.build.nodes import CallNode, Invocation
from dagfuse.compiler.build.program import Program
from dagfuse.compiler.operations import SHORT_CIRCUITS
from dagfuse.compiler.parse.syntax import LITERALS, Syntax, field, link_key, parts, text_of
from dagfuse.compiler.resolve.symbols import Keys, Symbol, bound_names

_MAX_STEPS = 400
_MAX_DEPTH = 40
_PURE_FUNCTIONS = frozenset({"String", "Number", "parseInt", "parseFloat", "encodeURIComponent", "encodeURI"})
_PURE_METHODS = frozenset(
    {"trim", "toLowerCase", "toUpperCase", "slice", "substring", "padStart", "padEnd", "toString", "toFixed", "join"}
)
_PURE_MATH = frozenset({"abs", "ceil", "floor", "max", "min", "round", "trunc"})


class DoubtError(Exception):
    """The arguments cannot be worked out early. The message says why."""


class Recipe:
    """For the arguments of `call`, which nothing may change `during` those moments.

    It is evaluated inside `home`, or outside any helper. Variables that do not exist there yet, as those of a helper
    still to be called, are replaced by what they will be given. `item` holds a loop's own variables.
    """

    def __init__(
        self, program: Program, call: CallNode, during: range, home: Invocation | None, item: Mapping[Symbol, Keys]
    ) -> None:
        self._program, self._during, self._item, self._moment = program, during, item, call.moment
        self._helpers = call.via.chain() if call.via and call.via is not home else []
        self._text, self._guard = program.origin.javascript, f"{program.hook}.guard"
        self._steps = self._depth = 0
        self.uses_item = False
        assert call.syntax
        values = ",".join(map(self._write, parts(field(call.syntax, "arguments"))))
        self.code = f"({program.hook}item)=>[{values}]"

    def _write(self, node: Syntax) -> str:
        if node.type in LITERALS:
            return text_of(node, self._text)
        self._steps += 1
        self._depth += 1
        if self._steps > _MAX_STEPS or self._depth > _MAX_DEPTH:
            raise DoubtError("its arguments are too involved to work out early")
        code = _WRITERS.get(node.type, Recipe._refuse)(self, node)
        self._depth -= 1
        return code

    def _refuse(self, node: Syntax) -> str:
        if self._text.startswith("await", node.start_byte):
            raise DoubtError("its arguments need a result that has not come yet")
        raise DoubtError("working out its arguments would run the program's own code")

    def _primitive(self, node: Syntax) -> str:
        return f"{self._guard}.primitive({self._write(node)})"

    def _follow(self, code: str, keys: Keys, symbol: Symbol) -> str:
        for key in keys:
            if key is None:
                raise DoubtError(f"its arguments use {symbol.name}, which is not known yet")
            code = f"{self._guard}.get({code},{json.dumps(key)})"
        return code

    def _changes(self, symbol: Symbol, during: range) -> int:
        moments = self._program.changes.get(symbol, ())
        return bisect_left(moments, during.stop) - bisect_left(moments, during.start)

    def _local(self, symbol: Symbol, helper: Invocation) -> str:
        value, keys = symbol.value, symbol.keys
        given = parts(field(helper.call, "arguments")) if helper.call else []
        for parameter, argument in zip(helper.function.parameters, given, strict=False):
            if argument.type == "spread_element":
                break
            if any(name.start_byte == symbol.declared_at for name, _ in bound_names(parameter, self._text)[0]):
                value = argument
        if value is None or symbol.reassigned or self._changes(symbol, range(helper.moment, self._moment)) != 1:
            raise DoubtError(f"its arguments use {symbol.name}, which is not known yet")
        return self._follow(f"({self._write(value)})", keys, symbol)

    def _variable(self, node: Syntax) -> str:
        symbol = self._program.symbols[node.start_byte]
        for helper in self._helpers:
            if symbol.scope and symbol.scope.function is helper.function:
                return self._local(symbol, helper)
        changes = self._changes(symbol, self._during)
        if symbol in self._item and changes == 1:
            self.uses_item = True
            return self._follow(f"{self._program.hook}item", self._item[symbol], symbol)
        is_new = changes == 1 and not self._changes(symbol, range(self._during.start))
        if is_new and symbol.value and not symbol.reassigned:
            return self._follow(f"({self._write(symbol.value)})", symbol.keys, symbol)  # declared in between
        if changes:
            raise DoubtError(f"its arguments use {symbol.name}, which may change in between")
        if symbol.scope is None and symbol.name != "args" and symbol not in self._program.changes:
            self._refuse(node)
        return symbol.name if symbol.scope else f"{self._guard}.global({json.dumps(symbol.name)})"

    def _member(self, node: Syntax) -> str:
        holder = self._write(node.children[0])
        if node.child_by_field_name("optional_chain"):
            holder = f"({holder})??{{}}"
        if node.type == "subscript_expression":
            return f"{self._guard}.get({holder},{self._primitive(field(node, 'index'))})"
        return f"{self._guard}.get({holder},{json.dumps(link_key(node, self._text))})"

    def _template(self, node: Syntax) -> str:
        code, done = "", node.start_byte
        for part in node.named_children:
            if part.type == "template_substitution":
                code += f"{self._text[done : part.start_byte]}${{{self._primitive(parts(part)[0])}}}"
                done = part.end_byte
        return code + self._text[done : node.end_byte]

    def _object(self, node: Syntax) -> str:
        return f"{{{','.join(map(self._entry, parts(node)))}}}"

    def _entry(self, node: Syntax) -> str:
        if node.type == "shorthand_property_identifier":
            return f"{text_of(node, self._text)}:{self._variable(node)}"
        if node.type == "spread_element":
            return f"...{self._guard}.data({self._write(parts(node)[0])})"
        if node.type != "pair":
            return self._refuse(node)
        key = field(node, "key")
        name = (
            f"[{self._primitive(parts(key)[0])}]" if key.type == "computed_property_name" else text_of(key, self._text)
        )
        return f"{name}:{self._write(field(node, 'value'))}"

    def _array(self, node: Syntax) -> str:
        return f"[{','.join(map(self._write, parts(node)))}]"

    def _parenthesized(self, node: Syntax) -> str:
        return f"({self._write(parts(node)[0])})"

    def _binary(self, node: Syntax) -> str:
        operator = field(node, "operator").type
        operand = self._write if operator in SHORT_CIRCUITS else self._primitive
        return f"({operand(field(node, 'left'))} {operator} {operand(field(node, 'right'))})"

    def _unary(self, node: Syntax) -> str:
        operator, operand = node.children[0].type, field(node, "argument")
        if operator not in ("!", "-", "+", "~"):
            return self._refuse(node)
        return f"({operator}{self._write(operand) if operator == '!' else self._primitive(operand)})"

    def _ternary(self, node: Syntax) -> str:
        return "({}?{}:{})".format(*map(self._write, parts(node)))

    def _global_name(self, node: Syntax) -> str | None:
        symbol = self._program.symbols.get(node.start_byte) if node.type == "identifier" else None
        return symbol.name if symbol and symbol.scope is None and not symbol.reassigned else None

    def _call(self, node: Syntax) -> str:
        callee, arguments = node.children[0], field(node, "arguments")
        name, receiver = self._global_name(callee), "undefined"
        known = name in _PURE_FUNCTIONS
        if callee.type == "member_expression":
            name, holder = link_key(callee, self._text), callee.children[0]
            known = name in _PURE_MATH and self._global_name(holder) == "Math"
            if name in _PURE_METHODS:
                known, receiver = True, self._write(holder)
        if not known or arguments.type != "arguments":
            return self._refuse(node)
        return f"{self._guard}.call({json.dumps(name)},{receiver},[{','.join(map(self._primitive, parts(arguments)))}])"


_WRITERS: dict[str, Callable[[Recipe, Syntax], str]] = {
    "identifier": Recipe._variable,
    "member_expression": Recipe._member,
    "subscript_expression": Recipe._member,
    "template_string": Recipe._template,
    "object": Recipe._object,
    "array": Recipe._array,
    "parenthesized_expression": Recipe._parenthesized,
    "binary_expression": Recipe._binary,
    "unary_expression": Recipe._unary,
    "ternary_expression": Recipe._ternary,
    "call_expression": Recipe._call,
}
