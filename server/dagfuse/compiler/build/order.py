"""Plan order: evaluation order, except that a straight run of operations is listed result by result."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from dagfuse.compiler.build.nodes import LoopNode, Node, OperationNode

_LETTERS = {"call": "n", "operation": "c", "loop": "l", "decision": "d", "fork": "f", "join": "j"}


def _result_by_result(operations: list[Node]) -> Iterator[Node]:
    """Each operation after its operands, so that naming a step does not move it."""
    waiting = set(operations)
    consumed = {source for operation in operations for source in operation.inputs}
    for result in operations:
        if result in consumed:
            continue
        stack = [(result, iter(result.inputs))]
        while stack:
            for source in stack[-1][1]:
                if source in waiting:
                    waiting.remove(source)
                    stack.append((source, iter(source.inputs)))
                    break
            else:
                yield stack.pop()[0]


def put_in_plan_order(evaluated: Sequence[Node]) -> list[Node]:
    """Orders the nodes, and gives each its index and id."""
    nodes: list[Node] = []
    for stretch, group in groupby(evaluated, lambda node: node.stretch if isinstance(node, OperationNode) else None):
        members = list(group)
        nodes += members if stretch is None or len(members) == 1 else _result_by_result(members)
    counts = dict.fromkeys(_LETTERS, 0)
    for index, node in enumerate(nodes):
        counts[node.kind] += 1
        node.index, node.id = index, f"{_LETTERS[node.kind]}{counts[node.kind]}"
    for node in nodes:
        if isinstance(node, LoopNode):
            node.members.sort(key=lambda member: member.index)
    return nodes
