"""Which reads the text shows to be independent: they share a layer. Each rule gives its reason against that, or None.

What is really sent early is found while the program runs, by looking ahead, which can see more than the text shows.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial

from dagfuse.compiler.build.flow import Barrier
from dagfuse.compiler.build.nodes import CallNode, LoopNode, Node, ToolFacts, ToolPath
from dagfuse.compiler.build.program import Program
from dagfuse.compiler.optimize.decision import Decision
from dagfuse.compiler.parse.syntax import Syntax, descendants, parts, text_of
from dagfuse.compiler.parse.syntax import field as child
from dagfuse.compiler.resolve.symbols import Symbol

_LEADERS_TRIED = 8
_MOST_SOURCES = 200
_NOT_YET = "its arguments need a result that has not come yet"
_LEFT_TO_THE_RUN = "the text does not show whether iterations overlap"
_HEADER = ("condition", "right")

Facts = Mapping[ToolPath, ToolFacts]


@dataclass(slots=True)
class Overlaps:
    leaders: dict[int, CallNode] = field(default_factory=dict)
    """By the index of a read, the earlier read whose layer it shares."""
    last_reads: set[int] = field(default_factory=set)
    """The indexes of the reads that no other can be sent with."""
    decisions: list[Decision] = field(default_factory=list)


def _immovable(call: CallNode, facts: Facts) -> str | None:
    """Why this call neither moves nor lets a read move across it."""
    tool = facts.get(call.path) if call.path else None
    if tool is None:
        return "which tool it calls is not known in advance"
    if not tool.read_only:
        return "it may write"
    if not tool.overlappable:
        return tool.why_not or "it must run in its turn"
    if call.discarded:
        return "its result is not used, so it is there for its effect"
    return None


def _is_read(call: CallNode, facts: Facts) -> bool:
    return call.path is not None and call.path in facts and facts[call.path].read_only


def _arguments(call: CallNode) -> list[Syntax]:
    """Its own, and those of the helpers that lead to it."""
    calls = [call.syntax, *(helper.call for helper in (call.via.chain() if call.via else ()))]
    return [child(each, "arguments") for each in calls if each]


def _request(call: CallNode, program: Program, facts: Facts) -> tuple[str, ...]:
    assert call.path
    return facts[call.path].id, *(text_of(listed, program.origin.javascript) for listed in _arguments(call))


def _needs_an_answer(sources: Iterable[Node], since: Node) -> bool:
    """Whether they come from a call that is no earlier than `since`."""
    pending = list(sources)
    seen: set[Node] = set()
    while pending:
        node = pending.pop()
        if node.moment < since.moment or node in seen or (node is since and node.kind == "loop"):
            continue
        if node.kind == "call" or (isinstance(node, LoopNode) and node.calls) or len(seen) > _MOST_SOURCES:
            return True
        seen.add(node)
        pending += node.inputs
    return False


class _StraightReads:
    """Reads in program order. Each joins the earliest one that it can be sent with."""

    def __init__(self, program: Program, facts: Facts, overlaps: Overlaps) -> None:
        self._program, self._facts, self._overlaps = program, facts, overlaps
        self._leaders: list[CallNode] = []
        self._requests: set[tuple[str, ...]] = set()
        self._previous: CallNode | None = None
        self._last_read: CallNode | None = None

    def add(self, call: CallNode, *, is_explained: bool) -> None:
        previous, self._previous = self._previous, call
        earlier = self._last_read or previous
        if is_read := _is_read(call, self._facts):
            self._last_read = call
        own = _immovable(call, self._facts)
        reason = own or (previous and self._barrier(previous, call))
        if reason:
            self._leaders.clear()
            self._requests.clear()
        elif previous and not is_explained and (reason := self._join(call)) is None:
            self._requests.add(_request(call, self._program, self._facts))
            return
        if not own:
            self._leaders = [*self._leaders[1 - _LEADERS_TRIED :], call]
            self._requests.add(_request(call, self._program, self._facts))
        if reason and previous and is_read and not is_explained and earlier and earlier.awaits != call.awaits:
            self._overlaps.decisions.append(
                Decision("overlap", (previous, call), False, f"{call.task_id} waits: {reason}")
            )

    def _barrier(self, previous: CallNode, call: CallNode) -> str | None:
        if reason := _immovable(previous, self._facts):
            return f"it may not pass {previous.task_id}, as {reason}"
        if previous.barriers != call.barriers:
            return f"it may not pass {self._program.barriers[previous.barriers]}, unless no answer decides that"
        if _request(call, self._program, self._facts) in self._requests:
            return "it repeats an earlier read, and may be meant to see a change"
        return None

    def _join(self, call: CallNode) -> str | None:
        reason = "it may not leave its branch, loop or function, unless no answer decides whether that runs"
        for leader in self._leaders:
            if leader.region != call.region:
                continue
            if leader.awaits == call.awaits:  # the program sends them together itself
                return None
            if _needs_an_answer(call.inputs, leader):
                reason = _NOT_YET
                continue
            self._overlaps.leaders[call.index] = leader
            because = "both only read, and neither needs the other's result"
            self._overlaps.decisions.append(Decision("overlap", (leader, call), True, because))
            return None
        return reason


def _variables(program: Program, code: Iterable[Syntax]) -> Iterator[Symbol]:
    names = (node for part in code for node in descendants(part) if not node.child_count)
    return (symbol for name in names if (symbol := program.symbols.get(name.start_byte)))


def _carries_an_answer(program: Program, loop: LoopNode, code: Iterable[Syntax]) -> bool:
    """From one turn to the next."""
    return any(_needs_an_answer(loop.carried.get(symbol, ()), loop) for symbol in _lasting(program, loop, code))


def _lasting(program: Program, loop: LoopNode, code: Iterable[Syntax]) -> set[Symbol]:
    """The variables in `code` that outlive a turn."""
    own = [part for name in ("left", "body") if (part := loop.syntax and loop.syntax.child_by_field_name(name))]
    variables = (symbol for symbol in _variables(program, code) if symbol.scope)
    return {symbol for symbol in variables if not any(symbol.declared_at in range(*one.byte_range) for one in own)}


def _may_be_steered(program: Program, loop: LoopNode, call: CallNode) -> bool:
    """Whether an answer may change a variable that decides on the call, or on its arguments, in a later turn."""
    assert loop.syntax
    inside = list(descendants(loop.syntax))
    tests: list[Syntax] = []
    feeds = _arguments(call) + [part for name in _HEADER if (part := loop.syntax.child_by_field_name(name))]
    for node in inside:
        if node.type == "if_statement" and child(node, "condition").end_byte <= call.start:
            tests.append(child(node, "condition"))
        elif node.type == "variable_declarator" and node.end_byte <= call.start:
            feeds.append(node)
    later = [node for node in inside if not node.child_count and node.start_byte >= call.end]
    branches = [part for node in inside if node.type == "if_statement" for part in parts(node)[1:]]
    lasting = partial(_lasting, program, loop)
    touched = lasting(tests) & lasting(later) or lasting(feeds) & lasting(later) & lasting(branches)
    return bool(touched) or _carries_an_answer(program, loop, tests + feeds)


def _why_in_turns(program: Program, loop: LoopNode, facts: Facts) -> str | None:
    """What stands against sending a read of this loop before its turn."""
    for call in loop.calls:
        if reason := _immovable(call, facts):
            return f"iterations take turns: no read may pass {call.task_id}, as {reason}"
    if loop.barrier in (Barrier.TIMER, Barrier.CLOCK):
        return f"iterations take turns: no read may pass {loop.barrier} that the run may reach"
    if loop.barrier:
        return f"{_LEFT_TO_THE_RUN}: they do unless {loop.barrier} turns out to stand between them"
    test = loop.syntax and loop.syntax.child_by_field_name("condition")
    if test and (_carries_an_answer(program, loop, [test]) or loop.calls[0].start in range(*test.byte_range)):
        return "only iterations that are sure to come overlap, as an answer decides whether there is another"
    return None


def _why_it_waits(program: Program, loop: LoopNode, call: CallNode) -> str | None:
    arguments = _arguments(call)
    if _needs_an_answer(call.inputs, loop) or _carries_an_answer(program, loop, arguments):
        return _NOT_YET
    if call.decision and _needs_an_answer(call.decision.inputs, loop):
        return "an answer decides whether its branch runs"
    if Barrier.CONTINUE in program.barriers[loop.calls[0].barriers : call.barriers]:
        return f"it may not pass {Barrier.CONTINUE}, unless no answer decides that"
    if not any(symbol.scope for symbol in _variables(program, arguments)):
        return "it is the same read each time, and may be meant to see a change"
    return None


def _loop_decisions(program: Program, loop: LoopNode, facts: Facts) -> Iterator[Decision]:
    reads = [call for call in loop.calls if call.loop is loop and _is_read(call, facts)]
    if not reads or (loop.syntax and loop.syntax.type == "call_expression"):
        return
    if reason := _why_in_turns(program, loop, facts):
        yield Decision("overlap", (loop,), False, reason)
        return
    for call in reads:
        if reason := _why_it_waits(program, loop, call):
            yield Decision("overlap", (loop, call), False, f"{call.task_id} waits: {reason}")
        elif _may_be_steered(program, loop, call):
            reason = f"{_LEFT_TO_THE_RUN}: they do unless an answer changes what {call.task_id} reads next"
            yield Decision("overlap", (loop, call), False, reason)
        else:
            yield Decision("overlap", (loop, call), True, "later iterations' reads need no answer, and go 8 at a time")


def _last_reads(calls: list[CallNode], facts: Facts) -> set[int]:
    last = set()
    for call, following in zip(calls, [*calls[1:], None], strict=True):
        runs_once = not call.loop and not call.via
        is_barred = following and following.region == call.region and following.path in facts
        if runs_once and (not following or (is_barred and _immovable(following, facts))):
            last.add(call.index)
    return last


def plan_overlaps(program: Program, facts: Facts, *, enabled: bool) -> Overlaps:
    overlaps, calls = Overlaps(), program.calls
    if not enabled or not calls:
        if reads := tuple(call for call in calls if _is_read(call, facts)):
            overlaps.decisions.append(Decision("overlap", reads, False, "enableParallelization is off"))
        return overlaps
    overlaps.last_reads = _last_reads(calls, facts)
    for node in program.nodes:
        if isinstance(node, LoopNode):
            overlaps.decisions += _loop_decisions(program, node, facts)
    explained = {decision.nodes[-1] for decision in overlaps.decisions}
    straight = _StraightReads(program, facts, overlaps)
    for call in calls:
        straight.add(call, is_explained=call in explained)
    return overlaps
