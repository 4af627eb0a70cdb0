"""A run's calls as its trace and its reply list them."""

from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

from dagfuse.compiler import Plan
from dagfuse.engine.calls.log import CallLog, LoggedCall
from dagfuse.engine.journal.call import Call
from dagfuse.engine.journal.state import RunState
from dagfuse.models.approval import AskedCall
from dagfuse.models.reply import Outcome, WriteCount
from dagfuse.models.trace import ApprovalRecord, CallRecord, WriteTally
from dagfuse.previews import preview


class TracedCall(NamedTuple):
    """One that this attempt's program made."""

    call: Call
    logged: LoggedCall

    @property
    def start_ms(self) -> float:
        return self.call.start_ms if self.logged.taken_over_at_ms is None else self.logged.taken_over_at_ms

    @property
    def duration_ms(self) -> float:
        return self.call.answer.duration_ms if self.call.answer and self.logged.taken_over_at_ms is None else 0

    @property
    def shown_answer(self) -> Any:
        return self.logged.answer_preview if self.call.error is None else preview(self.call.error)


def traced_calls(state: RunState, log: CallLog) -> list[TracedCall]:
    logged = (entry for entry in log.entries.values() if isinstance(entry, LoggedCall))
    return [TracedCall(state.calls[entry.number], entry) for entry in logged]


def call_records(state: RunState, log: CallLog, plan: Plan | None) -> list[CallRecord]:
    """First the writes of earlier attempts that this one has not taken over. They happened all the same."""
    writes = (call for call in state.calls.values() if call.made.kind == "write" and call.was_made)
    records = [journalled_record(call, start_ms=0, earlier=True) for call in writes if call.number not in log.entries]
    for entry in log.entries.values():
        if isinstance(entry, CallRecord):
            records.append(entry)
        elif (one := TracedCall(state.calls[entry.number], entry)).call.was_made:
            task = plan.task_of_call(entry.site.node, entry.site.loop) if plan else None
            records.append(
                journalled_record(
                    one.call,
                    result=one.shown_answer,
                    start_ms=round(one.start_ms, 3),
                    duration_ms=round(one.duration_ms, 3),
                    task_id=task.id if task else None,
                    replayed=entry.taken_over_at_ms is not None or None,
                    within=entry.within or None,
                    early=entry.was_early or None,
                    why_alone=entry.why_alone,
                )
            )
    return records


def journalled_record(call: Call, **known: Any) -> CallRecord:
    """From the journal alone, but for what else is `known`."""
    fields = {
        "tool": call.tool,
        "args": call.args_preview,
        "result": preview(call.error),
        "outcome": call.outcome,
        "start_ms": round(call.start_ms, 3),
        "duration_ms": round(call.answer.duration_ms, 3) if call.answer else 0,
        "read_only": call.made.kind == "read",
        "within": list(call.made.within) or None,
        "is_capability": call.made.kind == "capability" or None,
        "rule": call.made.rule,
    }
    return CallRecord(**fields | known)


def tools_of(calls: Iterable[CallRecord]) -> list[str]:
    return list(dict.fromkeys(call.tool for call in calls if not call.unused))


def count_writes(state: RunState) -> list[WriteCount]:
    writes = (call for call in state.calls.values() if call.made.kind == "write" and call.was_made)
    return _counted((call.tool, call.outcome) for call in writes)


def count_recorded_writes(calls: Iterable[CallRecord]) -> list[WriteCount]:
    """For a run whose journal has gone."""
    return _counted((call.tool, call.outcome) for call in calls if call.rule)


def tally_writes(calls: Iterable[CallRecord]) -> list[WriteTally]:
    return _tallied((call.tool, call.outcome) for call in calls if not (call.read_only or call.is_capability))


def held_back(calls: Iterable[AskedCall], answer: ApprovalRecord | None) -> list[WriteTally]:
    """The calls of the question that a run has stopped at. A cap that has no first call yet is none."""
    outcome = "refused" if answer and not answer.approved else "waiting"
    struck = set(answer.skipped or ()) if answer else set()
    made = (call for call in calls if call.args is not None)
    return _tallied((call.tool, "skipped" if call.row in struck else outcome) for call in made)


def _tallied(writes: Iterable[tuple[str, Any]]) -> list[WriteTally]:
    return [WriteTally(tool=tool, count=count, outcome=outcome) for (tool, outcome), count in Counter(writes).items()]


def _counted(writes: Iterable[tuple[str, Outcome]]) -> list[WriteCount]:
    return [WriteCount(tool=tool, count=count, outcome=outcome) for (tool, outcome), count in Counter(writes).items()]
