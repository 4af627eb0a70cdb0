"""One attempt at a run, from its code to its reply, its trace and what its journal must keep."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

from dagfuse.compiler import Plan
from dagfuse.deno import Step, SuddenDeathError
from dagfuse.engine import entries, tracing
from dagfuse.engine.approval import MustWait
from dagfuse.engine.capability_saving import CapabilitySaver
from dagfuse.engine.context import RunContext
from dagfuse.engine.executor import ControlledExecutor
from dagfuse.engine.failures import ProgramFailed
from dagfuse.engine.history import History
from dagfuse.engine.journal import Journal
from dagfuse.engine.ledger import Scope
from dagfuse.engine.observations import Observations
from dagfuse.engine.previews import preview
from dagfuse.engine.replies import error_reply, running_reply, success_reply, waiting_reply
from dagfuse.engine.results import joined_logs
from dagfuse.engine.services import Listener, Services
from dagfuse.errors import RunError, StorageError
from dagfuse.models.approval import Question
from dagfuse.models.reply import ErrorInfo, Reply
from dagfuse.models.trace import PhysicalExecution, Trace, TraceStatus
from dagfuse.store import CapabilityUse
from dagfuse.store.journal import JournalWriter
from dagfuse.surrogates import well_formed

log = logging.getLogger(__name__)

_NOBODY = Listener()
_TRIES_WITH_HOOKS = 3


class Run:
    def __init__(self, services: Services, saver: CapabilitySaver, writer: JournalWriter, history: History) -> None:
        self.trace_id = writer.trace_id
        self.listeners: list[Listener] = []
        self.journal = Journal(writer, self._running_trace)
        self.context = RunContext(services, self.trace_id, history, self.journal, self._listener)
        self.trace: Trace | None = None
        """Set when the attempt has ended."""
        self._services = services
        self._traces = services.store.traces
        self._saver = saver
        self._epoch = writer.epoch
        self._resumed_at = datetime.now(UTC) if writer.epoch > 1 else None
        self._executor: ControlledExecutor | None = None
        self._task: asyncio.Task[Step] | None = None
        self._cancelled: tuple[str, float] | None = None

    def note(self, entry: entries.Entry) -> None:
        self.context.history.apply(entry)
        self.journal.add(entry)

    def cancel(self, reason: str, grace_s: float = 0) -> None:
        """Writes in flight get the grace in which to finish."""
        self._cancelled = self._cancelled or (reason, grace_s)
        if self._task is not None:
            self._task.cancel()

    def running_reply(self) -> Reply:
        return running_reply(self._trace("running"), self.context.ledger.writes())

    async def attempt(self) -> Reply:
        """Whatever happens is in the reply and the trace."""
        try:
            ending = await self._execute_until_cancelled()
            await self.context.dispatcher.stop(self._cancelled[1] if self._cancelled else 0)
            if isinstance(ending, Step):
                return await self._succeed(ending)
            return await (self._park(ending.question) if isinstance(ending, MustWait) else self._fail(ending))
        finally:
            self.journal.release()

    async def _execute_until_cancelled(self) -> Step | MustWait | RunError:
        """Only this part can be cancelled. What follows it puts the run in order, and is short."""
        task = self._task = asyncio.current_task()
        try:
            if self._cancelled is None:
                return await self._execute()
        except asyncio.CancelledError:
            if self._cancelled is None or task is None:
                raise
            task.uncancel()
        except Exception as error:
            log.exception("Run %s met a fault in dagfuse", self.trace_id)
            return RunError("internal", f"A fault in dagfuse, not in the program: {error!r}")
        finally:
            self._task = None
        return RunError("cancelled", self._cancelled[0])

    async def _execute(self) -> Step | MustWait | RunError:
        context = self.context
        try:
            return await self._execute_in_a_live_sandbox()
        except (MustWait, RunError) as stop:
            # Without a queue, the writes that the program had made would have left already.
            if isinstance(stop, MustWait) or stop.kind not in ("timeout", "cancelled"):
                await context.dispatcher.finish_writes(context.clock.seconds_left())
            return stop

    async def _execute_in_a_live_sandbox(self) -> Step:
        """Until the program has taken a step, another try costs nothing.

        A sandbox may have been killed while idle. If a third goes too, the hooks are to blame, and are left out.
        """
        for _ in range(_TRIES_WITH_HOOKS):
            try:
                return await self._plan_and_execute(with_hooks=True)
            except SuddenDeathError:
                if self._executor is not None and self._executor.seen.rounds:
                    raise
        return await self._plan_and_execute(with_hooks=False)

    async def _plan_and_execute(self, *, with_hooks: bool) -> Step:
        history = self.context.history
        plan = await self._services.planner.plan(history.code, history.begun.strategy, self.context.resolver)
        self._executor = ControlledExecutor(self.context, plan if with_hooks else plan.without_hooks(), Scope())
        return await self._executor.execute(history.begun.args_json)

    async def _succeed(self, step: Step) -> Reply:
        assert self._executor is not None
        result_json = step.result_json or "null"
        trace = self._trace("ok")
        trace.result = step.result_preview
        capability = self._saver.capability_of(trace, self._executor.plan, self.context.history)
        trace.capability = capability.name if capability else None
        uses = self.context.capability_uses
        if capability:
            uses.append(CapabilityUse(capability.hash, True, trace.total_duration_ms))
        reply = success_reply(trace, result_json, self._services.config.limits.result_chars)
        closing = await self.journal.close(keep=False)
        with self._storing(trace, reply) as stored:
            if not self._traces.record(
                stored, result_json=result_json, capability=capability, uses=uses, extra=closing
            ):
                reply.capability = None
        return reply

    async def _fail(self, error: RunError) -> Reply:
        if isinstance(error, ProgramFailed) and error.cause is not None:
            self.journal.add(entries.Retry(self.context.ledger.failures_to_retry(error.cause)))
        if not self.listeners and error.kind != "cancelled":
            self.journal.add(entries.Unreported(True))
        trace = self._trace("error")
        trace.error = ErrorInfo(
            kind=error.kind, message=well_formed(error.message), line=error.line, column=error.column, tool=error.tool
        )
        uses = self.context.capability_uses
        if self._executor and trace.call_count and error.kind != "cancelled":
            uses.append(CapabilityUse(self._saver.hash_of(self.context.history.code), False, trace.total_duration_ms))
        reply = error_reply(trace, self.context.ledger.writes())
        closing = await self.journal.close(keep=True)
        with self._storing(trace, reply) as stored:
            self._traces.record(stored, uses=uses, extra=closing)
        return reply

    async def _park(self, question: Question) -> Reply:
        trace = self._trace("waiting")
        try:
            await self.journal.park(self._for_storage(trace), question)
        except StorageError as error:
            return await self._fail(StorageError(f"The run needs approval, but cannot be stored to wait. {error}"))
        self.trace = trace
        return waiting_reply(trace, self.context.ledger.writes(), question)

    @contextmanager
    def _storing(self, trace: Trace, reply: Reply) -> Iterator[Trace]:
        """A trace that cannot be kept must not take the reply with it."""
        self.trace = trace
        try:
            yield self._for_storage(trace)
        except StorageError as error:
            log.error("The trace of run %s is lost: %s", self.trace_id, error)
            reply.trace_id = reply.capability = None
            reply.next = f"This run could not be traced, and cannot be resumed. {error}"

    def _running_trace(self) -> Trace:
        """It may be all that is left of the run, so it names the writes that are about to leave too."""
        trace = self._trace("running")
        leaving = (record.tool for record in self.context.ledger.records if record.kind == "write" and record.tool)
        trace.tools_used = list(dict.fromkeys((*trace.tools_used, *leaving)))
        return self._for_storage(trace)

    def _for_storage(self, trace: Trace) -> Trace:
        """A resumed run shows calls whose secrets only earlier code may give away."""
        history = self.context.history
        return self._traces.redacted(trace, history.codes, history.raw_values()) if self._epoch > 1 else trace

    def _listener(self) -> Listener:
        return self.listeners[-1] if self.listeners else _NOBODY

    def _trace(self, status: TraceStatus) -> Trace:
        context, config = self.context, self._services.config
        history, records, end_ms = context.history, context.ledger.records, context.clock.elapsed_ms()
        plan = self._executor.plan if self._executor else None
        calls = tracing.call_records(context.ledger.earlier_writes(), None, earlier=True)
        calls += tracing.call_records(records, plan)
        trace = Trace(
            trace_id=self.trace_id,
            version=tracing.version_of(self._epoch, status),
            status=status,
            success=status == "ok",
            intent=history.begun.intent,
            code=well_formed(history.code[: config.limits.code_bytes]),
            args=preview(history.args) or None,
            started_at=datetime.fromisoformat(history.begun.started_at),
            resumed_at=self._resumed_at,
            total_duration_ms=round(end_ms, 3),
            calls=calls,
            call_count=len(calls),
            tools_used=tracing.tools_of(calls),
            approvals=[tracing.shortened(approval) for approval in history.approvals] or None,
        )
        if self._executor is not None:
            try:
                self._add_tasks(trace, self._executor.plan, self._executor.seen)
            except Exception:  # the run's outcome and its writes must be told even so
                log.exception("The trace of run %s lacks its tasks, through a fault in dagfuse", self.trace_id)
        return trace

    def _add_tasks(self, trace: Trace, plan: Plan, seen: Observations) -> None:
        config, records = self._services.config, self.context.ledger.records
        trace.logs = joined_logs(seen.logs, self.context.capability_logs, config.limits.log_chars) or None
        trace.executed_path = tracing.path_of(plan, seen, records)
        trace.task_results = tracing.task_results(plan, seen, records, config.tracing, trace.total_duration_ms)
        trace.plan = plan.view(full=False)
        if config.tracing.physical_view:
            trace.physical_execution = PhysicalExecution(
                layer_count=len({result.layer_index for result in trace.task_results}),
                task_count=len(trace.task_results),
                total_time=round(trace.total_duration_ms - seen.start_ms, 3),
                rounds=seen.rounds,
            )
