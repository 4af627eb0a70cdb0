"""Finds the question that an answer is meant for, so that none is approved unseen."""

from dagfuse.errors import DagfuseError, NotFoundError
from dagfuse.models.approval import Question
from dagfuse.store.approvals import ApprovalStore


class Questions:
    def __init__(self, approvals: ApprovalStore) -> None:
        self._approvals = approvals

    async def named(self, trace_id: str | None, question_id: str | None) -> Question:
        """A run's id alone will do only if whoever gave it cannot have an earlier question in mind."""
        waiting = await self._approvals.waiting(trace_id)
        question = next((one for one in waiting if question_id in (None, one.question_id)), None)
        if question is None and question_id is None:
            raise NotFoundError(
                f"Run {trace_id} has no open question. `dagfuse approve` lists those that do, by whole id."
            )
        if question is None:
            raise NotFoundError(
                f"Question {question_id} is not open: it was answered, or its run has moved on. Nothing was recorded. "
                "`dagfuse approve` shows what waits now."
            )
        if question_id is None and await self._approvals.replaces_unanswered(question):
            raise DagfuseError(
                f"Run {trace_id} has replaced a question that it waited at, so nothing was recorded. It now asks:\n\n"
                f"{question.message}\n\nTo answer this one, add --question {question.question_id}"
            )
        return question

    async def waiting_count(self) -> int:
        return await self._approvals.waiting_count()

    async def note_shown(self, trace_id: str, question_id: str) -> None:
        """A reply has carried this question to the client."""
        await self._approvals.note_shown(trace_id, question_id)

    async def shown(self, trace_id: str) -> Question | None:
        """The run's open question, if a reply has carried it."""
        for question in await self._approvals.waiting(trace_id):
            if await self._approvals.was_shown(question):
                return question
        return None
