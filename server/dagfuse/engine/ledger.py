"""Every call of a run, in the order that they were made."""

import asyncio
import json
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from dagfuse.deno import Call
from dagfuse.engine.approval import Loop
from dagfuse.engine.clock import RunClock
from dagfuse.engine.history import History
from dagfuse.engine.previews import preview
from dagfuse.engine.records import Record, RecordKind
from dagfuse.errors import RunError
from dagfuse.models.reply import WriteCount

# Later answers are alike, and would only make the trace large.
_PREVIEWED_ANSWERS = 200


@dataclass(frozen=True, slots=True)
class Scope:
    """Which program of a run is meant: the root, or one call of a capability."""

    key: str = ""
    callers: tuple[Record, ...] = ()
    loop: Loop | None = None
    """The caller's loop, whose grant covers the calls made here."""
    under_way: asyncio.Event = field(default_factory=asyncio.Event)
    """Set once its first calls have left."""


class Ledger:
    def __init__(self, history: History, clock: RunClock, call_limit: int) -> None:
        self._history = history
        self._clock = clock
        self._call_limit = call_limit
        self._calls = 0
        self._next_number = max(history.records, default=-1) + 1
        self.records: list[Record] = []
        self.scopes: set[str | None] = set()
        """Those of the capabilities that have been called, or replayed."""
        self.last_answer: tuple[str | None, Any] | None = None

    @property
    def calls_left(self) -> int:
        return self._call_limit - self._calls

    def count(self, calls: int) -> None:
        self._calls += calls
        if self.calls_left < 0:
            raise RunError(
                "limit",
                f"The program makes more than {self._call_limit} tool calls (limits.toolCalls). "
                "Ask for more in each call, or split the work over several runs.",
            )

    def open(self, kind: RecordKind, tool: str | None, args: dict[str, Any], raw: bool = False) -> Record:
        record = Record(self._next_number, kind, tool, args, raw, start_ms=self._clock.elapsed_ms())
        self._next_number += 1
        self.records.append(record)
        return record

    def attribute(self, record: Record, call: Call, scope: Scope) -> None:
        record.site = scope.callers[0].site if scope.callers else call
        record.within = [caller.tool or "" for caller in scope.callers]
        for caller in scope.callers:
            caller.inner.append(record.number)

    def replay(self, record: Record, call: Call, scope: Scope) -> None:
        """Enters a call of an earlier attempt, and those that it made if it is a capability."""
        self.attribute(record, call, scope)
        self.scopes.add(record.scope)
        for one in (record, *filter(None, map(self._history.finished.take, record.inner))):
            one.site, one.replayed, one.start_ms, one.duration_ms = record.site, True, self._clock.elapsed_ms(), 0
            one.delivered = one is not record
            self.records.append(one)
            if one.answer_json is not None:
                self.note_answer(one, _parsed(one.answer_json))
        for caller in scope.callers:
            caller.inner += record.inner

    def note_answer(self, record: Record, value: Any) -> None:
        if not record.unused:
            self.last_answer = record.tool, value
        if len(self.records) <= _PREVIEWED_ANSWERS or (record.site and record.site.loop is None):
            record.preview = preview(value)

    def earlier_writes(self) -> Iterator[Record]:
        """Writes of earlier attempts that this one has not taken over. They happened all the same."""
        for record in self._history.records.values():
            if record.kind == "write" and record.sent and not record.replayed:
                yield record

    def writes(self) -> list[WriteCount]:
        return count_writes((*self.earlier_writes(), *self.records))

    def failures_to_retry(self, fatal: Record) -> list[int]:
        """The failure that ended the run, what it came from, and those that the program never heard of."""
        by_number = {record.number: record for record in self.records}
        numbers = [record.number for record in self.records if record.error is not None and not record.delivered]
        record: Record | None = fatal
        while record is not None:
            numbers.append(record.number)
            record = None if record.cause is None else by_number.get(record.cause)
        return numbers


def count_writes(records: Iterable[Record]) -> list[WriteCount]:
    counts = Counter(
        (record.tool or "", record.outcome) for record in records if record.kind == "write" and record.sent
    )
    return [WriteCount(tool=tool, count=count, outcome=outcome) for (tool, outcome), count in counts.items()]


def _parsed(answer_json: str) -> Any:
    try:
        return json.loads(answer_json)
    except (RecursionError, ValueError):  # nested too deeply, or a number with too many digits
        return answer_json
