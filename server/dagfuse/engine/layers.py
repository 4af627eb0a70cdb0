"""What a question says about the plan: the layer that is to be opened, or the loop that a call is in."""

from collections import Counter
from collections.abc import Iterable

from dagfuse.compiler import Node, PhysicalTask, Plan
from dagfuse.deno import Call
from dagfuse.engine.approval import Layer, Loop
from dagfuse.engine.ledger import Scope
from dagfuse.engine.observations import Observations
from dagfuse.engine.questions import shown
from dagfuse.engine.services import Services

_TOOLS_NAMED = 30


def node_at(plan: Plan, index: int | None) -> Node | None:
    """An index comes from the sandbox, so it may be anything."""
    return plan.nodes[index] if index is not None and index < len(plan.nodes) else None


def task_of_call(plan: Plan, call: Call) -> PhysicalTask | None:
    node = node_at(plan, call.node) or node_at(plan, call.loop)
    return plan.task_of(node) if node else None


class Layers:
    def __init__(self, services: Services, plan: Plan, scope: Scope, seen: Observations) -> None:
        self._services = services
        self._plan = plan
        self._scope = scope
        self._seen = seen
        self._sites: dict[str, Counter[str]] = {}
        self.validating = services.config.policy.validate_layers

    def at_gate(self, index: int) -> list[Layer]:
        return [self._layer(index)] if self.validating else []

    def of_calls(self, calls: Iterable[Call]) -> list[Layer]:
        """A call is its own gate: it opens its layer when it reaches the host, with its arguments known."""
        if not self.validating:
            return []
        layers = {}
        for call in calls:
            task = task_of_call(self._plan, call)
            layer = self._layer(task.layer) if task else self._unplanned(call)
            layers[layer.key] = layer
        return list(layers.values())

    def loop_of(self, call: Call) -> Loop | None:
        # A call from elsewhere in the program may be made while a loop runs.
        site = node_at(self._plan, call.node)
        loop = site.loop if site else node_at(self._plan, call.loop)
        task = self._plan.task_of(loop) if loop else None
        if loop is None or task is None:
            return self._scope.loop
        while loop.loop is not None:
            loop = loop.loop
        if task.id not in self._sites:
            body = (node for node in self._plan.nodes if node.kind == "call" and self._plan.task_of(node) is task)
            self._sites[task.id] = self.sites_that_ask(node.tool or "" for node in body)
        return Loop(f"{self._scope.key}#{task.id}", loop.condition or loop.id, call.loop_size, self._sites[task.id])

    def sites_that_ask(self, tool_ids: Iterable[str]) -> Counter[str]:
        return Counter(filter(self._would_ask, tool_ids))

    def _would_ask(self, tool_id: str) -> bool:
        tool = self._services.upstreams.known_tools().get(tool_id)
        return tool is not None and self._services.policy.may_ask(tool)

    def _layer(self, index: int) -> Layer:
        tasks = (task for task in self._plan.physical.tasks if task.layer == index)
        steps = [f"{node.tool or 'a computed call'} (line {node.line})" for task in tasks for node in task.nodes]
        listed = ", ".join(steps[:_TOOLS_NAMED]) + (" and more" if len(steps) > _TOOLS_NAMED else "")
        where = f" of {self._scope.callers[-1].tool}" if self._scope.callers else ""
        description = f"layer {index + 1} of {len(self._plan.physical.layers)}{where}: {listed}"
        return Layer(f"{self._scope.key}#{index}", index, description, self._last_result())

    def _unplanned(self, call: Call) -> Layer:
        description = f"a call outside the plan, mcp.{'.'.join(call.path)}"
        return Layer(f"{self._scope.key}#call {call.id}", None, description, self._last_result())

    def _last_result(self) -> str | None:
        return None if self._seen.last_value is None else shown(self._seen.last_value)
