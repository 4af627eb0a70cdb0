"""The parts of storage, joined, and the work that goes on behind them."""

import asyncio
import logging
from collections.abc import Iterable
from pathlib import Path
from typing import Self

from dagfuse.errors import StorageError
from dagfuse.redaction import Redactor
from dagfuse.store.approvals import ApprovalStore
from dagfuse.store.capabilities import CapabilityStore
from dagfuse.store.cluster import OnDownload
from dagfuse.store.database import Database
from dagfuse.store.journal import JournalStore
from dagfuse.store.journal.store import store_journals
from dagfuse.store.outbox import Outbox, Sink
from dagfuse.store.retention import purge_rejected, purge_rows
from dagfuse.store.shapes import ShapeStore, store_shapes
from dagfuse.store.traces import TraceStore
from dagfuse.store.traces.rows import run_lock_key
from dagfuse.store.traces.sink import store_recordings

SINKS: dict[str, Sink] = {"trace": store_recordings, "journal": store_journals, "shape": store_shapes}

_LAST_FLUSH_SECONDS = 10
_PURGE_SECONDS = 3600
_FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS = 0.5, 60

log = logging.getLogger(__name__)


class Store:
    """Entering waits for nothing. Leaving flushes for a bounded time; the next process stores what is left."""

    run_lock_key = staticmethod(run_lock_key)

    def __init__(
        self,
        home: Path,
        database_url: str | None,
        *,
        secrets: Iterable[str] = (),
        retention_days: int | None = None,
        on_download: OnDownload | None = None,
    ) -> None:
        self.database = Database(home, database_url, on_download)
        self.outbox = Outbox(home / "outbox" / self.database.key, self.database, SINKS)
        self.redactor = Redactor(secrets)
        self.traces = TraceStore(self.database, self.outbox, self.redactor)
        self.capabilities = CapabilityStore(self.database, self.outbox, self.redactor)
        self.shapes = ShapeStore(self.database, self.outbox)
        self.journal = JournalStore(self.database, self.outbox, self.traces)
        self.approvals = ApprovalStore(self.database)
        self._retention_days = retention_days
        self._chores: list[asyncio.Task[None]] = []

    async def __aenter__(self) -> Self:
        self._chores = [asyncio.create_task(chore) for chore in (self.outbox.keep_flushing(), self._keep_purging())]
        return self

    async def __aexit__(self, *_: object) -> None:
        self.outbox.seal()
        try:
            async with asyncio.timeout(_LAST_FLUSH_SECONDS):
                await self.outbox.flush()
        except (StorageError, TimeoutError) as error:
            why = str(error) or "PostgreSQL is not ready."
            if lost := self.outbox.in_memory:
                log.error("%d records are lost, since no disk had room for them. %s", lost, why)
            else:
                log.warning("Traces wait in %s for the next start. %s", self.outbox.folder, why)
        finally:
            for chore in self._chores:
                chore.cancel()
            await asyncio.gather(*self._chores, return_exceptions=True)
            await self.journal.close()
            await self.database.close()

    async def purge(self) -> None:
        """Deletes what is past its time. It also runs by itself: at the start, and then hourly."""
        purge_rejected(self.outbox.folder)
        async with self.database.connection() as conn:
            await purge_rows(conn, self._retention_days)

    async def _keep_purging(self) -> None:
        """Its first round also starts and migrates the database, ahead of the first run."""
        delay = _FIRST_RETRY_SECONDS
        while True:
            try:
                await self.purge()
            except StorageError as error:
                log.debug("Nothing was purged. %s", error)
                await asyncio.sleep(delay)
                delay = min(delay * 2, _LONGEST_RETRY_SECONDS)
            else:
                delay = _FIRST_RETRY_SECONDS
                await asyncio.sleep(_PURGE_SECONDS)
