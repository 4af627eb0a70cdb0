"""Drives one program through its sandbox, a layer and an event at a time."""

import contextlib
import hashlib
import json
from collections import Counter

from dagfuse.compiler import Plan
from dagfuse.deno import Call, Event, Failure, Rejected, Resolved, Sandbox, Start, Step, TimerFired
from dagfuse.engine import failures
from dagfuse.engine.calls import CallDesk
from dagfuse.engine.capability_calls import bound_program
from dagfuse.engine.context import RunContext
from dagfuse.engine.inbox import Answered, Inbox
from dagfuse.engine.layers import Layers
from dagfuse.engine.ledger import Scope
from dagfuse.engine.observations import Observations
from dagfuse.engine.records import Record
from dagfuse.engine.tape import Tape
from dagfuse.errors import RunError
from dagfuse.models.capability import Capability
from dagfuse.store import CapabilityUse


class ControlledExecutor:
    """The sandbox does nothing between two events, and the host chooses each event.

    So the events, with the clock's readings and a seed, determine the run: the tape records them,
    and to resume is to play them again.
    """

    def __init__(self, run: RunContext, plan: Plan, scope: Scope) -> None:
        self.plan = plan
        self.seen = Observations()
        self._run = run
        self._scope = scope
        self._tape = Tape(scope.key, run.history, run.journal)
        self._inbox = Inbox(run.clock)
        self._layers = Layers(run.services, plan, scope, self.seen)
        self._desk = CallDesk(run, scope, self._layers, self._run_capability)
        self._unanswered: dict[int, Call] = {}
        self._rejected: dict[int, tuple[Call, Record]] = {}
        # While the tape plays, calls and timers are only collected: most are about to be answered from it.
        self._unsent: dict[int, Call] = {}
        self._unset: dict[int, float] = {}
        self._capability_calls: Counter[str] = Counter()

    async def execute(self, args_json: str) -> Step:
        """The last step of a program that succeeded. Raises RunError or MustWait for any other."""
        run, nested = self._run, bool(self._scope.callers)
        async with (
            run.services.pool.lease(nested) as sandbox,
            contextlib.nullcontext() if nested else run.clock.limit(),
        ):
            try:
                step = await self._start(sandbox, args_json)
                while step.state == "idle":
                    event = await self._next_event(step)
                    self.seen.spoken_ms = run.clock.elapsed_ms()
                    step = await self._finish_turn(sandbox, await sandbox.deliver(event))
                if step.failure is not None:
                    raise self._error(step.failure)
                return step
            finally:
                self.seen.logs = sandbox.logs

    async def _start(self, sandbox: Sandbox, args_json: str) -> Step:
        # Where nobody has to be asked, the first layer is opened by the message that starts the program.
        open_layers = [] if self._layers.validating else [0]
        self.seen.start_ms, self.seen.unfinished_layer = self._run.clock.elapsed_ms(), next(iter(open_layers), None)
        seed = self._run.history.begun.seed + self._scope.key
        catalogue = self._run.services.upstreams.names()
        start = Start(self.plan.script, self.plan.hooks, args_json, catalogue, seed, self._tape.clock, open_layers)
        return await self._finish_turn(sandbox, await sandbox.start(start))

    async def _finish_turn(self, sandbox: Sandbox, step: Step) -> Step:
        """Opens each layer that the program reaches, until it can do no more by itself."""
        while True:
            self.seen.take_in(step, len(self.plan.nodes))
            self._tape.note_clock(step.clock)
            if step.state != "gate" or step.layer is None:
                break
            if await self._run.approver.clear([], self._layers.at_gate(step.layer)):
                self._run.prefetcher.discard()
            self.seen.spoken_ms, self.seen.unfinished_layer = self._run.clock.elapsed_ms(), step.layer
            step = await sandbox.open_layer()

        self._tape.note_turn(step)
        self._run.ledger.count(len(step.calls))
        for call in step.calls:
            self._unanswered[call.id] = self._unsent[call.id] = call
        self._unset.update(step.timers)
        for timer_id in step.cleared:
            self._unset.pop(timer_id, None)
            self._inbox.clear_timer(timer_id)
        return step

    async def _next_event(self, step: Step) -> Event:
        event = self._tape.play()
        if isinstance(event, Answered):
            self._run.ledger.replay(event.record, self._unsent.pop(event.call_id), self._scope)
        elif isinstance(event, TimerFired):
            self._unset.pop(event.timer_id, None)
        else:
            await self._send(step)
            event = await self._inbox.next(settled=step.settled)
            self._tape.record(event)
        if isinstance(event, TimerFired):
            self._run.prefetcher.discard()
            return event
        return self._answer(event)

    async def _send(self, step: Step) -> None:
        for timer_id, due_in_ms in self._unset.items():
            self._inbox.set_timer(timer_id, due_in_ms)
        self._unset.clear()
        if self._unsent:
            await self._inbox.catch_up()
            batch = [await self._desk.admit(call) for call in self._unsent.values()]
            self._unsent.clear()
            if step.unhandled is not None and any(one.may_write for one in batch):
                raise self._error(step.unhandled)
            for one, answer in zip(batch, await self._desk.send(batch), strict=True):
                self._inbox.expect(one.call.id, answer)
        await self._desk.prefetch(step.prefetches)

    def _answer(self, event: Answered) -> Event:
        call, record = self._unanswered.pop(event.call_id), event.record
        record.delivered = True
        if record.answer_json is None:
            self._rejected[call.id] = call, record
            return Rejected(call.id, record.error or "", record.tool, record.error_kind)
        self.seen.last_value = record.preview
        answer_json, record.answer_json = record.answer_json, None  # it may be large, and the journal has it
        return Resolved(call.id, answer_json)

    def _error(self, failure: Failure) -> RunError:
        if failure.call_id in self._rejected:
            return failures.uncaught(*self._rejected[failure.call_id], self.plan)
        return failures.thrown(failure, self.plan, self._run.ledger.last_answer)

    async def _run_capability(self, record: Record, capability: Capability, call: Call) -> Record:
        run = self._run
        try:
            record.succeed(await self._execute_nested(record, capability, call))
            run.ledger.note_answer(record, json.loads(record.answer_json or "null"))
        except failures.ProgramFailed as error:
            where = f" at its line {error.line}" if error.line else ""
            record.fail(error.kind, f"{capability.name} failed{where}: {error.message}")
            record.cause = error.cause.number if error.cause else None
        finally:
            record.duration_ms = run.clock.elapsed_ms() - record.start_ms
        run.capability_uses.append(CapabilityUse(capability.hash, record.outcome == "done", record.duration_ms))
        run.journal.add_call(record)
        run.journal.add_answer(record)
        return record

    async def _execute_nested(self, record: Record, capability: Capability, call: Call) -> str:
        run = self._run
        code, args_json = bound_program(capability, record.args)
        try:
            plan = await run.services.planner.plan(code, run.history.begun.strategy, run.resolver, nested=True)
        except RunError as error:
            raise failures.ProgramFailed(error.kind, error.message, line=error.line) from None
        executor = ControlledExecutor(run, plan, self._nested_scope(record, capability, call))
        try:
            return (await executor.execute(args_json)).result_json or "null"
        finally:
            run.capability_logs += [f"[{capability.name}] {line}" for line in executor.seen.logs]

    def _nested_scope(self, record: Record, capability: Capability, call: Call) -> Scope:
        """Named by what is asked, not by where, so that mended code finds the same tape."""
        asked = hashlib.blake2b(ascii((capability.hash, record.key[2])).encode(), digest_size=8).hexdigest()
        self._capability_calls[asked] += 1
        loop = self._layers.loop_of(call)
        return Scope(
            f"{self._scope.key}/{asked}.{self._capability_calls[asked]}",
            (*self._scope.callers, record),
            loop and loop._replace(sites=self._layers.sites_that_ask(capability.tools_used)),
        )
