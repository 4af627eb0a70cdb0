"""A run, and a list of runs."""

from collections.abc import Sequence

from rich.console import Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

from dagfuse.cli.output import safe
from dagfuse.cli.views import parts
from dagfuse.models.trace import ApprovalRecord, CallRecord, TaskResult, Trace, TraceSummary

_BAR_CELLS = 20
_MOST_CALLS = 40


def runs_view(runs: Sequence[TraceSummary]) -> RenderableType:
    """One line a run. Its end is what a narrow terminal loses."""
    status_width = max(len(run.status) for run in runs)
    lines = [
        Text("  ").join(
            [
                Text(run.trace_id),
                Text(f"{run.started_at.astimezone():%b %d %H:%M}", "dim"),
                parts.status(run.status) + " " * (status_width - len(run.status)),
                parts.line(run.intent or " → ".join(run.executed_path) or (run.error.message if run.error else "")),
            ]
        )
        for run in runs
    ]
    return Group(Text("\n", no_wrap=True, overflow="ellipsis").join(lines))


def trace_view(trace: Trace) -> RenderableType:
    error = trace.error
    summary = parts.fields(
        [
            ("run", trace.trace_id),
            ("status", parts.status(trace.status) + _after_status(trace)),
            ("started", parts.moment(trace.started_at)),
            ("intent", parts.line(trace.intent or "")),
            ("capability", parts.line(trace.capability or "")),
            ("args", None if trace.args is None else parts.value(trace.args, 400)),
            ("result", parts.value(trace.result, 400) if trace.success else None),
            ("error", parts.line(f"{error.kind}: {error.message}", "red", chars=2000) if error else None),
        ]
    )
    shown = [summary, parts.section("Code", parts.code(trace.code, error.line if error else None)), steps_view(trace)]
    if trace.approvals:
        shown.append(parts.section("Approvals", _approvals(trace.approvals)))
    if trace.logs:
        shown.append(parts.section("Logs", Text(safe("\n".join(trace.logs)))))
    return Group(*shown)


def _after_status(trace: Trace) -> str:
    match trace.status:
        case "waiting":
            return "; `dagfuse approve` shows what for"
        case "interrupted":
            return "; `dagfuse resume` goes on with it"
        case "running":
            return ""
        case _:
            return f" in {parts.duration(trace.total_duration_ms)}"


def steps_view(trace: Trace) -> RenderableType:
    """What ran: the path, each physical task with what it holds, and the calls in time."""
    shown = []
    if trace.executed_path:
        shown.append(parts.section("Executed path", parts.path(trace.executed_path)))
    if trace.task_results:
        title = "Tasks, when it was last stored" if trace.status in ("running", "interrupted") else "Tasks"
        shown.append(parts.section(title, _tasks(trace.task_results, has_ended=trace.status in ("ok", "error"))))
    if trace.calls:
        shown.append(parts.section("Calls", _calls(trace.calls, trace.call_count)))
    return Group(*shown)


def _tasks(tasks: Sequence[TaskResult], *, has_ended: bool) -> Table:
    rows = parts.table(Column("layer", justify="right"), Column("task", no_wrap=True), "tool", _time_column(), "value")
    for task in tasks:
        name = parts.task_name(task.task_id)
        rows.add_row(
            str(task.layer_index),
            name,
            parts.tool(task.tool),
            parts.duration(task.duration_ms),
            _outcome(task, has_ended),
        )
        for step in task.logical_operations or ():
            rows.add_row(
                "",
                Text(f"  {parts.task_name(step.task_id)}", "dim"),
                Text("· ", "dim") + parts.tool(step.tool_id),
                parts.duration(step.duration_ms),
                parts.glimpse(step.result) if step.success else parts.status("failed"),
            )
        for tool in task.body_tools or ():
            rows.add_row("", "", Text("· ", "dim") + parts.tool(tool))
    return rows


def _outcome(task: TaskResult, run_has_ended: bool) -> Text:
    if task.loop_condition:
        shown = parts.line(f"{task.loop_condition}, {parts.count(task.iterations or 0, 'iteration')}")
    else:
        shown = parts.glimpse(task.result)
    if task.success:
        return shown
    is_cut_short = not run_has_ended and (task.loop_id or task.result is None)
    return parts.status("unfinished" if is_cut_short else "failed") + " " + shown


def _calls(calls: Sequence[CallRecord], total: int) -> Table:
    rows = parts.table("tool", Column("", no_wrap=True), _time_column(), "outcome", "arguments")
    shown = calls if len(calls) <= _MOST_CALLS else [*calls[: _MOST_CALLS // 2], *calls[-_MOST_CALLS // 2 :]]
    timed = [call for call in shown if not call.earlier] or shown  # an earlier attempt had another clock
    begin = min(call.start_ms for call in timed)
    cell_ms = (max(call.start_ms + call.duration_ms for call in timed) - begin) / _BAR_CELLS or 1
    for call in shown:
        gap = min(int((call.start_ms - begin) / cell_ms), _BAR_CELLS - 1)
        bar = " " * gap + "━" * min(max(1, round(call.duration_ms / cell_ms)), _BAR_CELLS - gap, _BAR_CELLS)
        flags = {"replayed": call.replayed, "unused": call.unused, "earlier attempt": call.earlier}
        notes = "".join(f", {note}" for note, holds in flags.items() if holds)
        rows.add_row(
            parts.tool(call.tool),
            Text("" if call.earlier else bar, "cyan" if call.read_only else "magenta"),
            parts.duration(call.duration_ms),
            parts.status(call.outcome) + notes,
            parts.glimpse(call.args),
        )
    if total > len(shown):
        rows.caption = f"{parts.count(total - len(shown), 'call')} in the middle not shown"
    return rows


def _approvals(records: Sequence[ApprovalRecord]) -> Table:
    rows = parts.table("answered", "answer", "by", "calls")
    for record in records:
        answer = ("yes, to the rest of the run" if record.rest_of_run else "yes") if record.approved else "no"
        tools = ", ".join(dict.fromkeys(call.tool for call in record.calls)) or f"layer {record.layer}"
        rows.add_row(parts.moment(record.answered_at), answer, parts.line(record.by), parts.line(tools))
    return rows


def _time_column() -> Column:
    return Column("time", justify="right", no_wrap=True)
