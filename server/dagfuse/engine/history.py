"""What earlier attempts at a run did, read back from its journal."""

import json
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, assert_never

from dagfuse.engine import entries
from dagfuse.engine.finished_calls import FinishedCalls
from dagfuse.engine.grants import Grant, Grants
from dagfuse.engine.records import Record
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
        self.codes: list[str] = []
        self.records: dict[int, Record] = {}
        self.recordings: defaultdict[str, Recording] = defaultdict(Recording)
        self.grants = Grants()
        self.approvals: list[ApprovalRecord] = []
        self.open_question: entries.Asked | None = None
        self.unreported = False
        self._to_retry: set[int] = set()
        self._replaced: set[int] = set()
        for entry in later:
            self.apply(entry)

    @classmethod
    def read(cls, pages: Iterable[str]) -> "History":
        later = entries.read_pages(pages)
        begun = next(later)
        assert isinstance(begun, entries.Begun)
        return cls(begun, later)

    @property
    def code(self) -> str:
        return self.codes[-1]

    @cached_property
    def args(self) -> Any:
        return json.loads(self.begun.args_json)

    def apply(self, entry: entries.Entry) -> None:
        match entry:
            case entries.Begun():
                self.begun = entry
            case entries.Code(code):
                self.codes.append(code)
                self.open_question = None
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

    @cached_property
    def finished(self) -> FinishedCalls:
        return FinishedCalls(self.records, self._to_retry, self._replaced, mended=len(self.codes) > 1)

    def raw_values(self) -> list[Any]:
        """What a secret may be known from, though a trace no longer shows it there."""
        return [self.args, *(record.args for record in self.records.values())]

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
