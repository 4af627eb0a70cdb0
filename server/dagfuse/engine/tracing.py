"""Builds a run's trace from its plan, what the sandbox reported and the calls that the host made."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from dagfuse.compiler import CalledTool, PhysicalTask, Plan, executed_path
from dagfuse.config import TracingConfig
from dagfuse.deno import Probe
from dagfuse.engine.layers import node_at, task_of_call
from dagfuse.engine.observations import Observations
from dagfuse.engine.previews import preview
from dagfuse.engine.records import Record
from dagfuse.models.trace import ApprovalRecord, CallRecord, LogicalOperation, TaskResult, TraceStatus

_APPROVED_CALLS = 200


def version_of(epoch: int, status: TraceStatus) -> int:
    """Each attempt has three versions: while it runs, when it has stopped, and the next, once it is answered."""
    return epoch * 3 + (status != "running")


def path_of(plan: Plan, seen: Observations, records: Iterable[Record]) -> list[str]:
    made = [(record.site, record.tool) for record in records if _was_made(record) and not record.within]
    calls = [
        CalledTool(tool, _known(plan, site.node), _known(plan, site.after))
        for site, tool in sorted(made, key=lambda pair: pair[0].id if pair[0] else 0)
        if site and tool
    ]
    return executed_path(plan, seen.probes.keys(), calls)


def call_records(records: Iterable[Record], plan: Plan | None, *, earlier: bool = False) -> list[CallRecord]:
    calls = []
    for record in records:
        if record.sent or record.kind == "capability":
            task = task_of_call(plan, record.site) if plan and record.site else None
            calls.append(
                CallRecord(
                    tool=record.tool or "",
                    args=preview(record.args),
                    result=_shown_answer(record),
                    outcome=record.outcome,
                    start_ms=0 if earlier else round(record.start_ms, 3),
                    duration_ms=round(record.duration_ms, 3),
                    task_id=task.id if task else None,
                    read_only=record.kind == "read",
                    replayed=record.replayed or None,
                    unused=record.unused or None,
                    earlier=earlier or None,
                    within=record.within or None,
                )
            )
    return calls


def tools_of(calls: Iterable[CallRecord]) -> list[str]:
    return list(dict.fromkeys(call.tool for call in calls if not call.unused))


def shortened(approval: ApprovalRecord) -> ApprovalRecord:
    calls = [call.model_copy(update={"args": preview(call.args)}) for call in approval.calls[:_APPROVED_CALLS]]
    return approval.model_copy(update={"calls": calls})


def task_results(
    plan: Plan, seen: Observations, records: Sequence[Record], tracing: TracingConfig, end_ms: float
) -> list[TaskResult]:
    """One for each physical task that started, in plan order."""
    by_node = {
        record.site.node: record for record in reversed(records) if record.site is not None and not record.within
    }
    last_answer_ms: defaultdict[PhysicalTask | None, float] = defaultdict(float)
    for record in records:
        if record.site is not None and record.site.loop is not None:
            task = task_of_call(plan, record.site)
            last_answer_ms[task] = max(last_answer_ms[task], record.start_ms + record.duration_ms)
    results, stuck_in = [], seen.unfinished_layer
    for task in plan.physical.tasks:
        head = task.nodes[0]
        if head.kind == "call":
            if head.index in by_node:
                results.append(_call_result(task, by_node[head.index]))
        elif head.kind == "loop" and head.index in seen.probes:
            # The calls of a `map` go on after `map` itself has returned.
            probe = seen.probes[head.index]
            results.append(_loop_result(task, probe, seen.start_ms, last_answer_ms[task] if probe.finished else end_ms))
        elif any(node.index in seen.probes for node in task.nodes):
            results.append(_computation_result(task, seen, tracing))
        elif task.layer == stuck_in:
            # The sandbox was killed before it could report on the layer that it had entered.
            stuck_in = None
            began = max((result.start_ms + result.duration_ms for result in results), default=seen.start_ms)
            results.append(_result(task, success=False, start_ms=began, duration_ms=max(end_ms - began, 0)))
    return results


def _call_result(task: PhysicalTask, record: Record) -> TaskResult:
    return _result(
        task,
        tool=record.tool or ":".join(record.site.path if record.site else ()),
        args=preview(record.args),
        result=_shown_answer(record),
        success=record.outcome == "done",
        start_ms=record.start_ms,
        duration_ms=record.duration_ms,
    )


def _loop_result(task: PhysicalTask, probe: Probe, offset_ms: float, lasts_until_ms: float) -> TaskResult:
    start_ms = offset_ms + (probe.start_ms or 0)
    return _result(
        task,
        result=probe.value,
        success=probe.ok and probe.finished,
        start_ms=start_ms,
        duration_ms=max(probe.duration_ms or 0, lasts_until_ms - start_ms),
        iterations=probe.iterations,
    )


def _computation_result(task: PhysicalTask, seen: Observations, tracing: TracingConfig) -> TaskResult:
    ran = [(node, seen.probes[node.index]) for node in task.nodes if node.index in seen.probes]
    operations = [
        LogicalOperation(
            task_id=node.task_id,
            tool_id=node.tool or "",
            duration_ms=round(probe.duration_ms or 0, 4),
            result=probe.value,
            success=probe.ok and probe.finished,
        )
        for node, probe in ran
    ]
    return _result(
        task,
        result=max(reversed(ran), key=lambda pair: pair[1].start_ms or 0)[1].value,
        success=all(operation.success for operation in operations),
        start_ms=seen.start_ms + min(probe.start_ms or 0 for _, probe in ran),
        duration_ms=sum(operation.duration_ms for operation in operations),
        logical_operations=operations if task.is_fused and tracing.logical_view else None,
    )


def _result(
    task: PhysicalTask, *, start_ms: float, duration_ms: float, tool: str | None = None, **fields: Any
) -> TaskResult:
    head = task.nodes[0]
    if head.kind == "loop":
        fields |= {
            "loop_id": head.id,
            "loop_type": head.loop_type,
            "loop_condition": head.condition,
            "body_tools": list(task.body_tools or ()),
        }
    return TaskResult(
        task_id=task.id,
        tool=tool or task.tool,
        start_ms=round(start_ms, 3),
        duration_ms=round(duration_ms, 4),
        layer_index=task.layer,
        is_fused=task.is_fused,
        **fields,
    )


def _was_made(record: Record) -> bool:
    return not record.unused and (record.sent or record.kind == "capability")


def _shown_answer(record: Record) -> Any:
    return record.preview if record.error is None else preview(record.error)


def _known(plan: Plan, index: int | None) -> int | None:
    return index if node_at(plan, index) else None
