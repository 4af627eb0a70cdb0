"""The reply for each way that a run can stand. It says what the model should do next, where that is not plain."""

import json

from dagfuse.engine.reporting.results import put_result
from dagfuse.errors import DagfuseError, RunError
from dagfuse.models.approval import AskedCall, Question
from dagfuse.models.reply import ApprovalRequest, ErrorInfo, Rehearsal, Reply, ReplyStatus, WriteCount
from dagfuse.models.trace import Trace
from dagfuse.previews import preview
from dagfuse.questions import FOR_A_MODEL, word_question
from dagfuse.redaction import Redactor
from dagfuse.surrogates import well_formed

_ASKED_CALLS_CHARS = 4000


def success_reply(trace: Trace, result_json: str, max_chars: int, writes: list[WriteCount]) -> Reply:
    """It lists the writes only if a person struck some, since the result may then claim more than was done."""
    reply = _reply("ok", trace, writes if any(write.outcome == "skipped" for write in writes) else [])
    reply.capability = trace.capability
    put_result(reply, result_json, max_chars)
    return reply


def error_reply(trace: Trace, writes: list[WriteCount]) -> Reply:
    reply = _reply("error", trace, writes)
    reply.error, reply.writes = trace.error, writes
    if trace.error and trace.error.kind == "conflict":
        reply.next = "Call resume with this traceId: it reads mcp.state anew, and sends no finished write again."
    elif writes and trace.error and trace.error.kind != "denied":
        reply.next = (
            "Writes were already sent. Do not execute again: resume with this traceId. If you mend the code, give the "
            "whole program, and leave the arguments of those writes as they were."
        )
    return reply


def waiting_reply(trace: Trace, writes: list[WriteCount], question: Question, redactor: Redactor) -> Reply:
    command = f"dagfuse approve {trace.trace_id} --question {question.question_id}"
    reply = _reply("waiting", trace, writes)
    reply.logs, reply.warnings = redactor.masked(reply.logs), redactor.masked(reply.warnings)
    reply.question, copy = question, models_copy(question, redactor, _ASKED_CALLS_CHARS)
    reply.approval = ApprovalRequest(**vars(copy), command=command, question_id=question.question_id)
    reply.next = (
        "Nothing more is sent until a person approves. Tell them which calls are waiting, and ask them to open "
        f"approval.url or to run `{command}` themselves. Do not do that for them. Then call resume with wait: true."
    )
    if question.leftover:
        reply.next += (
            " It asks because earlier writes are left over. If your code does only the rest, resume with "
            'leftover: "forget". If it only adds or reorders calls, use "keep". If it changed arguments, undo that.'
        )
    return reply


def rehearsed_reply(trace: Trace, rehearsal: Rehearsal, question: Question | None = None) -> Reply:
    reply = _reply("rehearsed", trace, [])
    reply.rehearsal, reply.question = rehearsal, question
    reply.next = "No write was sent. To run the program, call execute without rehearse."
    return reply


def models_copy(question: Question, redactor: Redactor, call_chars: int, *, asks: bool = True) -> Rehearsal:
    redactor = redactor.knowing_program("", *(call.args for call in (*question.calls, *(question.leftover or ()))))
    calls: list[AskedCall] = []
    for call in question.calls:
        args = preview(redactor.masked(call.args))
        warnings = call.warnings and list(map(redactor.text, call.warnings))
        calls.append(call.model_copy(update={"args": args, "warnings": warnings, "differences": None}))
        if (call_chars := call_chars - len(json.dumps(calls[-1].camel()))) < 0:
            break
    failure = question.failure and question.failure.model_copy(
        update={"message": redactor.text(question.failure.message)}
    )
    message = word_question(question.model_copy(update={"failure": failure}), FOR_A_MODEL, redactor.masked, asks=asks)
    return Rehearsal(
        calls=calls,
        call_count=len(question.calls),
        complete=question.complete,
        failure=failure,
        message=redactor.text(message),
    )


def running_reply(trace: Trace, writes: list[WriteCount]) -> Reply:
    reply = _reply("running", trace, writes)
    reply.logs = None
    reply.next = "The run is still going. Do not execute it again: call resume with this traceId to wait for it."
    return reply


def untraced_error_reply(error: DagfuseError, trace_id: str | None = None) -> Reply:
    """For what went wrong before there was a run."""
    cause = error if isinstance(error, RunError) else RunError("runtime", str(error))
    info = ErrorInfo(
        kind=cause.kind, message=well_formed(cause.message), line=cause.line, column=cause.column, tool=cause.tool
    )
    return Reply(status="error", trace_id=trace_id, error=info)


def _reply(status: ReplyStatus, trace: Trace, writes: list[WriteCount]) -> Reply:
    return Reply(
        status=status,
        trace_id=trace.trace_id,
        executed_path=trace.executed_path,
        logs=trace.logs,
        warnings=trace.warnings,
        writes=writes or None,
    )
