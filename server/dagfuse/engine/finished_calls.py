"""The calls of earlier attempts. This attempt may claim each of them once."""

import math
from collections import deque
from collections.abc import Iterable, Mapping, Set

from dagfuse.engine.records import CallKey, Record


class FinishedCalls:
    def __init__(self, records: Mapping[int, Record], to_retry: Set[int], replaced: Set[int], *, mended: bool) -> None:
        self._records = records
        self._to_retry = to_retry
        self._mended = mended
        self._claimed: set[int] = set()
        self._latest_write: float = -1
        self._by_key: dict[CallKey, deque[Record]] = {}
        for number, record in sorted(records.items()):
            stands = record.answered and number not in to_retry and (record.sent or record.kind == "capability")
            if number not in replaced and (stands or self.is_in_doubt(record)):
                self._by_key.setdefault(record.key, deque()).append(record)
        standing = (record for queue in self._by_key.values() for record in queue)
        self._writes = sorted(one.number for one in standing if self._may_write(one) and one.outcome != "failed")

    def take(self, number: int) -> Record | None:
        """None if it is to be tried again, or is claimed already."""
        if number in self._claimed or number in self._to_retry:
            return None
        return self._claim(self._records[number]) if number in self._records else None

    def take_match(self, key: CallKey) -> Record | None:
        """The earliest unclaimed call that asked the same thing: answered, or else a write in doubt."""
        queue = self._by_key.get(key)
        while queue:
            record = queue.popleft()
            if record.number not in self._claimed:
                return self._claim(record)
        return None

    def drop_outdated(self, key: CallKey) -> list[int]:
        """The matches that must be sent again, with the calls that they made."""
        queue, numbers = self._by_key.get(key), []
        while queue and (queue[0].number in self._claimed or self._is_outdated(queue[0])):
            record = queue.popleft()
            if record.number not in self._claimed:
                numbers += [record.number, *record.inner]
        return numbers

    def note_new_write(self) -> None:
        self._latest_write = math.inf

    def has_match(self, key: CallKey) -> bool:
        return any(record.number not in self._claimed for record in self._by_key.get(key, ()))

    def is_in_doubt(self, record: Record) -> bool:
        unresolved = not record.answered or record.number in self._to_retry
        return record.kind == "write" and record.sent and record.outcome == "unknown" and unresolved

    def is_retry(self, key: CallKey) -> bool:
        return any(self._records[number].key == key for number in self._to_retry if number in self._records)

    def unclaimed_writes(self, numbers: Iterable[int]) -> set[str | None]:
        """The tools of those among `numbers` that wrote something, and that no call has claimed."""
        records = (self._records[number] for number in numbers if number not in self._claimed)
        return {
            record.tool for record in records if record.kind in ("write", "capability") and record.outcome == "done"
        }

    def _claim(self, record: Record) -> Record:
        self._claimed.add(record.number)
        if self._may_write(record):
            self._latest_write = max(self._latest_write, record.number)
        return record

    def _may_write(self, record: Record) -> bool:
        inner = (self._records[number] for number in record.inner if number in self._records)
        return any(one.kind == "write" for one in (record, *inner))

    def _is_outdated(self, record: Record) -> bool:
        """A read that mended code makes after a newer write. It stands while a write may have been made from it."""
        if not self._mended or record.number > self._latest_write or self._may_write(record):
            return False
        while self._writes and self._writes[-1] in self._claimed:
            self._writes.pop()
        return not self._writes or self._writes[-1] < record.number
