"""What earlier attempts at a run did, read back from its journal."""

import json
from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, assert_never

from dagfuse.engine import entries
from dagfuse.engine.grants import Grant, Grants
from dagfuse.engine.records import CallKey, Record
from dagfuse.models.trace import ApprovalRecord


@dataclass(slots=True)
class Recording:
    """One program's course. The root program and each capability that it calls have their own."""

    events: list[entries.Delivered | entries.Fired] = field(default_factory=list)
    turns: list[str] = field(default_factory=list)
    clock: list[tuple[float, int]] = field(default_factory=list)
    of_other_code: bool = False


class History:
    def __init__(self, begun: entries.Begun, later: Iterable[entries.Entry] = ()) -> None:
        self.begun = begun
        self.code = ""
        self.records: dict[int, Record] = {}
        self.recordings: defaultdict[str, Recording] = defaultdict(Recording)
        self.grants = Grants()
        self.approvals: list[ApprovalRecord] = []
        self.open_question: entries.Asked | None = None
        self.unreported = False
        self._to_retry: set[int] = set()
        self._replaced: set[int] = set()
        self._taken: set[int] = set()
        for entry in later:
            self.apply(entry)

    @classmethod
    def read(cls, pages: Iterable[str]) -> "History":
        later = entries.read_pages(pages)
        begun = next(later)
        assert isinstance(begun, entries.Begun)
        return cls(begun, later)

    @cached_property
    def args(self) -> Any:
        return json.loads(self.begun.args_json)

    def apply(self, entry: entries.Entry) -> None:
        match entry:
            case entries.Begun():
                self.begun = entry
            case entries.Code(code):
                self.code, self.open_question = code, None
                self.grants.revoke_all()
                for recording in self.recordings.values():
                    recording.of_other_code = True
            case entries.Called():
                self.records[entry.number] = Record(**entry._asdict(), sent=entry.kind in ("read", "write"))
                self._count_sending(self.records[entry.number], 1)
            case entries.Finished():
                self._finish(entry)
            case entries.Delivered() | entries.Fired():
                self.recordings[entry.scope].events.append(entry)
            case entries.Turn(scope, digest):
                self.recordings[scope].turns.append(digest)
            case entries.Clock(scope, readings):
                self.recordings[scope].clock += [(value, count) for value, count in readings]
            case entries.Cut(scope, events, turns):
                recording = self.recordings[scope]
                del recording.events[events:], recording.turns[turns:]
                recording.of_other_code = False
            case entries.Retry(records):
                self._to_retry.update(records)
            case entries.Asked():
                self.open_question = entry
            case entries.Decided(approval):
                self._decide(ApprovalRecord.model_validate(approval))
            case entries.Unreported(value):
                self.unreported = value
            case _:
                assert_never(entry)

    def take(self, number: int) -> Record | None:
        """The recorded call, unless it is to be tried again or this attempt has used it already."""
        if number in self._taken or number in self._to_retry:
            return None
        self._taken.add(number)
        return self.records.get(number)

    def take_match(self, key: CallKey) -> Record | None:
        """The earliest unused call that asked the same thing: answered, or else a write in doubt."""
        if not self.holds(key):
            return None
        record = self._unmatched[key].popleft()
        self._taken.add(record.number)
        return record

    def holds(self, key: CallKey) -> bool:
        queue = self._unmatched.get(key)
        while queue and queue[0].number in self._taken:
            queue.popleft()
        return bool(queue)

    def is_in_doubt(self, record: Record) -> bool:
        unresolved = not record.answered or record.number in self._to_retry
        return record.kind == "write" and record.sent and record.outcome == "unknown" and unresolved

    @cached_property
    def _unmatched(self) -> dict[CallKey, deque[Record]]:
        matches: dict[CallKey, deque[Record]] = {}
        for number, record in sorted(self.records.items()):
            stands = record.answered and number not in self._to_retry and (record.sent or record.kind == "capability")
            if number not in self._replaced and (stands or self.is_in_doubt(record)):
                matches.setdefault(record.key, deque()).append(record)
        return matches

    def _finish(self, entry: entries.Finished) -> None:
        record = self.records[entry.number]
        if record.sent and not entry.sent:
            self._count_sending(record, -1)
        for name, value in entry._asdict().items():
            setattr(record, name, value)
        record.answered = True

    def _count_sending(self, record: Record, change: int) -> None:
        """A call that was journalled and then never left spends no grant, and settles no doubt."""
        if record.grant is not None:
            self.grants.count_use(record.grant, change)
        if record.replaces is not None:
            (self._replaced.add if change > 0 else self._replaced.discard)(record.replaces)

    def _decide(self, approval: ApprovalRecord) -> None:
        assert self.open_question is not None
        if approval.approved:
            self.grants.add([Grant(*fields) for fields in self.open_question.grants], approval.rest_of_run)
        self.approvals.append(approval)
        self.open_question = None
