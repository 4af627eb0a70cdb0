"""Hands one program its events: first those of its recorded course, then new ones."""

import json
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from dagfuse.compiler import Plan
from dagfuse.deno import CallRequest, Event, Failure, Rejected, Resolved, Sandbox, SandboxPool, Start, Step, TimerFired
from dagfuse.engine.built_ins.draft import Overlay, StateDraft
from dagfuse.engine.built_ins.stored import StoredData
from dagfuse.engine.calls.checking import CallChecker, CheckedCall
from dagfuse.engine.calls.clock import RunClock
from dagfuse.engine.capabilities.binding import bound_program, scope_name
from dagfuse.engine.journal import entries, warnings
from dagfuse.engine.journal.call import Call
from dagfuse.engine.journal.journal import Journal
from dagfuse.engine.journal.matching import Matcher
from dagfuse.engine.journal.replay import Answered, Replay
from dagfuse.engine.journal.spool import loaded
from dagfuse.engine.program import failures
from dagfuse.engine.program.failures import ProgramFailed
from dagfuse.engine.program.inbox import Inbox
from dagfuse.errors import RunError
from dagfuse.models.capability import Capability
from dagfuse.upstream import Target, Upstreams

_SKIPPED = json.dumps({"skipped": True})


@dataclass(frozen=True, slots=True)
class RunnerParts:
    """What the programs of one attempt, or of one rehearsal, share."""

    journal: Journal
    matcher: Matcher
    checker: CallChecker
    clock: RunClock
    pool: SandboxPool
    upstreams: Upstreams
    plan_capability: Callable[[str], Awaitable[Plan]]
    stored: StoredData
    draft: StateDraft


@dataclass(frozen=True, slots=True)
class Scope:
    """Which program of a run is meant: the root, or one call of a capability."""

    key: str = ""
    within: tuple[str, ...] = ()
    """The capabilities that lead to it, outermost first."""
    site: CallRequest | None = None
    """The root program's call that led to it."""
    cleans_up: bool = False
    inner: list[int] = field(default_factory=list)
    """The calls made in it so far, however deep."""


class ProgramRunner(ABC):
    """The sandbox does nothing between two events, and the host chooses each event.

    So the events, with the clock's readings and a seed, determine the run: the journal records them, and to resume is
    to play them again. A subclass says where new events come from.
    """

    def __init__(self, parts: RunnerParts, plan: Plan, scope: Scope) -> None:
        self.plan = plan
        self._parts = parts
        self._scope = scope
        self._journal = parts.journal
        self._calls = parts.journal.state.calls
        self._replay = Replay(scope.key, parts.journal, parts.matcher)
        self._inbox = Inbox(parts.clock)
        self._unanswered: dict[int, CallRequest] = {}
        self._rejected: dict[int, tuple[CallRequest, Call]] = {}
        self._overlays: dict[int, Overlay] = {}
        # Calls and timers are held until the program is live: before that, most are answered from the journal.
        self._unchecked: dict[int, CallRequest] = {}
        self._unsent: list[CheckedCall] = []
        self._unset: dict[int, float] = {}

    async def run(self, sandbox: Sandbox, args_json: str) -> Step:
        """The last step of a program that succeeded. Raises for any other."""
        seed = self._journal.state.seed + self._scope.key
        names, readings = self._parts.upstreams.names(), self._replay.take_readings()
        start = Start(self.plan.script, self.plan.hooks, args_json, names, seed, readings)
        try:
            step = self._note_turn(await self._turn(sandbox, start))
            while step.state == "idle":
                event = await self._next_event(step)
                if readings := self._replay.take_readings():
                    sandbox.pin_clock(readings)
                step = self._note_turn(await self._turn(sandbox, event))
        finally:
            self._parts.matcher.note_replayed(self._scope.key)
        if step.failure is not None:
            raise self._error(step.failure)
        return step

    @abstractmethod
    async def _turn(self, sandbox: Sandbox, event: Start | Event) -> Step:
        """Lets the program run until it can do no more by itself, and notes its readings of the clock."""

    @abstractmethod
    async def _live_event(self, batch: Sequence[CheckedCall], step: Step) -> Answered | TimerFired:
        """Sets the new calls going, and waits for whatever comes next."""

    @abstractmethod
    def _note_taken_over(self, request: CallRequest, call: Call) -> None: ...

    def _last_answer(self) -> tuple[str, Any] | None:
        return None

    async def _check(self, request: CallRequest) -> CheckedCall:
        return await self._parts.checker.check(request, len(self._scope.within))

    def _enter(self, one: CheckedCall, grant: int | None = None, rule: str | None = None) -> int:
        """Journals a new call, and gives its number. One that was refused or struck has its answer too."""
        journal, number = self._journal, self._journal.state.next_number
        is_struck = journal.state.grants.is_struck(grant)
        task = None if self._scope.within else self.plan.task_of_call(one.request.node, one.request.loop)
        if one.kind == "write" and (outdated := self._parts.matcher.reads_outdated_by_a_write()):
            journal.record(entries.SetAside(outdated))
        journal.record(
            entries.Called(
                number,
                "write" if is_struck and one.kind == "refused" else one.kind,
                one.tool,
                one.args,
                one.form,
                self._scope.within,
                grant,
                one.earlier.call.number if one.earlier else None,
                one.scope,
                self._parts.clock.elapsed_ms(),
                queued=True,
                made_in=self._scope.key,
                cleans_up=one.kind == "write" and self._cleans_up(one.request),
                rule=rule,
                task_id=task.id if task else None,
            )
        )
        self._scope.inner.append(number)
        if is_struck:
            journal.record(entries.Finished(number, False, "skipped", _SKIPPED))
        elif isinstance(one.found, RunError):
            journal.record(entries.Finished(number, False, "failed", None, one.found.message, one.found.kind))
        return number

    async def _call_capability(
        self, one: CheckedCall, number: int, run: Callable[[Plan, Scope, str], Awaitable[Step]]
    ) -> None:
        """`run` runs its program. Only a failure of that program's own is an answer: anything else ends the run."""
        assert isinstance(one.found, Capability) and one.scope is not None
        name, clock, outer = one.found.name, self._parts.clock, self._scope
        scope = Scope(one.scope, (*outer.within, name), outer.site or one.request, self._cleans_up(one.request))
        code, args_json = bound_program(one.found, one.args)
        start_ms = clock.elapsed_ms()
        try:
            step = await run(await self._plan_capability(code), scope, args_json)
            answer = entries.Finished(number, False, "done", step.result_json or "null")
        except ProgramFailed as error:
            message = f"{name} failed{f' at its line {error.line}' if error.line else ''}: {error.message}"
            answer = entries.Finished(number, False, "failed", None, message, error.kind, cause=error.cause)
        finally:
            self._parts.matcher.note_replayed(scope.key)
        outer.inner.extend(scope.inner)
        self._journal.record(answer._replace(inner=scope.inner, duration_ms=clock.elapsed_ms() - start_ms))

    async def _plan_capability(self, code: str) -> Plan:
        try:
            return await self._parts.plan_capability(code)
        except RunError as error:
            raise ProgramFailed(error.kind, error.message, line=error.line) from None

    def _cleans_up(self, request: CallRequest) -> bool:
        node = self.plan.node_at(request.node)
        return self._scope.cleans_up or (node is not None and self.plan.cleans_up(node))

    def _note_turn(self, step: Step) -> Step:
        self._replay.note_turn(step)
        for request in step.calls:
            self._unanswered[request.id] = self._unchecked[request.id] = request
            if (call := self._parts.checker.state_call(request)) and (overlay := self._parts.draft.note_call(*call)):
                self._overlays[request.id] = overlay
        self._unset.update(step.timers)
        for timer_id in step.cleared:
            self._unset.pop(timer_id, None)
            self._inbox.clear_timer(timer_id)
        return step

    async def _next_event(self, step: Step) -> Event:
        event = self._replay.play()
        if isinstance(event, Answered):
            self._take_over(self._unchecked.pop(event.request_id), self._calls[event.number])
        elif event is None:
            for request in self._unchecked.values():
                self._match(await self._check(request))
            self._unchecked.clear()
            event = self._replay.recall(self._unset) or await self._go_live(step)
            self._replay.note_event(event)
        if isinstance(event, Answered):
            return self._answer(event)
        self._unset.pop(event.timer_id, None)
        return event

    def _match(self, one: CheckedCall) -> None:
        matcher = self._parts.matcher
        match = matcher.match(one.key) if matcher.has_candidates and one.kind != "refused" else None
        if match and match.verdict != "take_over":
            one.earlier = match
        elif match and self._convert(match.call, one):
            self._take_over(one.request, self._calls[match.call.number])
            self._replay.add_match(one.request.id, match.call)
            for overtaken in filter(matcher.is_overtaken, (match.call, *self._journal.state.calls_within(match.call))):
                self._journal.record(warnings.out_of_order(overtaken))
            return
        if isinstance(one.found, Capability):
            one.scope = matcher.scope_for(one.key, scope_name(one.found, one.args), self._scope.key)
        self._unsent.append(one)

    def _convert(self, call: Call, one: CheckedCall) -> bool:
        """Puts an answer in the form that is now wanted. False for a read, which can as well be made again."""
        if call.made.form == one.form or not isinstance(one.found, Target):
            return True
        if call.made.kind == "write" and call.was_sent and (raw_json := _raw_json(call)):
            answer = self._parts.upstreams.reread(one.found, raw_json)
            answer_json = answer.json if answer.error is None else None
            self._journal.record(entries.Converted(call.number, one.form, answer_json, answer.error))
        return call.made.kind == "write"

    def _take_over(self, request: CallRequest, call: Call) -> None:
        self._scope.inner.extend((call.number, *call.inner))
        self._note_taken_over(request, call)

    async def _go_live(self, step: Step) -> Answered | TimerFired:
        batch, self._unsent = self._unsent, []
        self._replay.go_live()
        self._inbox.set_timers(self._unset)
        self._unset.clear()
        if step.unhandled is not None and any(one.kind in ("write", "capability") for one in batch):
            raise self._error(step.unhandled)
        return await self._live_event(batch, step)

    def _answer(self, event: Answered) -> Event:
        request, call = self._unanswered.pop(event.request_id), self._calls[event.number]
        assert call.answer is not None
        request.args_json = ""  # the request is kept for its position, and the journal has its arguments
        for one in (*self._journal.state.calls_within(call), call):
            self._parts.matcher.note_delivered(one)
        if call.error is None:
            answer_json, overlay = call.answer_json or "null", self._overlays.pop(request.id, None)
            return Resolved(request.id, overlay(answer_json) if overlay else answer_json)
        self._rejected[request.id] = request, call
        return Rejected(request.id, call.error, call.made.tool, call.answer.error_kind, call.answer.error_fields)

    def _error(self, failure: Failure) -> RunError:
        if failure.call_id in self._rejected:
            return failures.uncaught(*self._rejected[failure.call_id], self.plan)
        return failures.thrown(failure, self.plan, self._last_answer())


def _raw_json(call: Call) -> str | None:
    if call.answer and call.answer.raw_json is not None:
        return loaded(call.answer.raw_json)
    if (answer_json := call.answer_json) is None or call.made.form == "raw":
        return answer_json
    # 0.1.0 kept only what the program got.
    text = json.loads(answer_json) if answer_json.startswith('"') else answer_json
    return json.dumps({"content": [{"type": "text", "text": text}]})
