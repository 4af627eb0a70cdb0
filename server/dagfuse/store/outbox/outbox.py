"""Takes rows at once, on the local disk, and moves them to PostgreSQL in batches.

Any process may move any segment, a live writer's too. How far each has been moved is kept in PostgreSQL, in the
transaction that stores its rows, so a row is stored once whoever dies when.
"""

import asyncio
import contextlib
import logging
import os
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import asyncpg

from dagfuse.errors import StorageError
from dagfuse.store.database import Database, is_outage
from dagfuse.store.outbox.segments import Entry, Folders, Segment, SegmentWriter, decode_line, encode_line, open_private

Sink = Callable[[asyncpg.Connection, list[Any]], Awaitable[None]]

BATCH_BYTES = 512 << 10
SEGMENT_BYTES = 8 << 20
MEMORY_BYTES = 32 << 20
_GATHER_SECONDS = 0.1
_SYNC_SECONDS = 0.5
_SWEEP_SECONDS = 30
_LONGEST_RETRY_SECONDS = 5

log = logging.getLogger(__name__)


class Outbox:
    def __init__(self, folder: Path, database: Database, sinks: Mapping[str, Sink]) -> None:
        self.folder = folder
        self._folders = Folders(folder)
        self._database = database
        self._sinks = sinks
        self._writer: SegmentWriter | None = None
        self._unwritten: list[bytes] = []
        """Lines that the disk refused."""
        self._unwritten_bytes = 0
        self._disk_is_failing = False
        self._moved: dict[str, int] = {}
        """How much of each segment is known to be stored, which lets a flush with nothing to do skip the database."""
        self._appended = asyncio.Event()
        self._unsynced: set[Segment] = set()
        self._written = asyncio.Event()
        self._flushing = asyncio.Lock()

    def append(self, *entries: Entry) -> None:
        """Once this returns, the entries survive the death of the process: all of them, or none."""
        line = encode_line(entries)
        try:
            self._write(line)
        except OSError as error:
            self._hold_in_memory(line, error)
        self._appended.set()

    @property
    def in_memory(self) -> int:
        """How many appends no disk would take. They end with this process, unless a flush succeeds."""
        return len(self._unwritten)

    def seal(self) -> None:
        """Ends this process's segment, so that it is deleted once it is stored."""
        if self._writer:
            self._writer.seal()
            self._writer = None

    async def flush(self) -> None:
        """Stores all that any process with this home has appended so far."""
        async with self._database.turn(self._flushing):
            self._write_held()
            try:
                segments = self._folders.segments()
                self._moved = {segment.name: self._moved.get(segment.name, 0) for segment in segments}
                for segment in segments:
                    await self._move(segment)
            except OSError as error:
                raise StorageError(f"Cannot read the outbox in {self.folder}: {error}") from error
            finally:
                await self._move_unwritten()

    async def keep_flushing(self) -> None:
        delay, complaint = _GATHER_SECONDS, None
        while True:
            self._appended.clear()
            if self._writer and time.monotonic() - self._writer.opened_at > _SWEEP_SECONDS:
                self.seal()  # It holds raw results, which should not linger.
            try:
                await self.flush()
            except Exception as error:
                if str(error) != complaint:
                    log.warning(
                        "Traces wait in %s. %s", self.folder, error, exc_info=not isinstance(error, StorageError)
                    )
                delay, complaint = min(delay * 2, _LONGEST_RETRY_SECONDS), str(error)
            else:
                delay, complaint = _GATHER_SECONDS, None
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(_SWEEP_SECONDS):
                        await self._appended.wait()
            await asyncio.sleep(delay)

    async def sync(self) -> None:
        """What this process has appended then survives a power cut. What PostgreSQL has by now needs no sync."""
        for segment in list(self._unsynced):
            self._unsynced.discard(segment)
            try:
                if self._moved.get(segment.name, 0) < segment.size():
                    await asyncio.to_thread(segment.sync)
            except OSError as error:
                log.warning("Cannot sync %s to the disk: %s", segment.path, error)

    async def keep_syncing(self) -> None:
        """Apart from flushing, which may be waiting for PostgreSQL."""
        while True:
            await self._written.wait()
            await asyncio.sleep(_SYNC_SECONDS)
            self._written.clear()
            await self.sync()

    def _write(self, line: bytes) -> None:
        if self._writer:
            try:
                self._writer.write(line)
            except OSError:
                self.seal()  # It may end in half a line.
        self._writer = self._writer or self._folders.start_segment(line)
        self._disk_is_failing = False
        self._unsynced.add(self._writer.segment)
        self._written.set()
        if self._writer.size >= SEGMENT_BYTES:
            self.seal()

    def _write_held(self) -> None:
        """There may be room again, before there is a database."""
        with contextlib.suppress(OSError):
            while self._unwritten:
                self._write(self._unwritten[0])
                self._unwritten_bytes -= len(self._unwritten.pop(0))

    def _hold_in_memory(self, line: bytes, error: OSError) -> None:
        if self._unwritten_bytes + len(line) > MEMORY_BYTES:
            raise StorageError(f"Cannot write to {self.folder}, and too much already waits in memory: {error}")
        if not self._disk_is_failing:
            self._disk_is_failing = True
            log.warning("Cannot write to %s, so traces wait in memory for PostgreSQL: %s", self.folder, error)
        self._unwritten.append(line)
        self._unwritten_bytes += len(line)

    async def _move_unwritten(self) -> None:
        if lines := self._unwritten[:]:
            async with self._database.connection() as conn, conn.transaction():
                await self._store(conn, lines)
            del self._unwritten[: len(lines)]
            self._unwritten_bytes -= sum(map(len, lines))

    async def _move(self, segment: Segment) -> None:
        # In this order: only the size of a sealed segment is final.
        sealed = not (self._writer and self._writer.segment == segment) and segment.is_sealed()
        size = segment.size()
        while self._moved[segment.name] < size:
            async with self._database.connection() as conn:
                # After a deadlock with a replica's batch, that one has gone on, and now so can we.
                with contextlib.suppress(asyncpg.TransactionRollbackError):
                    if not await self._move_batch(conn, segment):
                        break
        if sealed and segment.remove():
            async with self._database.connection() as conn:
                await conn.execute("DELETE FROM outbox_progress WHERE segment = $1", segment.name)

    async def _move_batch(self, conn: asyncpg.Connection, segment: Segment) -> bool:
        async with conn.transaction():
            # The row is locked before the file is opened: whoever deleted the row deleted the file first.
            offset: int = await conn.fetchval(
                """INSERT INTO outbox_progress (segment) VALUES ($1)
                   ON CONFLICT (segment) DO UPDATE SET moved_at = now() RETURNING moved_bytes""",
                segment.name,
            )
            if lines := segment.read(offset, BATCH_BYTES):
                await self._store(conn, lines)
                offset += sum(map(len, lines))
                await conn.execute(
                    "UPDATE outbox_progress SET moved_bytes = $2 WHERE segment = $1", segment.name, offset
                )
        self._moved[segment.name] = offset
        return bool(lines)

    async def _store(self, conn: asyncpg.Connection, lines: Sequence[bytes]) -> None:
        """Halves a batch that fails until the entry at fault stands alone, and sets that one aside."""
        try:
            async with conn.transaction():
                by_kind = defaultdict(list)
                for line in lines:
                    for kind, payload in decode_line(line):
                        by_kind[kind].append(payload)
                for kind in sorted(by_kind):  # One order everywhere keeps replicas from deadlocking.
                    await self._sinks[kind](conn, by_kind[kind])
        except Exception as error:
            if is_outage(error):
                raise
            parts = _halves(lines)
            if not parts:
                self._set_aside(lines[0], error)
            for part in parts:
                await self._store(conn, part)

    def _set_aside(self, line: bytes, error: Exception) -> None:
        path = self.folder / f"{time.strftime('%Y-%m-%d')}.rejected"
        log.error("A row cannot be stored, and is set aside in %s: %s: %.300s", path, type(error).__name__, error)
        with contextlib.suppress(OSError), os.fdopen(open_private(path), "wb") as file:
            file.write(line)


def _halves(lines: Sequence[bytes]) -> list[Sequence[bytes]]:
    """Of a single line, its entries: a journal that cannot be stored must not take its trace with it."""
    if len(lines) > 1:
        return [lines[: len(lines) // 2], lines[len(lines) // 2 :]]
    try:
        entries = decode_line(lines[0])
    except (ValueError, TypeError):
        return []
    return [[encode_line([entry])] for entry in entries] if len(entries) > 1 else []
