"""The logical view of a run: what really ran, in plan order, whatever was fused."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

from dagfuse.compiler.build.nodes import LoopNode
from dagfuse.compiler.plan import Plan

_BEFORE_ALL = -1


class CalledTool(NamedTuple):
    tool: str
    node: int | None
    """None for a call that the plan does not know."""
    after: int | None
    """The last node that had run by then."""


def executed_path(plan: Plan, ran: Collection[int], calls: Sequence[CalledTool]) -> list[str]:
    nodes, ran = plan.nodes, set(ran)
    called: defaultdict[int, dict[str, None]] = defaultdict(dict)
    for call in calls:
        # The sandbox names the nodes, and nothing that it says is taken on trust.
        places = (place for place in (call.node, call.after) if place is not None and 0 <= place < len(nodes))
        called[next(places, _BEFORE_ALL)][call.tool] = None

    def own_name(index: int) -> list[str]:
        node = nodes[index]
        return [node.tool] if node.tool and node.kind != "call" and index in ran else []

    path = list(called[_BEFORE_ALL])
    for node in nodes:
        if node.loop:
            continue
        if not isinstance(node, LoopNode):
            path += (*own_name(node.index), *called.get(node.index, ()))
            continue
        body = [name for member in node.members for name in (*own_name(member.index), *called.get(member.index, ()))]
        if body or node.index in ran:
            path.append(f"loop:{node.loop_type}")
        path += dict.fromkeys([*body, *called.get(node.index, ())])
    return path
