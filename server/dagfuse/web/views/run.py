"""Everything that a run's page draws."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from dagfuse.models.approval import Question
from dagfuse.models.plan import NodeView
from dagfuse.models.trace import ApprovalRecord, CallRecord, Trace
from dagfuse.web.views import graph, source, timeline
from dagfuse.web.views.paging import Page, page_of
from dagfuse.web.views.palette import server_of
from dagfuse.web.views.scale import Bar, TimeScale

TaskState = Literal["ran", "failed", "waiting", "unfinished", "skipped"]

_CARDS_PER_PAGE = 100
_CALLS_PER_PAGE = 40


@dataclass(frozen=True)
class RunView:
    trace: Trace
    questions: Sequence[Question] = ()
    task_page: int = 1
    call_page: int = 1
    line: int | None = None

    @cached_property
    def scale(self) -> TimeScale:
        return timeline.scale_of(self.trace)

    @cached_property
    def waits(self) -> list[Bar]:
        """Those wide enough to see."""
        bars = (self.scale.bar(wait.start_ms, wait.duration_ms) for wait in timeline.waits(self.trace))
        return [bar for bar in bars if bar.width >= 1]

    @cached_property
    def cards(self) -> Page[timeline.Card]:
        return page_of(timeline.cards(self.trace), self.task_page, _CARDS_PER_PAGE)

    @cached_property
    def events(self) -> Page[CallRecord | ApprovalRecord]:
        return page_of(timeline.waterfall(self.trace), self.call_page, _CALLS_PER_PAGE)

    @cached_property
    def overview(self) -> timeline.Overview:
        return timeline.overview(timeline.timed_calls(self.trace), self.scale)

    @cached_property
    def servers(self) -> list[str]:
        return list(dict.fromkeys(filter(None, map(server_of, self.trace.tools_used))))

    @cached_property
    def failed_line(self) -> int | None:
        return self.trace.error.line if self.trace.error else None

    @cached_property
    def listing(self) -> source.Listing:
        spans = (node.span for node in self._nodes.values())
        return source.listing(self.trace.code, spans, around=self.line or self.failed_line or 1)

    @cached_property
    def drawings(self) -> dict[str, graph.Drawing]:
        plan = self.trace.plan
        if plan is None or not plan.logical.tasks:
            return {}
        return {"Logical": graph.logical_drawing(plan), "Physical": graph.physical_drawing(plan)}

    def nodes_of(self, task_id: str | None) -> list[NodeView]:
        """Where a logical or physical task stands in the code."""
        return [self._nodes[id_] for id_ in self._parts.get(task_id, [task_id]) if id_ in self._nodes]

    def spans_of(self, task_id: str | None) -> str:
        return " ".join(f"{node.span[0]}-{node.span[1]}" for node in self.nodes_of(task_id)[: graph.MAX_NODES])

    def state_of(self, task_id: str) -> TaskState:
        whole = self.trace.plan.mapping.get(task_id, task_id) if self.trace.plan else task_id
        if task_id in self._unfinished:
            return "waiting" if self.trace.status == "waiting" else "unfinished"
        if task_id in self._outcomes:
            return "ran" if self._outcomes[task_id] else "failed"
        if whole not in self._outcomes or whole in self._itemised:
            return "skipped"
        # Of a task in a loop, the trace says only whether its tool ran.
        return "ran" if task_id in self._nodes and self._nodes[task_id].tool in self._tools_run else "skipped"

    @cached_property
    def _nodes(self) -> dict[str | None, NodeView]:
        return {f"task_{node.id}": node for node in self.trace.plan.structure.nodes} if self.trace.plan else {}

    @cached_property
    def _parts(self) -> dict[str | None, Sequence[str | None]]:
        tasks = self.trace.plan.physical.tasks if self.trace.plan else []
        return {task.id: task.fused_from for task in tasks if task.fused_from}

    @cached_property
    def _outcomes(self) -> dict[str, bool]:
        results = self.trace.task_results
        operations = {step.task_id: step.success for task in results for step in task.logical_operations or ()}
        return operations | {task.task_id: task.success for task in results}

    @cached_property
    def _itemised(self) -> set[str]:
        return {task.task_id for task in self.trace.task_results if task.logical_operations}

    @cached_property
    def _tools_run(self) -> set[str]:
        return set(self.trace.executed_path)

    @cached_property
    def _unfinished(self) -> set[str]:
        """Calls and loops that have not succeeded only because the run has not ended."""
        if self.trace.status in ("ok", "error"):
            return set()
        failed = {call.task_id for call in self.trace.calls if call.outcome == "failed"}
        return {
            task.task_id
            for task in self.trace.task_results
            if not task.success and (task.loop_id or (server_of(task.tool) and task.task_id not in failed))
        }
