"""The calls of earlier attempts. This attempt may claim each of them once."""

from collections import deque
from collections.abc import Iterable, Mapping, Set

from dagfuse.engine.records import CallKey, Record


class FinishedCalls:
    def __init__(self, records: Mapping[int, Record], to_retry: Set[int], replaced: Set[int]) -> None:
        self._records = records
        self._to_retry = to_retry
        self._claimed: set[int] = set()
        self._by_key: dict[CallKey, deque[Record]] = {}
        for number, record in sorted(records.items()):
            stands = record.answered and number not in to_retry and (record.sent or record.kind == "capability")
            if number not in replaced and (stands or self.is_in_doubt(record)):
                self._by_key.setdefault(record.key, deque()).append(record)

    def take(self, number: int) -> Record | None:
        """None if it is to be tried again, or is claimed already."""
        if number in self._claimed or number in self._to_retry:
            return None
        self._claimed.add(number)
        return self._records.get(number)

    def take_match(self, key: CallKey) -> Record | None:
        """The earliest unclaimed call that asked the same thing: answered, or else a write in doubt."""
        queue = self._by_key.get(key)
        while queue:
            record = queue.popleft()
            if record.number not in self._claimed:
                self._claimed.add(record.number)
                return record
        return None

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
