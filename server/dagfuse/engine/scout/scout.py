"""Runs one program ahead of the real one. It replays the run so far, and then goes on without sending a write."""

import json
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import anyio

from dagfuse.built_ins import BuiltIn
from dagfuse.compiler import Plan, offload
from dagfuse.deno import CallRequest, Event, Resolved, Sandbox, Start, Step, TimerFired
from dagfuse.engine.approval.gate import Batch, allot
from dagfuse.engine.approval.references import MARK, fill_templates
from dagfuse.engine.calls.checking import CheckedCall
from dagfuse.engine.journal.call import Call
from dagfuse.engine.journal.entries import Finished
from dagfuse.engine.journal.replay import Answered
from dagfuse.engine.program.runner import ProgramRunner, RunnerParts, Scope
from dagfuse.engine.scout.answers import RealReads, StandIns, answer_of_text
from dagfuse.engine.scout.effects import Effect
from dagfuse.engine.scout.trial import CutShort, Trial
from dagfuse.policy import Policy
from dagfuse.upstream import Target


@dataclass(frozen=True, slots=True)
class ScoutParts:
    policy: Policy
    reads: RealReads
    stand_ins: StandIns


async def scout_program(
    parts: RunnerParts, scouting: ScoutParts, trial: Trial, plan: Plan, scope: Scope, args_json: str, *, queues: bool
) -> Step:
    """`queues` is for a scout that no run is waiting for: it takes a run's turn in the pool."""
    plan = await offload(plan.program.origin.javascript, lambda: plan.for_scout)
    async with parts.pool.lease(nested=not queues) as sandbox:
        return await Scout(parts, scouting, trial, plan, scope).run(sandbox, args_json)


class Scout(ProgramRunner):
    def __init__(self, parts: RunnerParts, scouting: ScoutParts, trial: Trial, plan: Plan, scope: Scope) -> None:
        super().__init__(parts, plan, scope)
        self._scouting = scouting
        self._trial = trial
        self._reading: dict[int, tuple[CheckedCall, Effect | None]] = {}

    async def _turn(self, sandbox: Sandbox, event: Start | Event) -> Step:
        trial, began, is_new = self._trial, time.perf_counter(), not self._replay.is_playing
        with anyio.move_on_after(trial.computing_left_s if is_new else math.inf):
            if isinstance(event, Start):
                stand_ins = trial.stand_ins_in(event.args_json)
                step = await sandbox.start(replace(event, scouting=trial.scouting(), stand_ins=stand_ins))
            else:
                step = await sandbox.deliver(event)
            if is_new:
                trial.note_time(time.perf_counter() - began, was_answer=not isinstance(event, TimerFired))
            self._replay.note_readings(step.clock)
            trial.note_step(self._scope.key, step)
            return step
        raise CutShort("the program computes for several seconds")

    async def _check(self, request: CallRequest) -> CheckedCall:
        knows_args = not self._trial.tokens_in(request.args_json)
        return await self._parts.checker.check(request, len(self._scope.within), knows_args=knows_args)

    async def _live_event(self, batch: Sequence[CheckedCall], step: Step) -> Answered | TimerFired:
        grants = self._journal.state.grants
        await fill_templates(self._journal, self._parts.pool)
        for one, grant in zip(batch, allot(grants, Batch(batch)), strict=True):
            if one.is_new_write and self._trial.leftover is None and not self._parts.matcher.keeps_leftover:
                self._trial.leftover = self._parts.matcher.leftover()
            await self._start(one, self._enter(one, grant if grants.is_struck(grant) else None))
        event = await self._inbox.next(settled=True)
        if isinstance(event, Answered) and (reading := self._reading.pop(event.number, None)):
            self._finish_read(event.number, *reading)
        return event

    def _answer(self, event: Answered) -> Event:
        answer = super()._answer(event)
        if not isinstance(answer, Resolved):
            return answer
        own = self._trial.stand_in_for(event.number)
        return replace(answer, stand_ins=[own] if own else self._trial.stand_ins_in(answer.json))

    def _note_taken_over(self, request: CallRequest, call: Call) -> None:
        """A rehearsal leaves no mark."""

    async def _start(self, one: CheckedCall, number: int) -> None:
        """Answers come in the order of their calls, so that every pass takes the same course."""
        answered = None
        if self._calls[number].answer is not None:
            pass
        elif isinstance(one.found, BuiltIn):
            self._journal.record((await self._parts.stored.answer(one.found, one.args))._replace(number=number))
        elif not isinstance(one.found, Target):
            await self._call_capability(one, number, self._scout_capability)
        elif one.kind == "write":
            self._stand_in(one, number)
        else:
            effect = self._trial.note_read(one)
            if self._trial.doubts(effect) or not self._may_really_read(one, one.found):
                self._stand_in(one, number)
            elif self._trial.only_checks and not self._scouting.reads.has(one):
                raise CutShort("it would read something else")
            else:
                self._reading[number], answered = (one, effect), self._scouting.reads.start(one)
        self._inbox.expect(Answered(one.request.id, number), answered, place=number)

    def _may_really_read(self, one: CheckedCall, target: Target) -> bool:
        if one.decision.verdict != "allow" or self._trial.tokens_in(one.request.args_json):
            return False
        # Before the first row, a read is where the program itself would make it.
        return not self._trial.rows or self._scouting.policy.why_kept_in_order(target.tool) is None

    def _finish_read(self, number: int, one: CheckedCall, effect: Effect | None) -> None:
        answer = self._scouting.reads.answer(one, number)
        if effect and effect.text is not None:
            answer = answer_of_text(effect.text, one, answer, self._parts.upstreams)
        if self._trial.accepts(one, answer, effect):
            self._journal.record(answer)
        else:
            self._stand_in(one, number)

    def _stand_in(self, one: CheckedCall, number: int) -> None:
        self._trial.add_row(one, self._scouting.stand_ins.for_call(one, number))
        self._journal.record(Finished(number, True, "done", json.dumps(MARK)))

    async def _scout_capability(self, plan: Plan, scope: Scope, args_json: str) -> Step:
        return await scout_program(self._parts, self._scouting, self._trial, plan, scope, args_json, queues=False)
