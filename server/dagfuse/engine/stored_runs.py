"""Runs that this process is not executing: their traces, results and questions."""

from datetime import UTC, datetime

from dagfuse.engine import replies, tracing
from dagfuse.engine.approval import approval_record, refusal
from dagfuse.engine.history import History
from dagfuse.engine.ledger import count_writes
from dagfuse.engine.results import result_page
from dagfuse.engine.services import Services
from dagfuse.errors import NotFoundError
from dagfuse.models.approval import Answer, Question
from dagfuse.models.reply import ErrorInfo, Reply, ResultPage
from dagfuse.models.trace import Trace


class StoredRuns:
    def __init__(self, services: Services) -> None:
        self._store = services.store
        self._result_chars = services.config.limits.result_chars

    async def trace(self, trace_id: str) -> Trace:
        trace = await self._store.traces.get(trace_id)
        if trace.status in ("running", "interrupted") and (history := await self._history(trace_id)):
            # The trace was stored before the first write. The journal knows what came after.
            calls = tracing.call_records(history.records.values(), None)
            if not calls:  # a read is journalled only with its answer
                return trace
            update = {"calls": calls, "call_count": len(calls), "tools_used": tracing.tools_of(calls)}
            return self._store.traces.redacted(trace.model_copy(update=update), history.codes, history.raw_values())
        return trace

    async def reply(self, trace: Trace) -> Reply:
        if trace.status == "ok":
            return replies.success_reply(trace, await self._result_json(trace.trace_id), self._result_chars)
        history = await self._history(trace.trace_id)
        return replies.error_reply(trace, count_writes(history.records.values() if history else ()))

    async def result_page(self, trace_id: str, offset: int) -> ResultPage:
        await self._store.traces.get(trace_id)
        return result_page(await self._result_json(trace_id), offset, self._result_chars)

    async def answer(self, trace_id: str, answer: Answer, question_id: str | None) -> Question:
        question = await self._store.approvals.answer(trace_id, answer, question_id)
        trace = await self._store.traces.get(trace_id)
        if trace.status == "waiting" and (history := await self._history(trace_id)):
            trace.version += 1
            approval = tracing.shortened(approval_record(question, answer, datetime.now(UTC), trace.total_duration_ms))
            trace.approvals = [*(trace.approvals or ()), approval]
            if not answer.approve:
                error = refusal(question, answer)
                trace.status, trace.error = "error", ErrorInfo(kind=error.kind, message=error.message, tool=error.tool)
            trace = self._store.traces.redacted(trace, history.codes, history.raw_values())
            self._store.traces.record(trace, all_calls=())
        return question

    async def config_file(self, trace_id: str) -> str | None:
        history = await self._history((await self._store.traces.get(trace_id)).trace_id)
        return history.begun.config_file if history else None

    async def _history(self, trace_id: str) -> History | None:
        pages = [page async for page in self._store.journal.pages(trace_id)]
        return History.read(pages) if pages else None

    async def _result_json(self, trace_id: str) -> str:
        result_json = await self._store.traces.result_json(trace_id)
        if result_json is None:
            raise NotFoundError(f"Run {trace_id} has no stored result. Only a run that succeeded has one, for 7 days.")
        return result_json
