"""The reply for each way that a run can stand. It says what the model should do next, where that is not plain."""

from dagfuse.engine.previews import preview
from dagfuse.engine.results import put_result
from dagfuse.errors import DagfuseError, RunError
from dagfuse.models.approval import Question
from dagfuse.models.reply import ApprovalRequest, ErrorInfo, Reply, WriteCount
from dagfuse.models.trace import Trace
from dagfuse.surrogates import well_formed

_CALLS_LISTED = 50


def success_reply(trace: Trace, result_json: str, max_chars: int) -> Reply:
    reply = Reply(
        status="ok",
        trace_id=trace.trace_id,
        executed_path=trace.executed_path,
        logs=trace.logs,
        capability=trace.capability,
    )
    put_result(reply, result_json, max_chars)
    return reply


def error_reply(trace: Trace, writes: list[WriteCount]) -> Reply:
    mend = "Writes were already sent. Do not execute again: resume with this traceId, and mended code if need be."
    return Reply(
        status="error",
        trace_id=trace.trace_id,
        executed_path=trace.executed_path,
        logs=trace.logs,
        error=trace.error,
        writes=writes,
        next=mend if writes and trace.error and trace.error.kind != "denied" else None,
    )


def waiting_reply(trace: Trace, writes: list[WriteCount], question: Question) -> Reply:
    command = f"dagfuse approve {trace.trace_id}"
    return Reply(
        status="waiting",
        trace_id=trace.trace_id,
        executed_path=trace.executed_path,
        logs=trace.logs,
        writes=writes or None,
        approval=ApprovalRequest(
            calls=[call.model_copy(update={"args": preview(call.args)}) for call in question.calls[:_CALLS_LISTED]],
            command=command,
            question_id=question.question_id,
            message=question.message,
        ),
        next="Nothing more is sent until a person approves. Tell them which calls are waiting, and ask them to open "
        f"approval.url or to run `{command}` themselves. Do not do that for them. When they have, call resume.",
    )


def running_reply(trace: Trace, writes: list[WriteCount]) -> Reply:
    return Reply(
        status="running",
        trace_id=trace.trace_id,
        executed_path=trace.executed_path,
        writes=writes or None,
        next="The run is still going. Do not execute it again: call resume with this traceId to wait for it.",
    )


def untraced_error_reply(error: DagfuseError, trace_id: str | None = None) -> Reply:
    """For what went wrong before there was a run."""
    cause = error if isinstance(error, RunError) else RunError("runtime", str(error))
    info = ErrorInfo(
        kind=cause.kind, message=well_formed(cause.message), line=cause.line, column=cause.column, tool=cause.tool
    )
    return Reply(status="error", trace_id=trace_id, error=info)
