"""Drives one program through its sandbox, a layer and an event at a time."""

import contextlib

from dagfuse.compiler import Plan
from dagfuse.deno import Call, Event, Failure, Rejected, Resolved, Sandbox, Start, Step, TimerFired
from dagfuse.engine import failures
from dagfuse.engine.calls import Admitted, CallDesk
from dagfuse.engine.context import RunContext
from dagfuse.engine.inbox import Answered, Inbox
from dagfuse.engine.layers import Layers
from dagfuse.engine.ledger import Scope
from dagfuse.engine.nesting import CapabilityRunner
from dagfuse.engine.observations import Observations
from dagfuse.engine.records import Record
from dagfuse.engine.tape import Tape
from dagfuse.errors import RunError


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
        self._desk = CallDesk(run, scope, self._layers, CapabilityRunner(run, scope, self._layers, ControlledExecutor))
        self._unanswered: dict[int, Call] = {}
        self._rejected: dict[int, tuple[Call, Record]] = {}
        # Calls and timers are held until the program is live: before that, most are answered from the tape.
        self._unseen: dict[int, Call] = {}
        self._unsent: list[Admitted] = []
        self._unset: dict[int, float] = {}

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
            self._unanswered[call.id] = self._unseen[call.id] = call
        self._unset.update(step.timers)
        for timer_id in step.cleared:
            self._unset.pop(timer_id, None)
            self._inbox.clear_timer(timer_id)
        return step

    async def _next_event(self, step: Step) -> Event:
        event = self._tape.play()
        if isinstance(event, Answered):
            self._run.ledger.replay(event.record, self._unseen.pop(event.call_id), self._scope)
        elif event is None:
            await self._admit_calls()
            event = self._tape.recall(self._unset) or await self._live_event(step)
            self._tape.note_event(event)
        if isinstance(event, Answered):
            return self._answer(event)
        self._unset.pop(event.timer_id, None)
        self._run.prefetcher.discard()
        return event

    async def _admit_calls(self) -> None:
        for call in self._unseen.values():
            admitted = await self._desk.admit(call)
            if admitted.answer is not None and admitted.answer.replayed:
                self._tape.offer(call.id, admitted.answer)
            else:
                self._unsent.append(admitted)
        self._unseen.clear()

    async def _live_event(self, step: Step) -> Answered | TimerFired:
        batch, self._unsent = self._unsent, []
        self._tape.go_live(one.key for one in batch if one.is_new_write)
        if self._unset:
            self._inbox.set_timers(self._unset)
            self._unset.clear()
        if batch:
            if step.unhandled is not None and any(one.may_write for one in batch):
                raise self._error(step.unhandled)
            await self._inbox.catch_up()
            if len(batch) == 1 and self._inbox.is_empty and not step.prefetches and self._desk.is_plain_read(batch[0]):
                # Nothing else can happen meanwhile, so the commonest call needs no task and no queue.
                return Answered(batch[0].call.id, await self._desk.read(batch[0]))
            for one, answer in zip(batch, await self._desk.send(batch), strict=True):
                self._inbox.expect(one.call.id, answer)
        await self._desk.prefetch(step.prefetches)
        self._scope.under_way.set()
        return await self._inbox.next(settled=step.settled)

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
