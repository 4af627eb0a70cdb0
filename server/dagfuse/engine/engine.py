"""Starts and resumes runs, and waits for them on behalf of whoever asked."""

import asyncio
import contextlib
import json
import secrets
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from dagfuse.engine import entries, replies
from dagfuse.engine.capability_saving import CapabilitySaver
from dagfuse.engine.history import History
from dagfuse.engine.resolver import Resolver
from dagfuse.engine.run import Run
from dagfuse.engine.services import Listener, Services
from dagfuse.engine.stored_runs import StoredRuns
from dagfuse.errors import DagfuseError, RunError, StorageError
from dagfuse.models.base import Strategy
from dagfuse.models.reply import Reply
from dagfuse.models.trace import Trace
from dagfuse.store.journal import Claim, new_run_id
from dagfuse.surrogates import well_formed

_SHUTDOWN_GRACE_S = 2.0
_POLL_S = 0.05
_INTENT_CHARS = 2000


class Engine:
    def __init__(self, services: Services, on_trace: Callable[[Trace], None]) -> None:
        self._services = services
        self._on_trace = on_trace
        self._live: dict[str, tuple[Run, asyncio.Task[Reply]]] = {}
        self.saver = CapabilitySaver(services)
        self.stored = StoredRuns(services)

    async def close(self) -> None:
        for run, _ in self._live.values():
            run.cancel("dagfuse shut down while the run was going. It can be resumed.", _SHUTDOWN_GRACE_S)
        if self._live:
            await asyncio.wait([task for _, task in self._live.values()])

    async def dry_run(self, code: str, strategy: Strategy | None) -> Reply:
        resolver = Resolver(self._services.upstreams, self._services.store)
        try:
            plan = await self._services.planner.plan(well_formed(code), strategy, resolver)
        except RunError as error:
            return replies.untraced_error_reply(error)
        return Reply(status="planned", plan=plan.view(full=True))

    async def execute(
        self,
        code: str,
        intent: str | None,
        args: Any,
        strategy: Strategy | None,
        timeout_ms: int | None,
        listener: Listener,
    ) -> Reply:
        try:
            args_json = "{}" if args is None else json.dumps(args, allow_nan=False)
        except (TypeError, ValueError, RecursionError) as error:
            return replies.untraced_error_reply(DagfuseError(f"args must be JSON: {error}"))
        intent = well_formed((intent or "").strip()[:_INTENT_CHARS]) or None
        seed, now = secrets.token_hex(), datetime.now(UTC).isoformat()
        begun = entries.Begun(args_json, intent, strategy, timeout_ms, seed, now, self._services.config_file)
        run = Run(self._services, self.saver, self._services.store.journal.writer(new_run_id()), History(begun))
        run.journal.add(begun)
        run.note(entries.Code(well_formed(code)))
        return await self._wait_for(run, self._launch(run), listener, _deadline(listener))

    async def resume(self, trace_id: str, code: str | None, listener: Listener) -> Reply:
        try:
            return await self._resume(trace_id.strip().lower(), code and well_formed(code), listener)
        except DagfuseError as error:
            return replies.untraced_error_reply(error)

    async def _resume(self, trace_id: str, code: str | None, listener: Listener) -> Reply:
        deadline, first_seen = _deadline(listener), None
        while True:
            if live := self._live.get(trace_id):
                if code not in (None, live[0].context.history.code):
                    raise DagfuseError("The run is still going, so its code cannot change. Resume it without code.")
                return await self._wait_for(*live, listener, deadline)

            trace = await self._services.store.traces.get(trace_id)
            first_seen = first_seen or trace
            # A failure that came while this call was waiting is its answer, not something to try again.
            if trace.status == "ok" or (trace.status == "error" and trace.version != first_seen.version):
                return await self.stored.reply(trace)
            if claim := await self._services.store.journal.claim(trace_id, trace.version):
                return await self._go_on(claim, trace, code, listener, deadline)
            if deadline is not None and time.monotonic() >= deadline:
                return replies.running_reply(trace, [])
            await asyncio.sleep(_POLL_S)

    async def _go_on(
        self, claim: Claim, trace: Trace, code: str | None, listener: Listener, deadline: float | None
    ) -> Reply:
        try:
            history = History.read([page async for page in self._services.store.journal.pages(trace.trace_id)])
        except BaseException:
            claim.writer.release_when_stored()
            raise
        run = Run(self._services, self.saver, claim.writer, history)
        if history.unreported:
            run.note(entries.Unreported(False))
            if code is None:
                # Nobody has seen this failure yet, so nobody has asked for another try.
                self._services.store.outbox.append(*await run.journal.close(keep=True))
                run.journal.release()
                return replies.error_reply(trace, run.context.ledger.writes())
        asked, given = history.open_question, claim.answer
        if asked and given and given.question_id == asked.question["question_id"]:
            run.context.approver.decide(given.answer, given.at)
        if code not in (None, history.code):
            run.note(entries.Code(code))
            run.context.approver.forget_refusal()
        return await self._wait_for(run, self._launch(run), listener, deadline)

    def _launch(self, run: Run) -> asyncio.Task[Reply]:
        async def attempt() -> Reply:
            try:
                reply = await run.attempt()
            finally:
                del self._live[run.trace_id]
            if run.trace is not None:
                self._on_trace(run.trace)
            return reply

        self._live[run.trace_id] = run, asyncio.create_task(attempt())
        return self._live[run.trace_id][1]

    async def _wait_for(self, run: Run, task: asyncio.Task[Reply], listener: Listener, deadline: float | None) -> Reply:
        run.listeners.append(listener)
        try:
            await asyncio.wait([task], timeout=None if deadline is None else deadline - time.monotonic())
            while not task.done() and run.context.approver.asking.locked():
                await asyncio.wait([task], timeout=_POLL_S)  # to reply now would close the person's open question
            if not task.done():
                with contextlib.suppress(StorageError):
                    await run.journal.commit()  # so that any replica can find the run
            return task.result() if task.done() else run.running_reply()
        except asyncio.CancelledError:
            if run.listeners == [listener]:
                run.cancel("The run was cancelled. It can be resumed.")
            if tell := listener.on_cancelled:
                task.add_done_callback(lambda ended: tell(ended.result()))
            raise
        finally:
            run.listeners.remove(listener)


def _deadline(listener: Listener) -> float | None:
    return None if listener.reply_within_ms is None else time.monotonic() + listener.reply_within_ms / 1000
