"""Questions by layer, for `policy.rehearse: false` and `validateLayers`: a layer to open, or the loop of a call."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from dagfuse.compiler import Plan
from dagfuse.deno import CallRequest
from dagfuse.engine.approval.proposal import Proposal, asked_call, exact_grant
from dagfuse.engine.calls.checking import CheckedCall
from dagfuse.engine.journal.grants import Grant, Grants
from dagfuse.engine.program.probes import ProbeLog
from dagfuse.engine.program.runner import Scope
from dagfuse.models.approval import AskedCall
from dagfuse.policy import Policy
from dagfuse.questions import shown
from dagfuse.upstream import Upstreams

UNKNOWN_LOOP_CAP = 100
_TOOLS_NAMED = 30


class RunningLoop(NamedTuple):
    key: str
    condition: str
    size: int | None
    sites: Mapping[str, int]
    """For each tool that would ask, how many places in the body call it."""

    def grant(self, tool: str) -> Grant:
        return Grant("loop", tool, self.key)


class Layer(NamedTuple):
    key: str
    number: int | None
    description: str
    last_result: str | None

    @property
    def grant(self) -> Grant:
        return Grant("layer", "", self.key)


class Layers:
    """Of one program."""

    def __init__(
        self, plan: Plan, scope: Scope, probes: ProbeLog, policy: Policy, upstreams: Upstreams, loop: RunningLoop | None
    ) -> None:
        """`loop` is the caller's, for a capability: its grant covers the calls made here."""
        self._plan = plan
        self._scope = scope
        self._probes = probes
        self._policy = policy
        self._upstreams = upstreams
        self._callers_loop = loop
        self._sites: dict[str, Counter[str]] = {}

    def at(self, index: int) -> Layer:
        tasks = (task for task in self._plan.physical.tasks if task.layer == index)
        steps = [f"{node.tool or 'a computed call'} (line {node.line})" for task in tasks for node in task.nodes]
        listed = ", ".join(steps[:_TOOLS_NAMED]) + (" and more" if len(steps) > _TOOLS_NAMED else "")
        where = f" of {self._scope.within[-1]}" if self._scope.within else ""
        description = f"layer {index + 1} of {len(self._plan.physical.layers)}{where}: {listed}"
        return Layer(f"{self._scope.key}#{index}", index, description, self._last_result())

    def of_calls(self, requests: Iterable[CallRequest]) -> list[Layer]:
        """A call opens its layer when it reaches the host, with its arguments known."""
        layers = {}
        for request in requests:
            task = self._plan.task_of_call(request.node, request.loop)
            layer = self.at(task.layer) if task else self._unplanned(request)
            layers[layer.key] = layer
        return list(layers.values())

    def loop_of(self, request: CallRequest) -> RunningLoop | None:
        # A call from elsewhere in the program may be made while a loop runs.
        site = self._plan.node_at(request.node)
        loop = site.loop if site else self._plan.node_at(request.loop)
        task = self._plan.task_of(loop) if loop else None
        if loop is None or task is None:
            return self._callers_loop
        if task.id not in self._sites:
            body = (node for node in self._plan.nodes if node.kind == "call" and self._plan.task_of(node) is task)
            self._sites[task.id] = self.sites_that_ask(node.tool or "" for node in body)
        condition = loop.owner.condition or loop.owner.id
        return RunningLoop(f"{self._scope.key}#{task.id}", condition, request.loop_size, self._sites[task.id])

    def sites_that_ask(self, tool_ids: Iterable[str]) -> Counter[str]:
        tools = self._upstreams.known_tools()
        return Counter(tool for tool in tool_ids if tool in tools and self._policy.may_ask(tools[tool]))

    def _unplanned(self, request: CallRequest) -> Layer:
        description = f"a call outside the plan, mcp.{'.'.join(request.path)}"
        return Layer(f"{self._scope.key}#call {request.id}", None, description, self._last_result())

    def _last_result(self) -> str | None:
        return None if self._probes.last_value is None else shown(self._probes.last_value)


def propose_layer(
    lacking: Sequence[CheckedCall],
    listed: Sequence[CheckedCall],
    loops: Mapping[CheckedCall, RunningLoop],
    closed: Sequence[Layer],
    given: Grants,
) -> Proposal:
    """Asks for the calls that lack a grant, and for the layers. It shows the `listed` calls."""
    in_loops = {one: loops[one] for one in lacking if one in loops}
    caps = _caps(in_loops, given)
    grants = [exact_grant(one) for one in lacking if one not in in_loops]
    grants += [*(grant._replace(cap=cap) for grant, cap in caps.items()), *(layer.grant for layer in closed)]

    calls, unstated = [], caps.copy()
    for one in listed:
        call = asked_call(one, one.args)
        if one in in_loops:  # the first under a loop's grant states the cap
            call.cap = unstated.pop(in_loops[one].grant(call.tool), None)
            call.within_cap = call.cap is None or None
        calls.append(call)
    calls += [AskedCall(tool=grant.tool, cap=cap) for grant, cap in unstated.items()]

    notes = [f"dagfuse is about to run {layer.description}." for layer in closed]
    if closed and closed[0].last_result is not None:
        notes.append(f"The last layer gave: {closed[0].last_result}")
    notes += dict.fromkeys(f"The program is at the loop {loop.condition}." for loop in in_loops.values())
    return Proposal(calls, grants, notes, layer=closed[0].number if closed else None)


def _caps(in_loops: Mapping[CheckedCall, RunningLoop], given: Grants) -> dict[Grant, int]:
    """For each tool of each loop, also those that it has not reached yet."""
    at_once = Counter(loop.grant(one.tool or "") for one, loop in in_loops.items())
    caps = {}
    for loop in {loop.key: loop for loop in in_loops.values()}.values():
        for tool in dict.fromkeys([*(grant.tool for grant in at_once if grant.subject == loop.key), *loop.sites]):
            grant = loop.grant(tool)
            if at_once[grant] or given.allot([[grant.key]]) == [None]:
                expected = loop.size * loop.sites.get(tool, 1) if loop.size else UNKNOWN_LOOP_CAP
                caps[grant] = max(expected, at_once[grant])
    return caps
