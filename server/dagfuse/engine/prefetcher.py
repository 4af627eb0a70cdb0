"""Starts reads before the program reaches them, and hands over only those that are still good."""

import asyncio
from collections import Counter
from typing import Any

from dagfuse.engine.dispatcher import Dispatcher
from dagfuse.engine.history import History
from dagfuse.engine.ledger import Ledger
from dagfuse.engine.records import CallKey, Record, call_key
from dagfuse.upstream import Target


class Prefetcher:
    """The plan says which reads may overlap. This holds them to the barriers that only a run can see."""

    def __init__(self, dispatcher: Dispatcher, ledger: Ledger, history: History) -> None:
        self._dispatcher = dispatcher
        self._ledger = ledger
        self._history = history
        self._early: dict[CallKey, tuple[Record, asyncio.Task[Record]]] = {}
        self._in_flight: list[tuple[Record, bool, asyncio.Future[Record]]] = []

    @property
    def is_empty(self) -> bool:
        return not self._early

    def note_call(self, record: Record, answer: asyncio.Future[Record], *, is_barrier: bool) -> None:
        if is_barrier:
            self.discard()
        self._in_flight.append((record, is_barrier, answer))

    def prefetch(self, guesses: list[tuple[Target, dict[str, Any]]]) -> None:
        self._in_flight = [flight for flight in self._in_flight if not flight[2].done()]
        if not guesses or any(is_barrier for _, is_barrier, _ in self._in_flight):
            return
        reading = Counter(record.key for record, _, _ in self._in_flight)
        for target, args in guesses:
            key = call_key(target.tool.id, target.raw, args)
            if len(self._early) >= self._ledger.calls_left:
                return
            if key not in reading and key not in self._early and not self._history.finished.has_match(key):
                record = self._ledger.open("read", target.tool.id, args, target.raw)
                record.unused = True
                self._early[key] = record, self._dispatcher.send_early(record, target)

    def take(self, target: Target, args: dict[str, Any]) -> tuple[Record, asyncio.Task[Record]] | None:
        found = self._early.pop(call_key(target.tool.id, target.raw, args), None) if self._early else None
        if found is None:
            return None
        record, early = found
        record.unused = False
        return record, self._dispatcher.adopt(record, early)

    def discard(self) -> None:
        """After a write, a timer or a question, an answer from before may be out of date."""
        for _, early in self._early.values():
            early.cancel()
        self._early.clear()
