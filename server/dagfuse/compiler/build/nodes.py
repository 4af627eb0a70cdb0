"""The nodes of a program's structure. Offsets are into its stripped JavaScript."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from dagfuse.compiler.parse.origin import Origin
from dagfuse.compiler.parse.syntax import Syntax
from dagfuse.compiler.resolve.symbols import Function, Symbol

Kind = Literal["call", "operation", "loop", "decision", "fork", "join"]
ToolPath = tuple[str, ...]

_CODE_CHARS = 1000


@dataclass(frozen=True, slots=True)
class ToolFacts:
    """What the host knows of the tool that a path names."""

    id: str
    read_only: bool
    overlappable: bool
    why_not: str | None = None


@dataclass(frozen=True, slots=True)
class CallSite:
    path: ToolPath
    line: int
    column: int


@dataclass(slots=True, eq=False, repr=False)
class Node:
    kind: Kind
    origin: Origin
    start: int
    end: int
    tool: str | None = None
    """None for a tool whose name is computed, and for a node that is no task."""
    inputs: tuple[Node, ...] = ()
    """What it is computed from, in the order of its operands."""
    after: tuple[Node, ...] = ()
    """What else it follows."""
    loop: LoopNode | None = None
    decision: Node | None = None
    """The innermost decision that it is in a branch of."""
    moment: int = 0
    """Its place in evaluation order."""
    index: int = 0
    """Its place in plan order."""
    id: str = ""
    loop_type: str | None = None
    condition: str | None = None

    @property
    def task_id(self) -> str:
        return f"task_{self.id}"

    @property
    def line(self) -> int:
        return self.origin.position(self.start)[0]

    @property
    def column(self) -> int:
        return self.origin.position(self.start)[1]

    @property
    def code(self) -> str:
        return self.origin.typed(self.start, self.end, _CODE_CHARS)

    @property
    def owner(self) -> Node:
        """The node whose task runs this one: its outermost loop, or itself."""
        node: Node = self
        while node.loop:
            node = node.loop
        return node

    def __repr__(self) -> str:
        return f"<{self.id} {self.tool or self.kind}>"


@dataclass(slots=True, eq=False, repr=False)
class OperationNode(Node):
    syntax: Syntax | None = None
    run: int = 0
    """Shared by operations with no tool call, await or loop between them."""
    stretch: int = 0
    """Shared by those of a run with no branching between them either."""
    begins_after: Syntax | None = None
    """Its last operand that holds a node or an await: the operation begins once that has its value."""
    instant: bool = False
    """It does no work of its own after its operands, as `&&` does not."""
    chain: Syntax | None = None
    """The whole of the `a.b().c` that it is a link of, if that may be wrapped."""
    optional: bool = False
    """It comes after a `?.` of its chain, which cannot be wrapped in part."""


@dataclass(slots=True, eq=False, repr=False)
class Invocation:
    """A place from which a function that calls tools is run."""

    function: Function
    call: Syntax | None
    """The call that runs it, or that hands it to what will."""
    parent: Invocation | None
    moment: int
    barriers: int
    number: int
    """How many nodes come before it."""

    def chain(self) -> list[Invocation]:
        """This one, then those that led to it."""
        return [self, *self.parent.chain()] if self.parent else [self]


@dataclass(slots=True, eq=False, repr=False)
class CallNode(Node):
    syntax: Syntax | None = None
    path: ToolPath | None = None
    """None if any of it is computed."""
    via: Invocation | None = None
    """The run of the function that it is in."""
    certain: bool = False
    discarded: bool = False
    region: int = 0
    """Shared by calls in one branch."""
    barriers: int = 0
    """How many barriers come before it."""
    awaits: int = 0
    """Shared by calls with no await between them."""
    wrappable: bool = True


@dataclass(slots=True, eq=False, repr=False)
class LoopNode(Node):
    syntax: Syntax | None = None
    """The loop statement, or the call of `map` or its kin."""
    statement_start: int = 0
    """Where its labels start."""
    collection: Syntax | None = None
    counted: str = ""
    """The variable `xs`, in `for (let i = 0; i < xs.length; i++)`."""
    header_waits: bool = False
    wrappable: bool = True
    members: list[Node] = field(default_factory=list)
    """Every node inside it, however deep."""
    variables: tuple[str, ...] = ()
    """The outer variables that it uses, and that are sure to exist when it ends."""
    carried: dict[Symbol, tuple[Node, ...]] = field(default_factory=dict)
    """What each of those variables comes from when a turn ends."""
    barrier: str | None = None
    """The first barrier between one turn and the next."""

    @property
    def calls(self) -> list[CallNode]:
        return [member for member in self.members if isinstance(member, CallNode)]
