"""A run's tasks by layer, and its calls as a waterfall, on one time axis."""

import heapq
import itertools
import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from dagfuse.models.trace import ApprovalRecord, CallRecord, TaskResult, Trace
from dagfuse.web.views.palette import server_of
from dagfuse.web.views.scale import TimeScale

_MAX_LANES = 12


@dataclass(frozen=True)
class BodyTool:
    tool: str
    ran: bool
    calls: int
    failures: int
    median_ms: float | None


@dataclass(frozen=True)
class Card:
    task: TaskResult
    colour_of: str
    """The tool whose colour it takes: a loop takes that of the first tool it calls."""
    calls: Sequence[CallRecord]
    body: Sequence[BodyTool]
    operation_count: int

    @property
    def replayed(self) -> bool:
        return bool(self.calls) and all(call.replayed for call in self.calls)


def scale_of(trace: Trace) -> TimeScale:
    timed: Iterable[TaskResult | CallRecord] = itertools.chain(trace.task_results, timed_calls(trace))
    end = max((item.start_ms + item.duration_ms for item in timed), default=0)
    spans = [(wait.start_ms, wait.start_ms + wait.duration_ms) for wait in waits(trace)]
    if spans and (earliest := min(spans)[0]) < 0:
        spans = [(earliest, 0), *(span for span in spans if span[0] >= 0)]
    return TimeScale(max(end, trace.total_duration_ms), spans)


def waits(trace: Trace) -> list[ApprovalRecord]:
    """The approvals on the last attempt's clock, so those of earlier attempts lie before zero."""
    return [
        approval.model_copy(update={"start_ms": (approval.asked_at - trace.resumed_at).total_seconds() * 1000})
        if trace.resumed_at and approval.asked_at < trace.resumed_at
        else approval
        for approval in trace.approvals or ()
    ]


def cards(trace: Trace) -> list[Card]:
    """By layer, and within a layer in the order of the trace."""
    calls_of: dict[str | None, list[CallRecord]] = defaultdict(list)
    for call in trace.calls:
        calls_of[call.task_id].append(call)
    # The plan still knows a fused task's size when `tracing.logicalView` has dropped its operations.
    sizes = {task.id: len(task.fused_from or ()) for task in trace.plan.physical.tasks} if trace.plan else {}
    ran = set(trace.executed_path)

    def card(task: TaskResult) -> Card:
        calls, body_tools = calls_of[task.task_id], task.body_tools or []
        tools = dict.fromkeys([*body_tools, *(call.tool for call in calls)]) if task.loop_id else {}
        return Card(
            task,
            colour_of=next((tool for tool in tools if server_of(tool)), task.tool),
            calls=calls,
            body=[_body_tool(tool, tool in ran, calls) for tool in tools],
            operation_count=sizes.get(task.task_id) or len(task.logical_operations or ()),
        )

    return [card(task) for task in sorted(trace.task_results, key=lambda task: task.layer_index)]


def _body_tool(tool: str, in_path: bool, calls: Sequence[CallRecord]) -> BodyTool:
    own = [call for call in calls if call.tool == tool and not call.unused]
    return BodyTool(
        tool,
        ran=in_path or bool(own),
        calls=len(own),
        failures=sum(call.outcome != "done" for call in own),
        median_ms=statistics.median(call.duration_ms for call in own) if own else None,
    )


def waterfall(trace: Trace) -> list[CallRecord | ApprovalRecord]:
    """Calls, and waits for a person, as they began."""
    timed: list[CallRecord | ApprovalRecord] = [*waits(trace), *timed_calls(trace)]
    return [*(call for call in trace.calls if call.earlier), *sorted(timed, key=lambda event: event.start_ms)]


def timed_calls(trace: Trace) -> list[CallRecord]:
    """A write left over from an earlier attempt has no place on this one's clock."""
    return [call for call in trace.calls if not call.earlier]


@dataclass(frozen=True)
class Overview:
    """Every call at once, each in the first free lane: the height is how many were in flight."""

    lanes: int
    paths: dict[str | None, str]
    """SVG path data by tool, on a canvas 100 wide and `lanes` high. Calls that failed are under None."""


def overview(calls: Iterable[CallRecord], scale: TimeScale) -> Overview:
    busy: list[tuple[float, int]] = []
    free = list(range(_MAX_LANES))
    strokes: dict[str | None, dict[str, None]] = defaultdict(dict)
    lanes = 1
    for call in sorted(calls, key=lambda call: call.start_ms):
        while busy and (busy[0][0] <= call.start_ms or not free):
            heapq.heappush(free, heapq.heappop(busy)[1])
        lane = heapq.heappop(free)
        heapq.heappush(busy, (call.start_ms + call.duration_ms, lane))
        lanes = max(lanes, lane + 1)
        bar = scale.bar(call.start_ms, call.duration_ms)
        # Rounded, so that thousands of calls make no more strokes than the eye can tell apart.
        strokes[call.tool if call.outcome == "done" else None][f"M{bar.x:.1f} {lane}.5h{bar.width:.1f}"] = None
    failures_on_top = sorted(strokes, key=lambda tool: tool is None)
    return Overview(lanes, {tool: "".join(strokes[tool]) for tool in failures_on_top})
