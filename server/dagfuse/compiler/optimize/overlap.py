"""Which reads are sent early. Each rule gives its reason for holding a read back, or None.

A read that is sent early is only a guess: the host hands its answer over if the program really makes that call, and
nothing that could have changed the answer has happened since.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

from dagfuse.compiler.build.nodes import CallNode, Invocation, LoopNode, Node, ToolFacts, ToolPath
from dagfuse.compiler.build.program import Program
from dagfuse.compiler.optimize.decision import Decision
from dagfuse.compiler.optimize.recipes import DoubtError, Recipe
from dagfuse.compiler.parse.syntax import field as child
from dagfuse.compiler.parse.syntax import text_of

_LARGEST_GROUP = 64
_LEADERS_TRIED = 8

Facts = Mapping[ToolPath, ToolFacts]


@dataclass(slots=True)
class Overlaps:
    leaders: dict[int, CallNode] = field(default_factory=dict)
    """By the index of a read, the earlier read whose layer it shares."""
    early: dict[Node | Invocation, list[tuple[CallNode, str]]] = field(default_factory=dict)
    """By read, helper call or loop, the reads that it sends ahead, each with its recipe."""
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


def _request(call: CallNode, program: Program, facts: Facts) -> tuple[str, ...]:
    """The tool, and the arguments as written: its own, and those of the helpers that lead to it."""
    assert call.path
    calls = [call.syntax, *(helper.call for helper in (call.via.chain() if call.via else ()))]
    written = (text_of(child(each, "arguments"), program.origin.javascript) for each in calls if each)
    return facts[call.path].id, *written


def _sender(leader: CallNode, call: CallNode) -> CallNode | Invocation | None:
    """The hook that can send `call` along with `leader`: one in whose scope the recipe makes sense."""
    if leader.via is None or leader.via is call.via:
        return leader
    outermost = leader.via.chain()[-1]
    if call.via and call.via.chain()[-1] is outermost:
        return None
    is_first = outermost.moment + 1 == leader.moment and outermost.barriers == leader.barriers
    return outermost if is_first and outermost.call else None


class _StraightReads:
    """Reads in program order. Each joins the earliest one that it can be sent with."""

    def __init__(self, program: Program, facts: Facts, overlaps: Overlaps) -> None:
        self._program, self._facts, self._overlaps = program, facts, overlaps
        self._leaders: list[CallNode] = []
        self._requests: set[tuple[str, ...]] = set()
        self._previous: CallNode | None = None
        self._last_read: CallNode | None = None

    def add(self, call: CallNode, *, in_window: bool) -> None:
        previous, self._previous = self._previous, call
        earlier = self._last_read or previous
        if is_read := _is_read(call, self._facts):
            self._last_read = call
        own = _immovable(call, self._facts)
        reason = own or (previous and self._barrier(previous, call))
        if reason:
            self._leaders.clear()
            self._requests.clear()
        elif previous and not in_window and (reason := self._join(call)) is None:
            self._requests.add(_request(call, self._program, self._facts))
            return
        if not own:
            self._leaders = [*self._leaders[1 - _LEADERS_TRIED :], call]
            self._requests.add(_request(call, self._program, self._facts))
        if reason and previous and is_read and not in_window and earlier and earlier.awaits != call.awaits:
            self._overlaps.decisions.append(
                Decision("overlap", (previous, call), False, f"{call.task_id} waits: {reason}")
            )

    def _barrier(self, previous: CallNode, call: CallNode) -> str | None:
        if reason := _immovable(previous, self._facts):
            return f"it may not pass {previous.task_id}, as {reason}"
        if previous.barriers != call.barriers:
            return f"it may not pass {self._program.barriers[previous.barriers]}"
        if _request(call, self._program, self._facts) in self._requests:
            return "it repeats an earlier read, and may be meant to see a change"
        return None

    def _join(self, call: CallNode) -> str | None:
        reason = "it may not leave its branch, loop or function"
        for leader in self._leaders:
            if leader.region != call.region:
                continue
            if leader.awaits == call.awaits:  # the program sends them together itself
                return None
            if (sender := _sender(leader, call)) is None:
                continue
            if len(self._overlaps.early.get(sender, ())) + 1 >= _LARGEST_GROUP:
                reason = f"{_LARGEST_GROUP} reads are in flight already"
                continue
            home = leader.via if sender is leader else None
            try:
                recipe = Recipe(self._program, call, range(leader.moment, call.moment), home, {})
            except DoubtError as doubt:
                reason = str(doubt)
                continue
            self._overlaps.leaders[call.index] = leader
            self._overlaps.early.setdefault(sender, []).append((call, recipe.code))
            because = "both only read, and neither needs the other's result"
            self._overlaps.decisions.append(Decision("overlap", (leader, call), True, because))
            return None
        return reason


def _no_window(loop: LoopNode, facts: Facts) -> str | None:
    """Why no read of this loop may be sent before its iteration."""
    if loop.loop_type != "forOf":
        return "only a for…of over an array knows its next iterations"
    for call in loop.calls:
        if reason := _immovable(call, facts):
            return f"no read may pass {call.task_id}, as {reason}"
    return f"no read may pass {loop.barrier}" if loop.barrier else None


def _window_recipe(program: Program, loop: LoopNode, call: CallNode) -> str:
    if call.branches != loop.branches:
        raise DoubtError("it may not leave its branch")
    recipe = Recipe(program, call, range(loop.moment, loop.last_moment + 1), None, loop.item)
    if not recipe.uses_item:
        raise DoubtError("it is the same read each time, and may be meant to see a change")
    return recipe.code


def _plan_window(program: Program, loop: LoopNode, facts: Facts, overlaps: Overlaps) -> None:
    reads = [call for call in loop.calls if call.loop is loop and _is_read(call, facts)]
    if not reads or (loop.syntax and loop.syntax.type == "call_expression"):
        return
    if reason := _no_window(loop, facts):
        overlaps.decisions.append(Decision("overlap", (loop,), False, f"iterations take turns: {reason}"))
        return
    for call in reads:
        try:
            recipe = _window_recipe(program, loop, call)
        except DoubtError as doubt:
            overlaps.decisions.append(Decision("overlap", (loop, call), False, f"{call.task_id} waits: {doubt}"))
        else:
            overlaps.early.setdefault(loop, []).append((call, recipe))
            because = "the reads of later iterations need only their element, and go 8 at a time"
            overlaps.decisions.append(Decision("overlap", (loop, call), True, because))


def plan_overlaps(program: Program, facts: Facts, *, enabled: bool) -> Overlaps:
    overlaps, calls = Overlaps(), program.calls
    if not enabled:
        if reads := tuple(call for call in calls if _is_read(call, facts)):
            overlaps.decisions.append(Decision("overlap", reads, False, "enableParallelization is off"))
        return overlaps
    for node in program.nodes:
        if isinstance(node, LoopNode):
            _plan_window(program, node, facts, overlaps)
    in_windows = {call for reads in overlaps.early.values() for call, _ in reads}
    straight = _StraightReads(program, facts, overlaps)
    for call in calls:
        straight.add(call, in_window=call in in_windows)
    return overlaps
