"""Walks a program in evaluation order and records its structure.

This class holds the state of the walk. What each kind of syntax does to it is in statements.py, expressions.py,
chains.py and loops.py.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from enum import Enum, auto

from dagfuse.compiler.build.flow import FAN_IN, Barrier, Flow, Sources, distinct, merged
from dagfuse.compiler.build.nodes import CallNode, Invocation, Kind, Node, OperationNode
from dagfuse.compiler.parse.origin import Origin
from dagfuse.compiler.parse.syntax import LITERALS, Syntax, field, parts
from dagfuse.compiler.resolve.aliases import Aliases
from dagfuse.compiler.resolve.clock import clock_readings
from dagfuse.compiler.resolve.effects import spread_effects
from dagfuse.compiler.resolve.ending import Ending
from dagfuse.compiler.resolve.scopes import Names
from dagfuse.compiler.resolve.symbols import Effect, Function, Symbol, bound_names

MAX_DEPTH = 64
"""Deeper syntax runs unplanned. That bounds both Python's stack and the nesting of hooks."""

_INERT = LITERALS | {"property_identifier", "string_fragment", "comment"}


class Use(Enum):
    """What becomes of an expression's value."""

    OPERAND = auto()
    KEPT = auto()  # bound or returned
    DISCARDED = auto()
    REFERENCE = auto()  # assigned to, deleted or called: wrapping it would change its meaning


Rule = Callable[["StaticStructureBuilder", Syntax, Use], Sources]


class StaticStructureBuilder:
    def __init__(self, origin: Origin, names: Names, ending: Ending, rules: Mapping[str, Rule]) -> None:
        self.origin, self.names, self.ending, self._rules = origin, names, ending, rules
        self.text = origin.javascript
        self.flow = Flow()
        self.tools = Aliases(names, {"mcp": ()})
        self.clock_readings = clock_readings(names)
        spread_effects(names, self.tools, self.clock_readings)
        self.has_loose_effects = False
        """A function with effects has been handed on, so any unknown call may run it."""
        self.quiet = 0
        """Above zero where only tool calls are nodes."""
        self.via: Invocation | None = None
        self.used: dict[Symbol, None] = {}
        """The variables that the current loop has used."""
        self.tool_promises: set[int] = set()
        """Ids of the expressions that wait for tool calls and nothing else."""
        self.statements: dict[int, int] = {}
        """Where the expression of each expression statement ends, by where it starts."""
        self.labels: list[Syntax] = []
        self.try_blocks: list[Syntax] = []
        self.handlers: list[Syntax] = []
        """As in `main().catch(handler)`: with the try blocks, all that can see an error of the planned code."""
        self._sources: dict[Symbol, Sources] = {}
        self._depth = 0
        # Helpers that call helpers multiply. Past this many characters of them, their calls are found at run time.
        self._expansion_budget = 20_000 + 20 * len(self.text)

    def visit(self, node: Syntax, use: Use = Use.OPERAND) -> Sources:
        kind = node.type
        if kind in _INERT:
            return ()
        if self._depth >= MAX_DEPTH:
            return self.unplanned()
        self._depth += 1
        rule = self._rules.get(kind)
        sources = rule(self, node, use) if rule else self.visit_all(node.named_children)
        self._depth -= 1
        return sources

    def visit_all(self, nodes: Sequence[Syntax], use: Use = Use.OPERAND) -> Sources:
        sources: list[Node] = []
        for node in nodes:
            sources += self.visit(node, use)
        return distinct(sources) if len(sources) > 1 else tuple(sources)

    def visit_quietly(self, node: Syntax | None, use: Use = Use.OPERAND) -> Sources:
        self.quiet += 1
        sources = self.visit(node, use) if node else ()
        self.quiet -= 1
        return sources

    def unplanned(self) -> Sources:
        self.flow.leave(Barrier.UNPLANNED)
        self.flow.exits += 1
        self.flow.wait()
        return ()

    @property
    def progress(self) -> int:
        """Moves when an operand holds something that its operation's hook must come after."""
        return self.flow.suspensions if self.flow.loop else self.flow.moment

    def operation(self, name: str, syntax: Syntax, inputs: Sources, begins_after: Syntax | None) -> OperationNode:
        node = OperationNode("operation", self.origin, syntax.start_byte, syntax.end_byte, f"code:{name}", inputs)
        node.syntax, node.begins_after = syntax, begins_after
        self.flow.add_operation(node)
        return node

    def step(self, kind: Kind, syntax: Syntax, inputs: Sources = (), test: Syntax | None = None) -> Node | None:
        """A decision, a fork or a join, where those are nodes."""
        if self.quiet:
            return None
        condition = self.quote(test) if test else None
        return Node(kind, self.origin, syntax.start_byte, syntax.end_byte, None, inputs, condition=condition)

    def quote(self, first: Syntax, last: Syntax | None = None) -> str:
        """As the user typed it, on one line."""
        typed = self.origin.typed(first.start_byte, (last or first).end_byte, 200)
        return " ".join(map(str.strip, typed.splitlines()))

    def read(self, symbol: Symbol) -> Sources:
        if self.via is None:
            self.used[symbol] = None
        return self._sources.get(symbol, ())

    def write(self, symbol: Symbol, sources: Sources, *, replaces: bool) -> None:
        earlier, loop = self.read(symbol), self.flow.loop
        if loop and symbol.declared_at < loop.start:
            sources = merged(earlier, (*sources, loop))
        elif not replaces:
            sources = merged(earlier, sources)
        self._sources[symbol] = sources[-FAN_IN:]

    def bind(self, pattern: Syntax, sources: Sources, *, declares: bool) -> None:
        """Declares or assigns the targets of a pattern. Its defaults and computed keys are not planned."""
        for target, _ in bound_names(pattern, self.text)[0]:
            if symbol := self.names.symbols.get(target.start_byte):  # the variable, or the one whose property it is
                self.write(symbol, sources, replaces=not target.child_count and (declares or not self.flow.branches))

    def visit_bound(self, pattern: Syntax, value: Syntax) -> Sources:
        """The value that a pattern is given. If nothing then uses that, its calls are there for their effect."""
        first, calls = len(self.flow.nodes), self.flow.calls
        sources = self.visit(value, Use.KEPT)
        if self.flow.calls > calls:
            used = [self.ending.uses(target, self.names) for target, _ in bound_names(pattern, self.text)[0]]
            one_call_each = pattern.type == "array_pattern" and self.flow.calls > calls + 1  # as of `Promise.all`
            if not any(used) or (one_call_each and not all(used)):
                for node in self.flow.nodes[first:]:
                    if isinstance(node, CallNode):
                        node.discarded = True
        return sources

    def plan_body(self, function: Function, arguments: Sources) -> Sources:
        for parameter in function.parameters:
            self.bind(parameter, arguments, declares=True)
        body = field(function.syntax, "body")
        return self.visit_all(parts(body)) if body.type == "statement_block" else self.visit(body, Use.KEPT)

    def run_function(
        self, function: Function, arguments: Sources = (), call: Syntax | None = None, use: Use | None = None
    ) -> Sources:
        """Its tool calls stand here. `use` is None if it is not called here, but handed to what may call it."""
        if function is self.ending.planned_entry:
            return self.plan_body(function, arguments) if use else ()
        flow, sources = self.flow, arguments
        if use is None and call is None and function.effects:
            self.has_loose_effects = True
        for symbol in function.uses:
            sources = merged(sources, self.read(symbol))[-FAN_IN:]
        if Effect.CALLS_TOOLS in function.effects:
            sources = self._expand(function, arguments, call, use) or sources
        for symbol in function.changes:
            self.write(symbol, sources, replaces=False)
        if Effect.THROWS in function.effects:
            flow.leave(Barrier.THROW)
        elif Effect.SETS_TIMERS in function.effects:
            flow.barriers.append(Barrier.TIMER)
        elif Effect.READS_CLOCK in function.effects:
            flow.barriers.append(Barrier.CLOCK)
        return sources

    def _expand(self, function: Function, arguments: Sources, call: Syntax | None, use: Use | None) -> Sources:
        flow, outer, size = self.flow, self.via, function.syntax.end_byte - function.syntax.start_byte
        if size > self._expansion_budget or (outer and any(run.function is function for run in outer.chain())):
            flow.barriers.append(Barrier.FUNCTION)
            return ()
        self._expansion_budget -= size
        called = use is not None and not function.is_generator
        transparent = called and call is not None and use is not Use.DISCARDED
        first = len(flow.nodes)
        self.via = Invocation(function, call, outer, flow.moment, len(flow.barriers), first)
        self.quiet += 1
        with flow.in_function(called=called, transparent=transparent):
            self.plan_body(function, arguments)
        self.quiet -= 1
        self.via = outer
        if transparent and call and len(flow.nodes) > first:
            self.tool_promises.add(call.id)
        else:
            flow.barriers.append(Barrier.FUNCTION)
        return tuple(flow.nodes[max(first, len(flow.nodes) - FAN_IN) :])
