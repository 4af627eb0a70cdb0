"""What can be learned from a program's text alone, before anything is known of its tools."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from dagfuse.compiler.build import chains, expressions, loops, statements
from dagfuse.compiler.build.builder import StaticStructureBuilder
from dagfuse.compiler.build.flow import Barrier
from dagfuse.compiler.build.nodes import CallNode, CallSite, Node, ToolPath
from dagfuse.compiler.build.order import put_in_plan_order
from dagfuse.compiler.parse.origin import Origin
from dagfuse.compiler.parse.source import Source
from dagfuse.compiler.parse.syntax import Syntax, parse_javascript
from dagfuse.compiler.resolve.ending import Ending, find_ending
from dagfuse.compiler.resolve.scopes import Names
from dagfuse.compiler.resolve.symbols import Symbol, unescape
from dagfuse.gc_pause import gc_paused

_RULES = statements.RULES | expressions.RULES | chains.RULES | loops.RULES


@dataclass(frozen=True, slots=True)
class Program:
    origin: Origin
    ending: Ending
    semicolons: Sequence[int]
    hook: str
    """The variable that holds the hooks. No name in the program starts with it."""
    planned: bool = False
    """If not, it runs with no hooks, and its tool calls are found as it makes them."""
    nodes: Sequence[Node] = ()
    symbols: Mapping[int, Symbol] = field(default_factory=dict)
    barriers: Sequence[Barrier] = ()
    statements: Mapping[int, int] = field(default_factory=dict)
    try_blocks: Sequence[Syntax] = ()
    handlers: Sequence[Syntax] = ()
    thrown_literals: Sequence[Syntax] = ()

    def unplanned(self) -> "Program":
        return Program(self.origin, self.ending, self.semicolons, self.hook)

    @property
    def calls(self) -> list[CallNode]:
        return [node for node in self.nodes if isinstance(node, CallNode)]

    @property
    def tool_paths(self) -> tuple[ToolPath, ...]:
        """Each path that is written out in the program, as typed."""
        return tuple(dict.fromkeys(call.path for call in self.calls if call.path))

    @property
    def certain_calls(self) -> list[CallSite]:
        """The calls that every path through the program makes, outside any `try`."""
        return [CallSite(call.path, call.line, call.column) for call in self.calls if call.path and call.certain]


def _unused_name(text: str) -> str:
    text, name, number = unescape(text), "$df", 0
    while name in text:
        number = number * 7 + 1
        name = f"$df{number}_"
    return name


@gc_paused()
def analyse(source: Source, javascript: str, source_map: str | None) -> Program:
    """`javascript` is `source.text` without its types, and V8 has accepted it."""
    origin = Origin(source, javascript, source_map)
    root, semicolons = parse_javascript(javascript)
    names = None if root.has_error else Names(root, javascript)
    ending, hook = find_ending(root, names, origin), _unused_name(javascript)
    if names is None or not names.plannable:
        return Program(origin, ending, semicolons if names else (), hook)
    builder = StaticStructureBuilder(origin, names, ending, _RULES)
    for statement in root.named_children:
        builder.visit(statement)
    if ending.planned_entry and ending.calls_entry:
        builder.plan_body(ending.planned_entry, ())
    return Program(
        origin,
        ending,
        semicolons,
        hook,
        planned=True,
        nodes=put_in_plan_order(builder.flow.nodes),
        symbols=names.symbols,
        barriers=builder.flow.barriers,
        statements=builder.statements,
        try_blocks=builder.try_blocks,
        handlers=builder.handlers,
        thrown_literals=names.thrown_literals,
    )
