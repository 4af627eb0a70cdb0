"""Collects a run's entries in memory, and commits them when they must outlive the process."""

import asyncio
import contextlib
from collections.abc import Callable
from operator import attrgetter

from dagfuse.engine.entries import Called, Entry, Finished, write_page
from dagfuse.engine.records import Record
from dagfuse.errors import StorageError
from dagfuse.models.approval import Question
from dagfuse.models.trace import Trace
from dagfuse.store.journal import JournalWriter

# Long enough that, in a loop, the next write's commit carries the last one's answer.
_COMMIT_DELAY_S = 0.01
# A run that only reads never touches the database, unless its answers outgrow this.
_HELD_CHARS = 128 * 2**20

_called_fields = attrgetter(*Called._fields)
_finished_fields = attrgetter(*Finished._fields)


class Journal:
    def __init__(self, writer: JournalWriter, running_trace: Callable[[], Trace]) -> None:
        self._writer = writer
        self._running_trace = running_trace
        self._pending: list[Entry] = []
        self._pending_chars = 0
        self._announced = False
        self._committing = asyncio.Lock()
        self._delayed: asyncio.TimerHandle | None = None
        self._background: asyncio.Task[None] | None = None
        self._closed = False

    @property
    def is_full(self) -> bool:
        return self._pending_chars > _HELD_CHARS

    def add(self, entry: Entry) -> None:
        self._pending.append(entry)

    def add_call(self, call: Record) -> None:
        self.add(Called(*_called_fields(call)))

    def add_answer(self, call: Record) -> None:
        self._pending_chars += len(call.answer_json or "")
        self.add(Finished(*_finished_fields(call)))

    async def commit(self) -> None:
        """The first commit also takes the run's lock, and shows the run as running."""
        self._cancel_delayed()
        async with self._committing:
            if not self._closed and (self._pending or not self._announced):
                await self._append(None if self._announced else self._running_trace())
                self._announced = True

    def commit_soon(self) -> None:
        """For what is worth keeping through a crash, but not worth waiting for."""
        if self._delayed is None and not self._closed:
            self._delayed = asyncio.get_running_loop().call_later(_COMMIT_DELAY_S, self._commit_in_background)

    async def park(self, trace: Trace, question: Question) -> None:
        """Stores a waiting run, and lets go of it, before anybody is told to answer."""
        async with self._committing:
            await self._append(trace, question)
            self._close()
            await self._writer.release()

    async def close(self, *, keep: bool) -> list[tuple[str, object]]:
        """What is left to store, as outbox records. Call `release` once they are in the outbox."""
        async with self._committing:
            self._close()
            return self._writer.closing(write_page(self._pending) if keep else None)

    def release(self) -> None:
        self._writer.release_when_stored()

    async def _append(self, trace: Trace | None, question: Question | None = None) -> None:
        count = len(self._pending)
        await self._writer.append(write_page(self._pending), trace=trace, question=question)
        del self._pending[:count]
        self._pending_chars = 0

    def _close(self) -> None:
        self._closed = True
        self._cancel_delayed()

    def _cancel_delayed(self) -> None:
        if self._delayed is not None:
            self._delayed.cancel()
            self._delayed = None

    def _commit_in_background(self) -> None:
        async def commit_if_possible() -> None:
            # The entries stay pending, and the next write reports the trouble.
            with contextlib.suppress(StorageError):
                await self.commit()

        self._background = asyncio.create_task(commit_if_possible())
