"""The one place that every new call passes before it leaves. It holds three rules:

- A call that the policy asks about needs a grant, and so does a write of a tool that a routine's allowance names.
- A write that may have been done before needs a grant of its own, whatever the policy says.
- No new write leaves while a finished one is left over, until a person or the agent has settled that.

A rehearsal only decides what a question shows. If it is wrong, a call finds no grant here, and that costs a question.
"""

import asyncio
import json
import secrets
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from dagfuse.engine.approval.answers import decided, refusal
from dagfuse.engine.approval.layers import Layer, RunningLoop, propose_layer
from dagfuse.engine.approval.lookout import Lookout
from dagfuse.engine.approval.proposal import Proposal, exact_grant, leftover_call
from dagfuse.engine.approval.references import fill_templates
from dagfuse.engine.calls.checking import CheckedCall
from dagfuse.engine.journal import entries
from dagfuse.engine.journal.call import Call
from dagfuse.engine.journal.grants import GrantKey, Grants, allowance_grant
from dagfuse.engine.journal.rereads import Rereads
from dagfuse.engine.journal.state import RunState
from dagfuse.engine.program.runner import RunnerParts
from dagfuse.models.approval import Answer, AskedCall, Question
from dagfuse.questions import FOR_A_FORM, word_question
from dagfuse.upstream import Target

Rehearse = Callable[[Sequence[CheckedCall]], Awaitable[Proposal]]
"""From the calls at the gate to all that are to come."""


class MustWait(Exception):
    """Nobody has answered."""

    def __init__(self, question: Question) -> None:
        self.question = question


class Batch(NamedTuple):
    """What one program wants to do next."""

    calls: Sequence[CheckedCall] = ()
    loops: Mapping[CheckedCall, RunningLoop] = {}
    layers: Sequence[Layer] = ()

    @property
    def has_write(self) -> bool:
        return any(one.kind == "write" for one in self.calls)


class _Obstacles(NamedTuple):
    lacking: list[CheckedCall]
    closed: list[Layer]
    leftover: list[Call]


class Gate:
    def __init__(
        self,
        trace_id: str,
        parts: RunnerParts,
        rereads: Rereads,
        lookout: Lookout,
        *,
        come_to_rest: Callable[[], Awaitable[None]],
        rehearse: Rehearse | None,
        ask: Callable[[Question], Awaitable[Answer | None]],
    ) -> None:
        """Without `rehearse`, a question covers one layer."""
        self._trace_id = trace_id
        self._journal, self._matcher, self._clock, self._pool = parts.journal, parts.matcher, parts.clock, parts.pool
        self._state = parts.journal.state
        self._rereads = rereads
        self._lookout = lookout
        self._come_to_rest = come_to_rest
        self._rehearse = rehearse
        self._ask = ask
        self._turn = asyncio.Lock()
        self._waiting: MustWait | None = None

    @property
    def is_open(self) -> bool:
        """No question is being put, and none has stopped the run."""
        return not (self._turn.locked() or self._waiting or self._state.refusal)

    @property
    def is_open_to_reads(self) -> bool:
        """An allowed read has nothing to wait for here, and no grant to spend."""
        return self.is_open and not self._state.grants.given

    async def clear(self, batch: Batch) -> list[int | None]:
        """Returns once all of the batch may go ahead, with each call's grant. Spend them before the next await."""
        async with self._turn:
            self._lookout.check_capabilities(batch.calls)
            while True:
                # Once one program of the run is refused or must wait, so must the others.
                if self._state.refusal:
                    raise refusal(self._state.refusal)
                if self._waiting:
                    raise self._waiting
                await fill_templates(self._journal, self._pool)
                grants = allot(self._state.grants, batch)
                obstacles = self._obstacles(self._state, batch, grants)
                if obstacles.leftover and self._matcher.keeps_leftover:
                    self._journal.record(entries.Kept([call.number for call in obstacles.leftover]))
                elif any(obstacles) or self._may_have_changed(batch) or self._lookout.must_rehearse(batch.calls):
                    await self._put_question(batch, obstacles)
                else:
                    self._lookout.note_passed(batch.calls)
                    if batch.has_write:
                        self._rereads.stop_comparing()
                    return grants

    def _obstacles(self, state: RunState, batch: Batch, grants: Sequence[int | None]) -> _Obstacles:
        given = state.grants
        pairs = list(zip(batch.calls, grants, strict=True))
        lacking = [one for one, grant in pairs if grant is None and _needs_grant(one, given)]
        opened = given.allot([layer.grant.key] for layer in batch.layers)
        closed = [layer for layer, grant in zip(batch.layers, opened, strict=True) if grant is None]
        has_new_write = any(one.is_new_write and not given.is_struck(grant) for one, grant in pairs)
        leftover = [call for call in self._matcher.leftover() if call.number not in state.kept] if has_new_write else []
        return _Obstacles(lacking, [] if given.rest_of_run else closed, leftover)

    def _may_have_changed(self, batch: Batch) -> bool:
        """Whether rows that were approved are about to start on data that is no longer what they were made from."""
        is_watching = self._rehearse and self._state.last_approved and not self._state.grants.rest_of_run
        return bool(is_watching and self._rereads.changed and batch.has_write)

    async def _put_question(self, batch: Batch, obstacles: _Obstacles) -> None:
        asked = self._state.open_question
        if asked and not self._state.has_written_since_question and self._would_clear(asked, batch):
            # The question that the run waits at stays the same, so that an answer to it still counts.
            self._waiting = MustWait(Question.model_validate(asked.question))
            return
        await self._come_to_rest()
        with self._clock.paused():
            changed = self._rereads.take_changed()
            proposal = await self._propose(batch, obstacles)
            is_covered = self._lookout.accepts(proposal)
            if not any(obstacles) and (is_covered or self._was_approved(proposal.calls)):
                return
            question = self._pose(proposal, obstacles.leftover, changed if self._state.last_approved else [])
            answer = await self._ask(question)
        if answer is None:
            self._waiting = MustWait(question)
        elif self._state.open_question:
            self._journal.record(decided(self._state.open_question, answer, datetime.now(UTC)))

    def _would_clear(self, asked: entries.Asked, batch: Batch) -> bool:
        approved = self._state.copy()
        approved.apply(decided(asked, Answer(approve=True), datetime.now(UTC)))
        return not any(self._obstacles(approved, batch, allot(approved.grants, batch)))

    def _was_approved(self, calls: Iterable[AskedCall]) -> bool:
        approved = self._state.last_approved
        return approved is not None and _tally(calls) <= _tally(Question.model_validate(approved.question).calls)

    async def _propose(self, batch: Batch, obstacles: _Obstacles) -> Proposal:
        grants = self._state.grants
        pairs = zip(batch.calls, allot(grants, batch), strict=True)
        calls = [one for one, grant in pairs if one.kind in ("read", "write") and not grants.is_struck(grant)]
        if self._rehearse:
            return await self._rehearse([one for one in calls if one.kind == "write" or one in obstacles.lacking])
        if not obstacles.closed:
            lacking = set(obstacles.lacking)
            calls = [one for one in calls if one in lacking or (obstacles.leftover and one.is_new_write)]
        return propose_layer(obstacles.lacking, calls, batch.loops, obstacles.closed, grants)

    def _pose(self, proposal: Proposal, leftover: Sequence[Call], changed: Sequence[str]) -> Question:
        leftover = list({call.number: call for call in (*leftover, *proposal.leftover)}.values())
        if changed:
            proposal.notes.insert(
                0,
                f"While the run waited, what it read with {', '.join(dict.fromkeys(changed))} changed, and so did "
                "the calls. This list replaces the one that was approved, and is sent without reading again.",
            )
        question = new_question(self._trace_id, self._state.begun.intent, proposal, leftover)
        self._journal.record(
            entries.Asked(
                question.snake(),
                proposal.grants,
                self._clock.elapsed_ms(),
                [call.number for call in leftover],
                proposal.pinned,
                follows_change=bool(changed),
                keeps_leftover=self._matcher.keeps_leftover,
            )
        )
        return question


def allot(given: Grants, batch: Batch) -> list[int | None]:
    """The grant that each call would spend. An allowed one spends its own too: its row may be struck or referred to."""
    if not given.given:
        return [None] * len(batch.calls)
    wanted = (
        [
            exact_grant(one).key,
            *([batch.loops[one].grant(one.tool or "").key] if one in batch.loops else ()),
            *_allowance_keys(one, given),
        ]
        for one in batch.calls
    )
    grants = given.allot(wanted)
    for index, one in enumerate(batch.calls):
        if one.kind == "refused" and one.tool:  # a call that was to use a skipped one's answer lacks an argument
            grants[index] = next((n for n in given.strikes_with_their_source(one.tool) if n not in grants), None)
    return grants


def new_question(
    trace_id: str, intent: str | None, proposal: Proposal, leftover: Sequence[Call] = (), *, asks: bool = True
) -> Question:
    question = Question(
        question_id=secrets.token_hex(8),
        trace_id=trace_id,
        message="",
        calls=proposal.calls,
        complete=proposal.complete,
        failure=proposal.failure,
        notes=proposal.notes or None,
        leftover=list(map(leftover_call, leftover)) or None,
        layer=proposal.layer,
        intent=intent,
        asked_at=datetime.now(UTC),
    )
    question.message = word_question(question, FOR_A_FORM, asks=asks)
    return question


def _allowance_keys(one: CheckedCall, given: Grants) -> list[GrantKey]:
    """No allowance covers a write that was sent before."""
    allowance = given.allowance
    if allowance is None or one.kind != "write" or one.repeats or not isinstance(one.found, Target):
        return []
    return [
        allowance_grant(allowance, index).key for index in allowance.matching(one.found.tool, one.args, one.decision)
    ]


def _needs_grant(one: CheckedCall, given: Grants) -> bool:
    if one.repeats or (given.allowance and one.kind == "write" and given.allowance.governs(one.tool or "")):
        return True
    # A write that comes out a little differently from a struck row must not slip past the strike.
    may_be_struck = one.kind == "write" and given.has_unspent_strike(one.tool or "")
    return may_be_struck or (one.decision.verdict == "ask" and not given.rest_of_run)


def _tally(calls: Iterable[AskedCall]) -> Counter[tuple[str, str]]:
    return Counter((call.tool, json.dumps(call.args, sort_keys=True)) for call in calls)
