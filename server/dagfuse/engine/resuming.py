"""What a resume does to a run's journal before the next attempt begins. No I/O."""

import secrets
from typing import Literal, NamedTuple

from dagfuse.built_ins import STATE_CALLS
from dagfuse.engine.approval.answers import decided
from dagfuse.engine.journal import entries
from dagfuse.engine.journal.call import Stage
from dagfuse.engine.journal.journal import Journal
from dagfuse.engine.journal.rereads import Rereads, reads_since_last_write
from dagfuse.models.trace import Trace
from dagfuse.store.approvals import GivenAnswer

Leftover = Literal["keep", "forget"]

# A run that was stopped from outside goes on from where it was. For any other failure, its input may be to blame.
_STOPPED_FROM_OUTSIDE = ("timeout", "cancelled", "storage")


class Mend(NamedTuple):
    """What the caller of a resume asks for."""

    code: str | None = None
    leftover: Leftover | None = None
    fresh: bool | None = None


class Resumption(NamedTuple):
    """What an attempt begins with, beside its journal."""

    rereads: Rereads
    keeps_leftover: bool

    @classmethod
    def afresh(cls) -> "Resumption":
        return cls(Rereads(), keeps_leftover=False)


def prepare_resume(journal: Journal, trace: Trace, given: GivenAnswer | None, mend: Mend) -> Resumption:
    state = journal.state
    journal.record(entries.Resumed())

    asked, was_just_approved = state.open_question, False
    if asked and given and given.question_id == asked.question["question_id"]:
        journal.record(decided(asked, given.answer, given.at))
        was_rehearsed = any(call.get("row") for call in asked.question["calls"])
        # A read that never gives the same answer twice, such as the time, must not ask for ever.
        was_just_approved = given.answer.approve and was_rehearsed and not asked.follows_change

    is_mended = mend.code not in (None, state.code)
    if mend.code is not None and is_mended:
        journal.record(entries.Code(mend.code))
    if state.refusal:
        return Resumption.afresh()
    # The same resume is often called again, to wait. That must not forget what this very code has sent.
    if mend.leftover == "forget" and not state.has_forgotten:
        journal.record(entries.Forgotten(secrets.token_hex()))

    has_failed = trace.status == "error"
    if has_failed:
        calls = (call for call in state.calls.values() if call.stage is Stage.ANSWERED)
        journal.record(entries.SetAside([call.number for call in calls if call.error and not call.was_delivered]))

    may_blame_input = has_failed and trace.error is not None and trace.error.kind not in _STOPPED_FROM_OUTSIDE
    is_fresh = may_blame_input and not is_mended if mend.fresh is None else mend.fresh
    reads = reads_since_last_write(state) if is_fresh or (was_just_approved and not is_mended) else []
    if not is_fresh:  # to make a read again that was a row would take another yes, which could be late too
        reads = [call for call in reads if call.made.grant is None or not state.grants.given[call.made.grant].row]
    if trace.error and trace.error.kind == "conflict":
        standing = (call for call in state.calls.values() if call.stage is Stage.ANSWERED)
        journal.record(entries.SetAside([call.number for call in standing if call.tool in STATE_CALLS]))
    journal.record(entries.SetAside([call.number for call in reads]))

    was_kept = bool(asked and asked.keeps_leftover and trace.status == "waiting" and not is_mended)
    return Resumption(Rereads(reads), mend.leftover == "keep" if mend.leftover else was_kept)
