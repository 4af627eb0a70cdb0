"""Keeps runs' journals, and sees to it that each has one writer.

A run that writes is owned through an advisory lock, which PostgreSQL drops the moment its holder dies. An owner that
is alive but has lost its lock is shut out by the epoch: every resume raises it, and every append checks it.
"""

import os
import time
import uuid
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import TypedDict

import asyncpg

from dagfuse.errors import NotFoundError, StorageError
from dagfuse.models.approval import Question
from dagfuse.models.trace import Trace
from dagfuse.store.approvals import GivenAnswer, given_answer, post_question
from dagfuse.store.database import Database
from dagfuse.store.journal.locks import RunLocks
from dagfuse.store.outbox import Entry, Outbox
from dagfuse.store.retention import RAW_DAYS
from dagfuse.store.traces import TraceStore

_OPEN = "INSERT INTO run_journal (trace_id, epoch) VALUES ($1, $2) ON CONFLICT DO NOTHING"
# A page is written again when the fate of its commit is unknown, or when it has grown since.
_APPEND = """
    INSERT INTO journal_page (trace_id, epoch, position, entries)
    SELECT trace_id, epoch, $3, $4 FROM run_journal WHERE trace_id = $1 AND epoch = $2 FOR SHARE
    ON CONFLICT (trace_id, position) DO UPDATE SET entries = excluded.entries
    RETURNING true
"""
# The next page, and those after it that start within a megabyte. A length is known without reading the text.
_NEXT_PAGES = """
    SELECT position, entries FROM (
        SELECT *, sum(octet_length(entries)) OVER (ORDER BY position) - octet_length(entries) AS bytes_before
        FROM journal_page WHERE trace_id = $1 AND position > $2 ORDER BY position LIMIT 256
    ) AS pages WHERE bytes_before < 1 << 20 ORDER BY position
"""
_PAGE_COUNT = "SELECT count(*) FROM journal_page WHERE trace_id = $1"


class _Closing(TypedDict):
    trace_id: str
    epoch: int
    position: int
    entries: str | None
    """None when the run has succeeded, and its journal goes."""


@dataclass(frozen=True, slots=True)
class Claim:
    writer: "JournalWriter"
    answer: GivenAnswer | None


def new_run_id() -> str:
    """A version 7 UUID: it starts with the time, so that new rows land together in every index."""
    octets = bytearray((time.time_ns() // 1_000_000).to_bytes(6) + os.urandom(10))
    octets[6], octets[8] = octets[6] & 0x0F | 0x70, octets[8] & 0x3F | 0x80
    return str(uuid.UUID(bytes=bytes(octets)))


class JournalWriter:
    """One attempt's hold on a journal. It costs nothing until the first append."""

    def __init__(
        self,
        locks: RunLocks,
        traces: TraceStore,
        trace_id: str,
        epoch: int = 1,
        position: int = 0,
        conn: asyncpg.Connection | None = None,
    ) -> None:
        self.trace_id = trace_id
        self.epoch = epoch
        self._locks = locks
        self._traces = traces
        self._position = position
        self._conn = conn
        self._may_exist = position > 0

    async def append(self, entries: str, *, trace: Trace | None = None, question: Question | None = None) -> None:
        """Commits a page, and with it the trace and the question, if given."""
        self._may_exist, was_locked = True, self._conn is not None
        try:
            stored = await self._append(entries, trace, question)
        except StorageError:
            if not was_locked:
                raise
            stored = await self._append(entries, trace, question)  # PostgreSQL may be back already
        if not stored:
            raise StorageError("Another process has taken this run over.")
        self._position += 1

    def closing(self, entries: str | None) -> list[Entry]:
        """The outbox record that stores the last page, or that deletes the journal if there is none."""
        if entries is None and not self._may_exist:
            return []
        return [
            ("journal", _Closing(trace_id=self.trace_id, epoch=self.epoch, position=self._position, entries=entries))
        ]

    async def release(self) -> None:
        conn, self._conn = self._conn, None
        if conn is not None:
            await self._locks.release(conn)

    def release_when_stored(self) -> None:
        conn, self._conn = self._conn, None
        if conn is not None:
            self._locks.release_when_stored(conn)

    async def _append(self, entries: str, trace: Trace | None, question: Question | None) -> bool:
        conn, self._conn = self._conn or await self._locks.take(self.trace_id), None
        if conn is None:
            return False
        page = self.trace_id, self.epoch, self._position, entries
        async with self._locks.using(conn):
            if trace is None:
                stored = await conn.fetchval(_APPEND, *page)
            else:
                async with conn.transaction():
                    if self._position == 0:
                        await conn.execute(_OPEN, self.trace_id, self.epoch)
                    if stored := await conn.fetchval(_APPEND, *page):
                        await self._traces.put(conn, trace)
                        if question is not None:
                            await post_question(conn, question)
        self._conn = conn
        return bool(stored)


class JournalStore:
    def __init__(self, database: Database, outbox: Outbox, traces: TraceStore) -> None:
        self._database = database
        self._outbox = outbox
        self._traces = traces
        self._locks = RunLocks(database, outbox)

    def writer(self, trace_id: str) -> JournalWriter:
        return JournalWriter(self._locks, self._traces, trace_id)

    async def claim(self, trace_id: str, trace_version: int) -> Claim | None:
        """Takes a run over. None if it has an owner, or has moved on since its trace was read."""
        conn = await self._locks.take(trace_id)
        if conn is None:
            return None
        async with self._locks.using(conn):
            await self._outbox.flush()  # the last owner's last words may still be on the disk
            if await conn.fetchval("SELECT version FROM execution_trace WHERE id = $1", trace_id) == trace_version:
                return await self._take_over(conn, trace_id)
        await self._locks.release(conn)
        return None

    async def pages(self, trace_id: str) -> AsyncIterator[str]:
        """In order, with a few in memory at a time, and no connection held in between.

        Unless the caller has claimed the run, its owner may add to them meanwhile, or delete them by succeeding.
        """
        position = -1
        while True:
            async with self._database.connection() as conn:
                rows = await conn.fetch(_NEXT_PAGES, trace_id, position)
            if not rows:
                return
            position = rows[-1]["position"]
            for row in rows:
                yield row["entries"]

    async def close(self) -> None:
        await self._locks.close()

    async def _take_over(self, conn: asyncpg.Connection, trace_id: str) -> Claim:
        epoch = await conn.fetchval(
            "UPDATE run_journal SET epoch = epoch + 1, claimed_at = now() WHERE trace_id = $1 RETURNING epoch", trace_id
        )
        if epoch is None:
            raise NotFoundError(f"Run {trace_id} can no longer be resumed: a journal is kept for {RAW_DAYS} days.")
        position = await conn.fetchval(_PAGE_COUNT, trace_id)
        writer = JournalWriter(self._locks, self._traces, trace_id, epoch, position, conn)
        return Claim(writer, await given_answer(conn, trace_id))


async def store_journals(conn: asyncpg.Connection, closings: list[_Closing]) -> None:
    """The outbox's sink. A closing from an earlier epoch changes nothing."""
    kept = [closing for closing in closings if closing["entries"] is not None]
    await conn.executemany(_OPEN, [(one["trace_id"], one["epoch"]) for one in kept if one["position"] == 0])
    await conn.executemany(_APPEND, [(one["trace_id"], one["epoch"], one["position"], one["entries"]) for one in kept])
    await conn.executemany(
        "DELETE FROM approval_question USING run_journal AS run"
        " WHERE approval_question.trace_id = $1 AND run.trace_id = $1 AND run.epoch = $2",
        [(one["trace_id"], one["epoch"]) for one in kept if one["epoch"] > 1],
    )
    await conn.executemany(
        "DELETE FROM run_journal WHERE trace_id = $1 AND epoch = $2",
        [(one["trace_id"], one["epoch"]) for one in closings if one["entries"] is None],
    )
