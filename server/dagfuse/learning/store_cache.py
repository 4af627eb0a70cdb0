"""This process's copy of the capabilities and of the model in service. It outlasts a database outage."""

import asyncio
import contextlib
import logging
import time

from dagfuse.errors import StorageError
from dagfuse.learning.ranking.model import Model
from dagfuse.models.capability import Capability
from dagfuse.store import Store
from dagfuse.store.learning import LearningStore

logger = logging.getLogger(__name__)

_PATIENCE_SECONDS = 4
_MOST_ADDED = 200


class Recollection:
    def __init__(self, store: Store, learning: LearningStore) -> None:
        self.capabilities: list[Capability] = []
        """Oldest first. Within one edition, it only grows at its end."""
        self.edition = 0
        self.model: Model | None = None
        self.model_version = 0
        self.is_current = False
        self._revision: int | None = None
        self._hashes: set[str] = set()
        self._store = store
        self._learning = learning
        self._reading: asyncio.Task[None] | None = None
        self._deadline = 0.0

    async def refresh(self) -> None:
        """A database that is slow, or still being installed, holds up only those who ask in its first seconds."""
        if self._reading is None or self._reading.done():
            self._reading = asyncio.create_task(self._read())
            self._deadline = time.monotonic() + _PATIENCE_SECONDS
        reading = self._reading
        await asyncio.wait([reading], timeout=max(self._deadline - time.monotonic(), 0))
        if reading.done():
            reading.result()
        else:
            self.is_current = False

    async def success_counts(self) -> dict[str, int]:
        """By hash. They change with every run, so they are read afresh where that can be done."""
        if self.is_current:
            with contextlib.suppress(StorageError, TimeoutError):
                return await asyncio.wait_for(self._learning.success_counts(), _PATIENCE_SECONDS)
        return {saved.hash: saved.success_count for saved in self.capabilities}

    async def close(self) -> None:
        if self._reading:
            self._reading.cancel()
            await asyncio.gather(self._reading, return_exceptions=True)

    async def _read(self) -> None:
        try:
            await self._read_capabilities()
            stored = await self._learning.model(newer_than=self.model_version)
        except StorageError as error:
            logger.info("discover goes on with what it last read. %s", error)
            self.is_current = False
            return
        if stored:
            self.model = await asyncio.to_thread(Model.read, stored.weights) or self.model
            self.model_version = stored.version
        self.is_current = True

    async def _read_capabilities(self) -> None:
        revision = await self._store.capabilities.revision()
        if revision == self._revision:
            return
        read = await self._only_additions(revision)
        if read is None:
            read = await self._store.capabilities.list()
            self.capabilities, self._hashes, self.edition = [], set(), self.edition + 1
        self.capabilities = self.capabilities + read[::-1]
        self._hashes.update(saved.hash for saved in read)
        self._revision = revision

    async def _only_additions(self, revision: int) -> list[Capability] | None:
        """Each change adds one to the revision. So if that many of the newest are new to us, nothing else changed."""
        if self._revision is None or not 0 < (changes := revision - self._revision) <= _MOST_ADDED:
            return None
        newest = await self._store.capabilities.list(limit=changes)
        if len(newest) < changes or any(saved.hash in self._hashes for saved in newest):
            return None
        return newest if await self._store.capabilities.revision() == revision else None
