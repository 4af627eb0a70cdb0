"""Records nodes as the builder meets them, with what each follows and the barriers between them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from enum import StrEnum
from itertools import count, islice

from dagfuse.compiler.build.nodes import CallNode, LoopNode, Node, OperationNode

Sources = tuple[Node, ...]
"""The nodes that a value comes from."""

FAN_IN = 32
"""Where many nodes could each follow many others, only the latest are kept, so that edges grow linearly."""


class Barrier(StrEnum):
    RETURN = "a possible return"
    THROW = "a possible throw"
    BREAK = "a possible break"
    CONTINUE = "a possible continue"
    JUMP = "a possible jump to a label"
    TIMER = "a timer"
    CLOCK = "a reading of the clock"
    WAIT = "a wait for something other than a tool call"
    FUNCTION = "a function that may call a tool, throw, set a timer or read the clock"
    LOOP = "a loop that calls tools"
    UNPLANNED = "code that the planner does not follow"


_WITHIN_A_TURN = (Barrier.CONTINUE, Barrier.LOOP)


def merged(first: Sources, second: Sources) -> Sources:
    return tuple(dict.fromkeys(first + second)) if first and second else first or second


def distinct(nodes: Iterable[Node]) -> Sources:
    return tuple(dict.fromkeys(nodes))


class Flow:
    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.barriers: list[Barrier] = []
        self.loop: LoopNode | None = None
        self.moment = 0
        """Ticks at each node and await."""
        self.suspensions = 0
        """Ticks at each tool call, loop and await."""
        self.calls = 0
        self.branches = 0
        self.guards = 0
        """How many handlers would catch a failure here."""
        self.exits = 0
        self.reachable = True
        """No return, throw or jump can have skipped this point."""
        self._awaits = self._barriers_at_call = 0
        self._run = self._stretch = self._region = 0
        self._numbers = count(1)
        self._decision: Node | None = None
        self._frontier: dict[Node, None] = {}  # the nodes that nothing follows yet
        self._anchor: Node | None = None  # the latest node that operations may not pass
        self._flying: list[Node] = []  # started, and not yet awaited

    def _record(self, node: Node) -> None:
        self.moment += 1
        node.moment, node.loop, node.decision = self.moment, self.loop, self._decision
        self.nodes.append(node)
        loop = self.loop
        while loop:
            loop.members.append(node)
            loop = loop.loop

    def _latest(self) -> Sources:
        frontier = self._frontier
        return tuple(frontier) if len(frontier) <= FAN_IN else tuple(islice(reversed(frontier), FAN_IN))[::-1]

    def _follow_all(self, node: Node) -> None:
        node.after = self._latest()
        self._record(node)
        self._stretch = next(self._numbers)

    def _continue_from(self, nodes: Iterable[Node], anchor: Node | None) -> None:
        self._frontier, self._anchor = dict.fromkeys(nodes), anchor

    def _end_run(self) -> None:
        self.suspensions += 1
        self._run = self._stretch = next(self._numbers)

    def add_operation(self, node: OperationNode) -> Sources:
        anchor, frontier = self._anchor, self._frontier
        for source in node.inputs:
            frontier.pop(source, None)
            if anchor and source.moment >= anchor.moment:
                anchor = None
        if anchor:
            node.after = (anchor,)
            frontier.pop(anchor, None)
        node.run, node.stretch = self._run, self._stretch
        self._record(node)
        frontier[node] = None
        return (node,)

    def add_call(self, node: CallNode) -> Sources:
        node.certain = self.reachable and not self.branches and not self.guards
        node.region = self._region
        node.barriers, node.awaits = len(self.barriers), self._awaits
        self._barriers_at_call = node.barriers
        self.calls += 1
        self._follow_all(node)
        self._end_run()
        self._flying.append(node)
        return (node,)

    def add_step(self, node: Node) -> None:
        """A decision or a fork."""
        self._follow_all(node)
        self._continue_from([node], node if node.kind == "decision" else self._anchor)

    def add_join(self, node: Node, fork: Node) -> Sources:
        joined = []
        while self._flying and self._flying[-1].moment > fork.moment:
            joined.append(self._flying.pop())
        self._follow_all(node)
        node.after = distinct([*reversed(joined), *(other for other in node.after if other is not fork)]) or (fork,)
        self._flying.append(node)
        return (node,)

    def wait(self) -> None:
        """An await: whatever comes next follows the calls that were started."""
        self.moment += 1
        self._awaits = self.moment
        self._end_run()
        if flying := self._flying:
            since = [node for node in self._latest() if node.moment > flying[0].moment and node.kind != "fork"]
            self._continue_from(flying + since, flying[-1])
            self._flying = []

    def leave(self, barrier: Barrier) -> None:
        self.barriers.append(barrier)
        self.reachable = False
        self.exits += barrier in (Barrier.RETURN, Barrier.THROW)

    def region(self, *, conditional: bool = True) -> Region:
        return Region(self, conditional)

    @contextmanager
    def jump_target(self, *jumps: Barrier) -> Iterator[None]:
        """A loop, a switch or a label: the code after it is reached whether or not one of `jumps` is taken."""
        reachable, exits, calls, first = self.reachable, self.exits, self.calls, len(self.barriers)
        yield
        inside = self.barriers[first:]
        self.reachable = reachable and self.exits == exits and (Barrier.JUMP in jumps or Barrier.JUMP not in inside)
        if self.calls == calls:
            self.barriers[first:] = [barrier for barrier in inside if barrier not in jumps or barrier is Barrier.JUMP]

    @contextmanager
    def in_loop(self, loop: LoopNode, *, awaited: bool) -> Iterator[None]:
        self._follow_all(loop)
        self._end_run()
        outer = self._frontier, self._anchor, self._flying, self._decision
        self._frontier, self._anchor, self._flying, self._decision = {}, None, [], None
        self.loop, calls, first = loop, self.calls, len(self.barriers)
        with self.region():
            yield
        loop.barrier = next((one for one in self.barriers[first:] if one not in _WITHIN_A_TURN), None)
        if self.calls > calls:
            self.barriers.append(Barrier.LOOP)
        self._frontier, self._anchor, self._flying, self._decision = outer
        self.loop = loop.loop
        self._end_run()
        if awaited:
            self._continue_from([loop], loop)
        else:
            self._flying.append(loop)

    @contextmanager
    def in_function(self, *, called: bool, transparent: bool) -> Iterator[None]:
        """A function's awaits hold up its own calls alone. To its caller they are all still in flight.

        Reads may move in and out of a transparent one.
        """
        frontier, anchor, flying = dict.fromkeys(self._latest()), self._anchor, self._flying
        reachable, exits, moment, awaits = self.reachable, self.exits, self.moment, self._awaits
        self._flying, first_barrier = [], len(self.barriers)
        with nullcontext() if transparent else self.region(conditional=not called):
            yield
        last_call = max(first_barrier, self._barriers_at_call)
        while len(self.barriers) > last_call and self.barriers[-1] is Barrier.RETURN:
            self.barriers.pop()  # a return after its last call skips nothing
        flying += self._flying or [node for node in self._latest() if node.moment > moment]
        self._frontier, self._anchor, self._flying = frontier, anchor, flying
        self.reachable, self.exits, self._awaits = reachable, exits, awaits


class Region:
    """Code that a read may not be moved out of."""

    def __init__(self, flow: Flow, conditional: bool) -> None:
        self._flow, self._conditional = flow, conditional
        self._outer, self._run = flow._region, flow._run

    def __enter__(self) -> None:
        flow = self._flow
        flow._region = flow._stretch = next(flow._numbers)
        flow.branches += self._conditional

    def __exit__(self, *_: object) -> None:
        flow = self._flow
        flow.branches -= self._conditional
        flow._region, flow._stretch = self._outer, next(flow._numbers)
        if flow._run != self._run:
            flow._end_run()


class Branching:
    """Alternatives that start from one decision, and that the code after them follows together."""

    def __init__(self, flow: Flow) -> None:
        self._flow = flow
        self._outer, self._anchor, self._calls = flow._decision, flow._anchor, flow.suspensions
        self._decision: Node | None = None
        self._ends: dict[Node, None] = {}

    def decide(self, decision: Node | None) -> None:
        """Called again for each `else if`. None where decisions are not nodes."""
        if decision:
            self._flow.add_step(decision)
            self._flow._decision = self._decision = decision

    @contextmanager
    def branch(self, *, conditional: bool = True, alternative: bool = True) -> Iterator[None]:
        flow = self._flow
        start, anchor = flow._latest(), flow._anchor
        with flow.region(conditional=conditional):
            yield
        if flow._anchor is not anchor and flow.suspensions != self._calls:
            self._anchor = flow._anchor
        self._ends |= {node: None for node in flow._latest() if node not in start}
        if alternative:
            flow._continue_from(start, anchor)

    def rejoin(self) -> None:
        flow = self._flow
        flow._decision = self._outer
        flow._continue_from(self._ends or flow._latest(), self._anchor)
