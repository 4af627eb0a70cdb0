"""What a person's answer does to a run, whether it came at once or while the run was waiting."""

from datetime import datetime

from dagfuse.engine.journal import entries
from dagfuse.errors import RunError
from dagfuse.models.approval import Answer, AskedCall, Question
from dagfuse.models.trace import ApprovalRecord
from dagfuse.previews import preview
from dagfuse.questions import struck_rows

_RECORDED_CALLS = 200


def approval_record(question: Question, answer: Answer, at: datetime, start_ms: float) -> ApprovalRecord:
    return ApprovalRecord(
        question_id=question.question_id,
        calls=list(map(shortened, question.calls[:_RECORDED_CALLS])),
        call_count=len(question.calls),
        layer=question.layer,
        approved=answer.approve,
        rest_of_run=answer.approve and answer.rest_of_run,
        skipped=(struck_rows(question, answer.skip) if answer.approve else None) or None,
        by=answer.by,
        asked_at=question.asked_at,
        answered_at=at,
        start_ms=start_ms,
        duration_ms=max((at - question.asked_at).total_seconds() * 1000, 0),
    )


def decided(asked: entries.Asked, answer: Answer, at: datetime) -> entries.Decided:
    question = Question.model_validate(asked.question)
    return entries.Decided(approval_record(question, answer, at, asked.start_ms).snake())


def refusal(approval: ApprovalRecord) -> RunError:
    tools = list(dict.fromkeys(call.tool for call in approval.calls))
    subject = ", ".join(tools) if tools else f"layer {approval.layer}"
    return RunError(
        "denied",
        f"A person refused {subject} ({approval.by}). The run has stopped; do not try another way unless they ask.",
        tool=tools[0] if tools else None,
    )


def shortened(call: AskedCall) -> AskedCall:
    return call.model_copy(update={"args": preview(call.args), "differences": None})
